import json
from functools import partial

import pytest

from tests.support.http import Reply, in_turn, web_server

ROWS = [{"id": number} for number in range(1, 8)]


def listing(asked):
    """Three rows a page, with every kind of pointer to the next."""
    number = int(asked.query.get("page") or asked.query.get("cursor") or 1)
    more = f"/rows?page={number + 1}" if number < 3 else None
    headers = {"Link": f'</rows?page=1>; rel="first", <{more}>; rel="next"'} if more else {}
    body = {"rows": ROWS[number * 3 - 3 : number * 3], "meta": {"url": more, "cursor": more and str(number + 1)}}
    return Reply(body, headers=headers)


KINDS = [
    {"type": "link"},
    {"type": "link", "next": "/meta/url"},
    {"type": "cursor", "next": "/meta/cursor"},
    {"type": "page"},
]


@pytest.fixture
def job(web):
    web.routes["/rows"] = listing
    return {"url": f"{web.url}/rows", "each": "/rows"}


@pytest.mark.parametrize("paging", KINDS)
def test_every_page_is_read_in_order(poll, job, paging):
    result = poll(**job, paging=paging)
    assert (result.messages, result.failures, result.notices, poll.positions) == (ROWS, [], [], {})


@pytest.mark.parametrize("paging", KINDS)
def test_the_cap_fails_the_run_and_the_next_goes_on_with_the_same_since(poll, web, job, paging):
    job |= {"paging": paging | {"max_pages": 2}, "since": {"field": "/rows/*/id", "first": 0}}
    first, second = poll(**job), poll(**job)
    assert "max_pages" in first.failures[0] and not second.failures
    assert first.messages + second.messages == ROWS
    assert {asked.query.get("since", "0") for asked in web.asked} == {"0"}
    assert [saved["since"] for saved in poll.positions.values()] == [7]


def test_a_listing_that_just_fits_the_cap_is_no_failure(poll, job):
    assert not poll(**job, paging={"type": "link", "max_pages": 3}).failures


def test_a_listing_that_took_several_runs_counts_from_the_first_ones_clock(poll, web, job):
    job |= {"paging": {"type": "link", "max_pages": 2}, "since": {}}
    poll(**job, now="2025-01-01T00:00:00Z")
    poll(**job, now="2025-01-02T00:00:00Z")
    assert [saved["since"] for saved in poll.positions.values()] == ["2025-01-01T00:00:00Z"]


def test_a_saved_cursor_that_has_expired_is_given_up(poll, web, job):
    job["paging"] = {"type": "cursor", "next": "/meta/cursor", "max_pages": 1}
    poll(**job)
    web.routes["/rows"] = lambda asked: Reply(status=410) if asked.query else listing(asked)
    assert "starts again" in poll(**job).failures[0]
    assert poll(**job).messages == ROWS[:3]


def test_a_cursor_goes_into_a_payload_and_leads_on_past_an_empty_page(poll, web):
    web.routes["/"] = in_turn({"rows": [], "next": "a&b"}, {"rows": [1], "next": 5}, {"rows": [2], "next": 5})
    paging = {"type": "cursor", "next": "/next", "param": "/variables/after"}
    assert poll(url=web.url, each="/rows", payload={"query": "q"}, paging=paging).messages == [1, 2]
    assert [json.loads(asked.body).get("variables") for asked in web.asked] == [None, {"after": "a&b"}, {"after": 5}]


def test_the_rest_of_the_query_stays_as_it_was_written(poll, web):
    web.routes["/"] = in_turn([1], Reply(status=404))
    result = poll(url=f"{web.url}/?flag&q=a%20b&p=9", paging={"type": "page", "param": "p", "first": 0})
    assert web.targets == ["/?flag&q=a%20b&p=0", "/?flag&q=a%20b&p=1"] and not result.failures


def test_a_link_to_another_origin_gets_no_credentials(poll, web):
    with web_server({"/": [2]}) as other:
        web.routes["/"] = Reply([1], headers={"Link": f"<{other.url}>; rel=next", "Set-Cookie": "a=b"})
        auth = {"type": "basic", "username": "jo", "password": "secret"}
        assert poll(url=web.url, paging={"type": "link"}, auth=auth, headers={"X-Key": "k"}).messages == [[1], [2]]
    assert not {"authorization", "x-key", "cookie"} & {name.lower() for name in other.asked[0].headers}


def test_links_that_go_round_in_a_circle_are_an_error(poll, web):
    web.routes["*"] = lambda a: Reply([1], headers={"Link": f"<{'/a' if a.path == '/b' else '/b'}>; rel=next"})
    assert "leads back" in poll(url=web.url, paging={"type": "link"}).failures[0]
    assert len(web.asked) == 3


@pytest.mark.parametrize(
    ("paging", "told", "said"),
    [
        ({"type": "page"}, "failures", "Set `paging.until_empty`"),
        ({"type": "page", "until_empty": "/rowz"}, "failures", "no array at /rowz"),
        ({"type": "page", "until_empty": "/rows", "param": "p"}, "notices", "repeats the page before"),
        ({"type": "cursor", "next": "/meta"}, "failures", "text or a whole number"),
        ({"type": "cursor", "next": "/meta/cursr"}, "notices", "nothing at /meta/cursr"),
    ],
)
def test_paging_that_does_not_fit_the_server_is_never_silent(poll, job, paging, told, said):
    result = poll(url=job["url"], paging=paging)
    assert said in getattr(result, told)[0] and len(result.messages) == 1


def test_a_broken_page_ends_the_listing_loudly_and_since_stays(poll, web, job):
    web.routes["/rows"] = lambda asked: '{"rows": [{"id": 4},' if "cursor" in asked.query else listing(asked)
    result = poll(**job, paging=KINDS[2], since={})
    assert result.rejects and "cursor=2" in result.failures[0] and not poll.positions


@pytest.mark.parametrize(
    "header",
    [
        '</rows?f=a;b,c&page=2>; rel="next"',
        '</rows?f=a;b,c&page=2>; title="a=b; <c>, rel=last"; rel="next last"',
        '</rows>; title="rel=next"; rel=prev,</rows?f=a;b,c&page=2> ; crossorigin; Rel = NEXT, </rows>; rel=first',
    ],
)
def test_a_link_header_is_read_in_every_form(poll, web, job, header):
    web.routes["/rows"] = in_turn(Reply({"rows": [1]}, headers={"Link": header}), Reply({"rows": [2]}))
    assert poll(**job, paging={"type": "link"}).messages == [1, 2]
    assert web.targets[1] == "/rows?f=a;b,c&page=2"


def newest_first(asked, newest=35):
    rows = [{"id": number} for number in range(newest, int(asked.query.get("since", 0)), -1)]
    start = int(asked.query.get("cursor") or asked.query.get("offset") or 0)
    stop = start + min(int(asked.query.get("limit", 10)), 10)
    return {"rows": rows[start:stop], "next": stop if stop < len(rows) else None}


@pytest.mark.parametrize("max_pages", [1, 1000])
def test_correcting_next_loads_what_was_missed_and_nothing_twice(poll, web, max_pages):
    job, ids = {"url": web.url, "each": "/rows", "since": {"field": "/rows/*/id"}}, []
    for newest, pointers in [(35, ["/nxet"]), (50, ["/nxet", "/netx"]), (52, ["/next"] * 7)]:
        web.routes["/"] = partial(newest_first, newest=newest)
        for pointer in pointers:
            paging = {"type": "cursor", "next": pointer, "max_pages": max_pages}
            ids += [row["id"] for row in poll(**job, paging=paging).messages]
    assert sorted(ids) == list(range(1, 53))
    assert not any("loaded" in saved for saved in poll.positions.values())


def test_the_fingerprints_kept_for_a_correction_are_limited(poll, web, monkeypatch):
    monkeypatch.setattr("pointsmith_plugins.json_job.http.source.MOST_LOADED", 6)
    web.routes["*"] = {"rows": [1, 2]}
    for _ in range(3):
        paging = {"type": "cursor", "next": "/next"}
        assert poll(url=web.url + "/${ITEM}", item_list=["a", "b"], each="/rows", since={}, paging=paging).messages
    assert [len(saved["loaded"]) for saved in poll.positions.values()] == [3, 3]


@pytest.mark.parametrize(
    "wrong", [{"type": "cursor", "next": "/next", "param": "after"}, {"type": "page"}, {"type": "link"}, None]
)
def test_correcting_any_paging_that_gave_first_pages_loads_each_result_once(poll, web, wrong):
    web.routes["/"] = newest_first
    job = {"url": web.url, "each": "/rows", "since": {"field": "/rows/*/id"}}
    assert [row["id"] for row in poll(**job, paging=wrong).messages] == list(range(35, 25, -1))
    right = {"type": "cursor", "next": "/next"}
    assert [row["id"] for row in poll(**job, paging=right).messages] == list(range(25, 0, -1))
    assert poll(**job, paging=right | {"max_pages": 9, "limit": 5}).messages == []


def test_a_since_that_was_saved_without_its_settings_is_kept(poll, web):
    web.routes["/"] = newest_first
    job = {"url": web.url, "each": "/rows", "since": {"field": "/rows/*/id"}, "paging": {"type": "offset"}}
    poll(**job)
    poll.positions = {key: {"since": 33} for key in poll.positions}
    assert poll(**job).messages == [{"id": 35}, {"id": 34}]


@pytest.mark.parametrize(
    ("paging", "offsets"),
    [({}, [0, 10, 20, 30, 35]), ({"limit": 100}, [0, 10, 20, 30, 35]), ({"limit": 9}, [0, 9, 18, 27, 35])],
)
def test_an_offset_moves_by_the_results_that_came(poll, web, paging, offsets):
    web.routes["/"] = newest_first
    result = poll(url=web.url, each="/rows", paging={"type": "offset", **paging})
    assert [row["id"] for row in result.messages] == list(range(35, 0, -1))
    assert [int(asked.query["offset"]) for asked in web.asked] == offsets


def test_an_offset_counts_the_named_array_and_outlasts_the_cap(poll, web):
    web.routes["/"] = newest_first
    job = {"url": web.url, "paging": {"type": "offset", "until_empty": "/rows", "max_pages": 3}}
    assert [len(page["rows"]) for page in poll(**job).messages + poll(**job).messages] == [10, 10, 10, 5]

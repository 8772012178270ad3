import gzip
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qsl, unquote
from xml.etree import ElementTree

import pytest
from pydantic import ValidationError

from pointsmith import JobError, PointsmithError
from tests.support.http import Reply, in_turn
from tests.support.polling import Poll

AWKWARD = 'a/../b?c=1&d#e "ü" \\ <%41+${ITEM}>'


def test_an_item_stays_text_in_the_path_the_query_and_a_header(poll, web):
    web.routes["*"] = {}
    result = poll(url=web.url + "/s/${ITEM}/now?q=${ITEM}&r=${ITEM?url}", headers={"X": "${ITEM}"}, item_list=[AWKWARD])
    (asked,) = web.asked
    assert [unquote(part) for part in asked.path.split("/")] == ["", "s", AWKWARD, "now"]
    assert asked.query == {"q": AWKWARD, "r": AWKWARD}
    assert asked.headers["X"].encode("latin-1").decode() == AWKWARD
    assert result.batches[0].params == {"item": AWKWARD}


@pytest.mark.parametrize(
    ("payload", "content_type", "read"),
    [
        ('{"a": "\\"", "id": "${ITEM}"}', None, lambda body: json.loads(body)["id"]),
        ('{"a": "x", "id": ${ITEM}}', None, lambda body: json.loads(body)["id"]),
        ({"ids": ["${ITEM}"], "n": 1}, None, lambda body: json.loads(body)["ids"][0]),
        ({"ids": {"${ITEM}": True}}, None, lambda body: next(iter(json.loads(body)["ids"]))),
        ("id=${ITEM}&n=1", None, lambda body: dict(parse_qsl(body))["id"]),
        ({"id": "${ITEM}"}, "application/x-www-form-urlencoded", lambda body: dict(parse_qsl(body))["id"]),
        ('<q id="${ITEM}"/>', "text/xml", lambda body: ElementTree.fromstring(body).get("id")),
    ],
)
def test_an_item_stays_text_in_a_payload(poll, web, payload, content_type, read):
    web.routes["/"] = {}
    poll(
        url=web.url,
        payload=payload,
        headers={"Content-Type": content_type} if content_type else {},
        item_list=[AWKWARD],
    )
    assert (web.asked[0].method, read(web.asked[0].body.decode())) == ("POST", AWKWARD)


@pytest.mark.parametrize(
    ("settings", "item", "said"),
    [
        ({"url": "WEB/a/${ITEM}/b"}, "..", "another folder"),
        ({"url": "http://${ITEM}/status"}, "127.0.0.1:1/admin?", "no host name"),
        ({"url": "${ITEM}"}, "file:///data.json", "not a full address"),
        ({"url": "WEB", "headers": {"X": "${ITEM}"}}, "a\r\nY: b", "control character"),
        ({"url": "WEB/${ITEM?column(3)}"}, "a,b", "no column 3"),
    ],
)
def test_an_item_that_cannot_be_placed_is_an_error_that_names_it(poll, web, settings, item, said):
    result = poll(**settings | {"url": settings["url"].replace("WEB", web.url)}, item_list=[item])
    assert said in result.failures[0] and repr(item) in result.failures[0] and not web.asked


def test_an_item_may_be_a_host_a_whole_url_or_a_row(poll, web):
    web.routes["*"] = {}
    poll(url="http://${ITEM}/host", item_list=[web.url.removeprefix("http://")])
    poll(url="${ITEM}", item_list=[f"{web.url}/whole?a=1"])
    result = poll(url=web.url + "/${ITEM?column('code')}", item_list=["#site,code", "Ash,7"])
    assert web.targets == ["/host", "/whole?a=1", "/7"]
    assert result.batches[0].params["item_columns"] == ["site", "code"]


def test_each_date_is_asked_for_once(poll, web):
    web.routes["*"] = lambda asked: {"asked": asked.target}
    dates = '${DATE_ITEM("yesterday", "now", 12, "HOUR", "yyyy/MM/dd")}?at=${TIME("now", "HH:mmxxx")}'
    assert [message["asked"] for message in poll(url=f"{web.url}/{dates}").messages] == [
        "/2025/03/01?at=12:00%2B00:00",
        "/2025/03/02?at=12:00%2B00:00",
    ]


def test_items_are_fetched_at_once_and_yielded_in_order_and_one_failure_costs_that_item(poll, web):
    together = threading.Barrier(3, timeout=20)

    def answer(asked):
        together.wait()
        time.sleep(0.05 * (asked.path == "/a"))
        return Reply(status=404) if asked.path == "/b" else {"from": asked.path}

    web.routes["*"] = answer
    result = poll(url=web.url + "/${ITEM}", item_list=["a", "b", "c"])
    assert result.messages == [{"from": "/a"}, {"from": "/c"}]
    assert result.failures == [f"{web.url}/b: the server answered 404 Not Found. Check the URL."]


def test_a_silent_server_does_not_keep_the_run_from_stopping_and_look_ahead_is_bounded(poll, web):
    release = threading.Event()
    web.routes["*"] = lambda asked: {"v": asked.path != "/0" or release.wait(30)}
    reading = poll.source(url=web.url + "/${ITEM}", item_list=list(range(50)), max_connections=2).read(Poll({}))
    assert [next(reading) for _ in range(3)] == [None] * 3
    reading.close()
    release.set()
    assert len(web.asked) <= 4


def test_jobs_share_a_named_pool_and_its_connection_limit(poll, web, monkeypatch):
    monkeypatch.setenv("PLANT_TOKEN", "pool-token")
    pool = {"base_url": f"{web.url}/api/", "max_connections": 2, "headers": {"X-A": "pool", "X-B": "pool"}}
    pool["auth"] = {"type": "bearer", "token": "${ENV.PLANT_TOKEN}"}
    (poll.folder.parent / "pools.yaml").write_text(json.dumps({"plant": pool}))
    open_requests, most = [], []

    def answer(asked):
        open_requests.append(asked)
        time.sleep(0.02)
        most.append(len(open_requests))
        open_requests.pop()
        return {}

    web.routes["*"] = answer
    job = {"pool": "plant", "url": "/${ITEM}", "item_list": list("abcd"), "headers": {"x-b": "own"}}
    with ThreadPoolExecutor() as jobs:
        assert [len(result.messages) for result in jobs.map(lambda _: poll(**job), range(3))] == [4, 4, 4]
    assert max(most) <= 2 and "/api/a" in web.targets
    assert [web.asked[0].headers[name] for name in ("X-A", "X-B", "Authorization")] == [
        "pool",
        "own",
        "Bearer pool-token",
    ]
    with pytest.raises(JobError, match="Did you mean 'plant'"):
        poll.source(pool="plnt", url="/")


@pytest.mark.parametrize(
    ("path", "reply"),
    [
        ("/a.jsonl", Reply('\ufeff{"v":"é"}\r\n\r\n{"v":2}')),
        ("/a.jsonl.gz", Reply(gzip.compress('{"v":"é"}\n{"v":2}\n'.encode()))),
        ("/a.json.gz", Reply(gzip.compress('{"v":"é"}{"v":2}'.encode()), headers={"Content-Encoding": "gzip"})),
        ("/a", Reply('{"v":"é"} {"v":2}', headers={"Content-Type": "application/json; charset=ISO-8859-1"})),
        ("/a", Reply('{"v":"é"}\n{"bad"\n{"v":2}\n', headers={"Content-Type": "application/x-ndjson"})),
    ],
)
def test_a_body_is_read_however_it_is_served(poll, web, path, reply):
    web.routes[path] = reply
    assert poll(url=web.url + path).messages == [{"v": "é"}, {"v": 2}]


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (Reply("\n<!DOCTYPE html><html><title>Proxy sign-in</title>"), "HTML page (Proxy sign-in)"),
        (Reply([{"v": number} for number in range(200_000)], cut_at=1_500_000), "cut off"),
    ],
    ids=["html", "cut"],
)
def test_a_bad_download_gives_no_messages_and_is_not_marked_as_seen(poll, web, reply, said):
    reply.headers = {"ETag": '"1"'}
    web.routes["/a"] = reply
    result = poll(url=f"{web.url}/a", each="", ignore_unchanged=True, since={})
    assert result.failures[0].startswith(f"{web.url}/a: ") and said in result.failures[0]
    assert not result.batches and not poll.positions


def test_a_retry_and_an_empty_answer_are_told(poll, web):
    web.routes["/"] = in_turn(Reply(status=503), Reply(status=204))
    retry, empty = poll(url=web.url, retries=1).notices
    assert "503" in retry and "Trying again" in retry and "no messages" in empty


def test_an_oauth_token_is_kept_from_one_poll_to_the_next(poll, web):
    web.routes |= {"/": {}, "/token": {"access_token": "kept-token", "expires_in": 3600}}
    auth = {"type": "oauth2", "token_url": f"{web.url}/token", "client_id": "app", "client_secret": "app-secret"}
    for _ in range(2):
        poll(url=web.url, auth=auth)
    assert web.targets == ["/token", "/", "/"]


def test_the_origin_hides_secrets(poll, web):
    web.routes["/"] = {}
    assert poll(url=f"{web.url}/?api_key=abcdef&site=1").batches[0].origin == f"{web.url}/?api_key=***&site=1"


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"url": "/status"}, "http://"),
        ({"url": "http://127.0.0.1/${ITEM}"}, "needs an `item_list`"),
        ({"url": "http://127.0.0.1/${ITEMS}"}, "Did you mean 'ITEM'"),
        ({"pool": {"base_url": "http://127.0.0.1"}}, "relative"),
        ({"method": "get", "payload": "a=1"}, "method: POST"),
        ({"payload": {"a": ["${TIME(1)}"]}}, "at character 3"),
        ({"paging": {"type": "cursor"}}, "needs `next`"),
        ({"paging": {"type": "link", "first": 0}}, "does not use first"),
        ({"since": {"param": "/after"}}, "as a mapping"),
        ({"since": {"field": "/t", "overlap": "1m"}}, "overlap is not used"),
    ],
)
def test_wrong_settings_are_found_before_anything_is_asked(poll, settings, said):
    with pytest.raises((JobError, ValidationError), match=said):
        poll.source(**{"url": "http://127.0.0.1/"} | settings)


def test_a_form_spells_its_values_as_json_does(poll, web):
    web.routes["/"] = {}
    payload = {"on": True, "none": None, "n": [1, 2.5], "filter": {"a": "b"}}
    poll(url=web.url, payload=payload, headers={"Content-Type": "application/x-www-form-urlencoded"})
    assert unquote(web.asked[0].body.decode()) == 'on=true&none=&n=1&n=2.5&filter={"a":"b"}'


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("application/json", '{"zip":1234,"at":0.12345678901234567890}'),
        ("application/x-www-form-urlencoded", "zip=01234&at=0.12345678901234567890"),
    ],
)
def test_a_payloads_numbers_keep_their_digits(project, web, kind, body):
    web.routes["/"] = {}
    payload = "{zip: 01234, at: 0.12345678901234567890}"
    source = f"{{type: http, url: '{web.url}', headers: {{Content-Type: {kind}}}, payload: {payload}}}"
    project.cli("run", project.write("job/job.yaml", f"source: {source}\nprocess: {{type: skip}}"))
    assert web.asked[0].body.decode() == body


def test_columns_are_split_at_the_lists_separator(poll, web):
    web.routes["*"] = {}
    items = {"items": ["#site;code", "Ash, North;7"], "separator": ";"}
    result = poll(url=web.url + "/${ITEM?column('site')}/${ITEM?column(1)}", item_list=items)
    assert web.targets == ["/Ash%2C%20North/7"]
    assert result.batches[0].params["item_separator"] == ";"


def test_a_check_makes_the_first_request_and_reads_only_the_start_of_the_answer(poll, web):
    web.routes["*"] = Reply(b"1" * 10**6, cut_at=500_000)
    source = poll.source(
        url=web.url + "/${ITEM}",
        item_list=["a", "b"],
        paging={"type": "page"},
        since={"first": 5},
        auth={"type": "bearer", "token": "check-token"},
    )
    assert source.check() == f"{web.url}/a?since=5&page=1 answered 200"
    assert [asked.headers["Authorization"] for asked in web.asked] == ["Bearer check-token"]


@pytest.mark.parametrize(("reply", "said"), [(Reply(status=401), "Check `auth`"), ("<html>Sign in", "HTML page")])
def test_a_check_fails_as_a_run_would(poll, web, reply, said):
    web.routes["/"] = reply
    with pytest.raises(PointsmithError, match=said):
        poll.source(url=web.url).check()

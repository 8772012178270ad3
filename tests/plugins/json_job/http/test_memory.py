import pytest

from tests.support.http import Reply, in_turn

LAST_YEAR = "Mon, 01 Jan 2024 00:00:00 GMT"


@pytest.mark.parametrize(
    ("header", "value", "condition"),
    [("ETag", 'W/"1"', "If-None-Match"), ("Last-Modified", LAST_YEAR, "If-Modified-Since")],
)
def test_an_unchanged_response_is_not_downloaded(poll, web, header, value, condition):
    web.routes["/"] = lambda asked: (
        Reply(status=304) if asked.headers[condition] == value else Reply([1], 200, {header: value})
    )
    runs = [poll(url=web.url, ignore_unchanged=True) for _ in range(3)]
    assert [run.messages for run in runs] == [[[1]], [], []]
    assert runs[2].skipped == {"unchanged responses": 1} and web.asked[2].headers[condition] == value
    web.routes["/"] = Reply([1], headers={header: value}, cut_at=0)  # It ignores the condition; the body is not read.
    assert poll(url=web.url, ignore_unchanged=True).skipped


def test_without_validators_the_content_decides(poll, web):
    web.routes["/"] = in_turn([1], [1], [2], [1])
    assert [poll(url=web.url, ignore_unchanged=True).messages for _ in range(4)] == [[[1]], [], [[2]], [[1]]]


def test_each_item_and_page_is_compared_by_itself(poll, web):
    pages = {"a1": [1], "a2": [2], "b1": [1]}
    web.routes["*"] = lambda asked: pages.get(asked.path[1:] + asked.query["page"], [])
    job = {"url": web.url + "/${ITEM}", "item_list": ["a", "b"], "paging": {"type": "page"}, "ignore_unchanged": True}
    assert poll(**job).messages == [[1], [2], [1]]
    pages["a2"] = [3]
    assert poll(**job).messages == [[3]]


@pytest.mark.parametrize(
    "first_run", [{"commit": False}, {"body": "[1, 2"}, {"body": {"error": "bad"}}, {"body": "Busy"}]
)
def test_nothing_is_remembered_before_the_commit_or_after_an_unusable_response(poll, web, first_run):
    web.routes["/"] = in_turn(*(Reply(body, headers={"ETag": '"1"'}) for body in (first_run.get("body", [1]), [1])))
    job = {"url": web.url, "each": "", "ignore_unchanged": True, "since": {}}
    poll(**job, commit=first_run.get("commit", True))
    assert poll(**job).messages == [1] and web.targets == ["/", "/"]


def test_a_response_that_is_rejected_whole_is_asked_for_again(poll, web):
    web.routes["/"] = in_turn({"error": "bad"}, {"rows": []})
    for _ in range(3):
        poll(url=web.url, since={})
    assert ["since" in asked.query for asked in web.asked] == [False, False, True]


@pytest.mark.parametrize("body", [[1, "bad"], ["bad"]])
def test_a_rejected_message_does_not_make_its_response_come_again(poll, web, body):
    web.routes["/"] = body
    job = {"url": web.url, "each": "", "ignore_unchanged": True}
    assert poll(**job).rejects and not poll(**job).batches


def test_a_full_load_asks_for_everything(poll, web):
    web.routes["/"] = Reply([1], headers={"ETag": '"1"'})
    job = {"url": web.url, "ignore_unchanged": True, "since": {}}
    poll(**job)
    assert poll(**job, from_start=True).messages == [[1]] and web.targets == ["/", "/"]


def test_since_is_the_last_runs_start_less_the_overlap(poll, web):
    web.routes["/"] = []
    job = {"url": web.url, "since": {"param": "from", "first": "0", "overlap": "5m", "time_format": "seconds"}}
    for now in ("1970-01-01T01:00:00Z", "1970-01-01T02:00:00Z", "1970-01-01T03:00:00Z"):
        poll(**job, now=now)
    assert [asked.query["from"] for asked in web.asked] == ["0", "3300", "6900"]


@pytest.mark.parametrize("each", [None, "/rows"])
@pytest.mark.parametrize(
    ("values", "kept"),
    [
        ([9, 9007199254740993, None, 10], "9007199254740993"),
        (["9", "10"], "10"),
        (["2025-01-01T09:30:00Z", "2025-01-01T10:00:00+01:00"], "2025-01-01T09:30:00Z"),
        (["zz-token", "aa+token"], "aa+token"),
    ],
)
def test_since_is_the_latest_value_of_a_field_and_outlasts_an_empty_answer(poll, web, each, values, kept):
    web.routes["/"] = in_turn({"rows": [{"at": value} for value in values]}, {"rows": []})
    for _ in range(3):
        poll(url=web.url, each=each, since={"field": "/rows/*/at"})
    assert [asked.query.get("since") for asked in web.asked] == [None, kept, kept]


def test_a_bad_line_costs_only_that_line(poll, web):
    web.routes["/a.jsonl"] = '{"at":1}\n{"bad"\n{"at":2}\n'
    result = poll(url=f"{web.url}/a.jsonl", since={"field": "/at"})
    assert (len(result.messages), len(result.rejects), result.failures) == (2, 1, [])
    assert [saved["since"] for saved in poll.positions.values()] == [2]


def test_each_item_has_its_own_since(poll, web):
    web.routes |= {"/a": {"at": 1}, "/b": in_turn(Reply(status=500), {"at": 2})}
    for _ in range(2):
        poll(url=web.url + "/${ITEM}", item_list=["a", "b"], since={"field": "/at"})
    assert sorted(web.targets[2:]) == ["/a?since=1", "/b"]


def test_dates_that_have_passed_are_forgotten(poll, web):
    web.routes["*"] = []
    job = {"url": web.url + '/${DATE_ITEM("yesterday", "now", 1, "DAY", "dd")}', "ignore_unchanged": True}
    runs = [poll(**job, now=f"2025-01-0{day}T12:00:00Z") for day in (2, 3, 4)]
    assert [len(run.messages) for run in runs] == [2, 1, 1] and len(poll.positions) == 2

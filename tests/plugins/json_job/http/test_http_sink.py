import json
from contextlib import closing
from datetime import UTC, datetime

import pytest

from pointsmith import Point, PointsmithError, Publication, Records, Unavailable
from pointsmith.jobs.loader import load_job
from tests.support.http import Reply, in_turn, web_server


@pytest.fixture
def server():
    with web_server({"*": Reply(status=204)}) as running:
        yield running


def built(project, url, **settings):
    return closing(load_job(project.job(sinks=[{"type": "http", "url": url, **settings}])).sinks["http"])


def refused(sink, *records):
    return [refusal.reason for refusal in sink.write(Records.of(records))]


def message(payload=b"1", topic="a", **fields):
    return Publication(topic=topic, payload=payload, **fields)


def test_each_message_is_a_request_with_the_jobs_sign_in(project, server):
    settings = {"auth": {"type": "bearer", "token": "the-token"}, "headers": {"X-Site": "hall"}, "method": "PUT"}
    with built(project, server.url + "/in/${topic}?of=${topic}", **settings) as sink:
        first = message(b'{"a":1}', "x/é y?z", key=b"k\n", headers={"x-site": "other", "X-Level": "high"})
        assert refused(sink, first, message(b"text"), message(b"\xff"), message(b"\xff")) == []
    asked = server.asked[0]
    assert (asked.method, asked.target, asked.body) == ("PUT", "/in/x/%C3%A9%20y%3Fz?of=x%2F%C3%A9%20y%3Fz", b'{"a":1}')
    names = "Authorization", "X-Site", "X-Level", "Pointsmith-Key"
    assert [asked.headers[name] for name in names] == ["Bearer the-token", "hall", "high", "k%0A"]
    types = [asked.headers["Content-Type"].partition(";")[0] for asked in server.asked[:3]]
    assert types == ["application/json", "text/plain", "application/octet-stream"]
    assert len({asked.headers["Idempotency-Key"] for asked in server.asked}) == 4


def test_a_record_cannot_steer_the_request(project, server):
    with web_server() as other, built(project, server.url + "/in/${topic}") as sink:
        host = other.url.removeprefix("http://")
        steering = [message(topic="../admin"), message(headers={"Host": host}), message(headers={"a": "b\r\nHost: c"})]
        assert len(refused(sink, *steering, message(topic=f"//{host}/"), message(topic=f"@{host}"))) == 3
        server.routes["*"] = Reply(status=307, headers={"Location": other.url})
        with pytest.raises(PointsmithError, match="redirects"):
            refused(sink, message())
    assert (len(server.asked), other.asked) == (3, [])
    assert all(target.startswith("/in/") for target in server.targets)


def test_an_entity_stays_one_level_of_the_path(project, server):
    point = Point(entity="a/reboot", name="v", time=datetime(2025, 1, 1, tzinfo=UTC), value=1)
    with built(project, server.url + "/devices/${entity}", format="jsonl") as sink:
        assert refused(sink, point) == []
    assert server.targets == ["/devices/a%2Freboot"]


@pytest.mark.parametrize(
    "url", ["${topic}", "http://${topic}/", "http://127.0.0.1${topic}", "http://127.0.0.1:${key}/"]
)
def test_a_placeholder_in_the_host_is_refused(project, url):
    said = project.cli("check", project.job(sinks=[{"type": "http", "url": url}]), status=2).stderr
    assert "after the host" in " ".join(said.split())


def test_a_batch_loses_only_what_the_server_refuses_and_goes_on_after_an_outage(project, server):
    taken = []

    def take(asked):
        if 3 in (numbers := json.loads(asked.body)):
            return Reply("not three", 422)
        if len(taken) == 3 and not outages:
            outages.append(asked.headers["Idempotency-Key"])
            return Reply(status=429, headers={"Retry-After": 7})
        taken.extend(numbers)
        return Reply()

    server.routes["*"], outages = take, []
    records = [message(b"%d" % number) for number in range(8)] + [message(b"NaN")]
    with built(project, server.url, batch_size=4, batch_as="array") as sink:
        with pytest.raises(Unavailable) as outage:
            refused(sink, *records)
        reasons = refused(sink, *records)
    assert (taken, outage.value.retry_after) == ([0, 1, 2, 4, 5, 6, 7], 7)
    assert sorted(reasons) == [
        "its payload is not JSON, so it cannot be in an array",
        "the server answered 422 (not three)",
    ]
    assert server.asked[-1].headers["Idempotency-Key"] == outages[0]


def test_other_records_go_in_batches_of_their_format(project, server):
    points = [Point(entity="e", name="v", time=datetime(2025, 1, 1, tzinfo=UTC), value=number) for number in range(3)]
    with built(project, server.url, format="csv") as sink:
        assert refused(sink, *points) == []
        assert "answered HEAD with 204" in sink.check()
        server.routes["*"] = Reply(status=401)
        with pytest.raises(PointsmithError, match="401"):
            sink.check()
    assert [line[:9] for line in server.asked[0].body.splitlines()] == [b"kind,enti", *[b"point,e,v"] * 3]


def test_a_repeat_in_a_later_run_is_the_same_request(project, server):
    sinks = [{"type": "http", "url": server.url, "batch_size": 10}]
    job = project.job("app.Publish('a', input.Json)", sinks=sinks, retry_for=0)
    server.routes["*"] = in_turn(Reply(status=503), Reply(status=204))
    project.write_lines("inbox/a.jsonl", [1, 2])
    project.cli("run", job, status=1)
    project.write_lines("inbox/b.jsonl", [3])
    project.cli("run", job)
    requests = [(asked.headers["Idempotency-Key"], asked.body) for asked in server.asked]
    assert ([body for _, body in requests], requests[0]) == ([b"1\n2\n", b"1\n2\n", b"3\n"], requests[1])


@pytest.mark.parametrize("option", ["--reprocess", "--full-refresh"])
def test_past_messages_are_published_again_only_when_asked(project, server, option):
    sinks = [{"type": "store"}, {"type": "http", "url": server.url}]
    job = project.job("app.ProcessJson()\napp.Publish('alarm', 'hot')", sinks=sinks)
    project.write_lines("inbox/a.jsonl", [{"v": 1}])
    project.cli("run", job)
    assert "only with --resend http" in project.cli("run", job, option).stderr
    assert (len(server.asked), project.query("SELECT value FROM points")) == (1, [(1,)])
    project.cli("run", job, option, "--resend", "http")
    first, second = (asked.headers["Idempotency-Key"] for asked in server.asked)
    assert first == second


def test_files_in_the_place_of_a_live_source_are_a_backfill(project, server):
    source = {"type": "http", "url": server.url}
    job = project.job("app.Publish('alarm', 'hot')", source=source, sinks=[{"type": "http", "url": server.url}])
    assert "--resend http" in project.cli("run", job, "--input", project.write_lines("old.jsonl", [{}])).stderr
    assert server.asked == []


@pytest.mark.parametrize("way_out", ["--reject-waiting", "only"])
def test_getting_past_a_message_that_is_never_taken_costs_no_other(project, server, way_out):
    def job(**settings):
        sinks = [{"type": "http", "url": server.url, **settings}]
        return project.job(
            "app.Publish('odd' if input.Json['n'] % 2 else 'even', input.Json['n'])", sinks=sinks, retry_for=0
        )

    server.routes["*"] = lambda asked: Reply(status=500 if asked.body == b"5" else 204)
    project.write_lines("inbox/a.jsonl", [{"n": n} for n in (1, 3, 5, 2, 4, 6)])
    project.cli("run", job(), status=1)
    if way_out == "only":
        project.cli("run", job(only={"topics": "even"}))
    else:
        project.write_lines("inbox/b.jsonl", [{"n": n} for n in (2, 4, 6)])
        project.cli("run", job(), "--reject-waiting", "http", status=3)
    assert [int(asked.body) for asked in server.asked] == [1, 3, 5, 2, 4, 6]

"""The v1 API is tested on a real InfluxDB, the v2 API on a stand-in in front of it, and InfluxDB 3 on a stand-in."""

import gc
import re
import weakref
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest
from pydantic import ValidationError

from pointsmith import Event, JobContext, Point, PointsmithError, Property, Records, Row, Unavailable
from pointsmith_plugins.influxdb.settings import InfluxSettings
from pointsmith_plugins.influxdb.sink import InfluxSink
from tests.support.awkward import T0, awkward_records, point
from tests.support.http import Reply, in_turn, web_server
from tests.support.influxdb import influx, influxd, v2_server, v3_server  # noqa: F401
from tests.support.servers import free_port

# ruff: noqa: F811

V2 = {"token": "s3cret-token", "org": "plant & co", "bucket": "line/1"}


def new_sink(**settings):
    return closing(InfluxSink(InfluxSettings(**settings), JobContext(name="job", folder=Path())))


def send(records, **settings):
    with new_sink(**settings) as sink:
        return sink.write(Records.of(records))


@pytest.fixture(params=["v1", "v2"])
def target(request, influx):
    if request.param == "v1":
        yield {"url": influx.url, "database": influx.name}
    else:
        with v2_server(influx, **V2) as server:
            yield {"url": server.url, **V2}


@pytest.mark.parametrize("step", [1, -1])
def test_values_of_any_type_under_one_name_never_conflict_across_restarts(influx, target, step):
    values = [18, 18.5, True, "off", 2**53 + 1, 2**64 - 1]
    for second, value in list(enumerate(values))[::step]:
        assert send([point("c", value, second=second)], **target) == []
    assert [{k: v for k, v in row.items() if k not in ("measurement", "time", "entity")} for row in influx.rows()] == [
        {"value": 18},
        {"value": 18.5},
        {"boolean": True},
        {"text": "off"},
        {"integer": 9007199254740993},
        {"digits": "18446744073709551615"},
    ]


@pytest.mark.parametrize("seed", range(2))
def test_awkward_points_come_back_from_the_server_as_they_were(influx, seed):
    def plain(text):
        return re.sub(r"\\x([0-9a-f]{2})", lambda match: chr(int(match[1], 16)), text)

    records = awkward_records(seed, 120, kinds=(Point,))
    assert send(records, url=influx.url, database=influx.name) == []
    for record, row in zip(records, influx.rows(), strict=True):
        assert (plain(row.pop("measurement")), plain(row.pop("entity"))) == (record.name, record.entity)
        assert row.pop("time") == round(record.time.timestamp() * 1000) * 1000
        (field,) = row.keys() & {"value", "integer", "digits", "boolean", "text"}
        value = row.pop(field)
        assert type(record.value)(value) == record.value
        assert {plain(name): plain(text) for name, text in row.items()} == record.tags


def test_other_kinds_are_stored_as_points_and_rows_are_refused(influx, target):
    row = Row(table="t", values={"a": 1}, group=1)
    records = [
        Property(entity="e", type="disk", time=T0, values={"size": 2, "fs": "ext4"}),
        row,
        Event(entity="e", time=T0, text="line 1\nline 2", tags={"time": "noon"}, group=2),
    ]
    (refusal,) = send(records, **target)
    assert (refusal.record, refusal.reason) == (row, "InfluxDB cannot hold rows, which have no time")
    assert {(row["measurement"], row.get("value") or row["text"], row.get("time_")) for row in influx.rows()} == {
        ("disk.size", 2, None),
        ("disk.fs", "ext4", None),
        ("events", "line 1\nline 2", "noon"),
    }


def test_lines_that_the_server_refuses_cost_only_themselves(influx, target):
    influx.write('taken value="text" 1714564800000000000').raise_for_status()
    records = [point(name, second, second=second, message=second) for second in range(20) for name in ("a", "taken")]
    records += [point("long", tags={"t": "x" * 70_000}, message=20), point("a", -1, message=21)]
    refusals = send(records, **target)
    assert [refusal.record for refusal in refusals] == [record for record in records if record.name != "a"]
    assert "field type conflict" in refusals[0].reason
    assert [refusal.record.message for refusal in refusals] == list(range(21))
    assert [row["value"] for row in influx.query("SELECT value FROM a")] == [-1, *range(1, 20)]


def test_points_beyond_retention_are_refused(influx):
    influx.query(f"CREATE RETENTION POLICY day ON {influx.name} DURATION 1d REPLICATION 1")
    old, new = point(time=datetime(2001, 1, 1, tzinfo=UTC)), point(value=2, time=datetime.now(UTC))
    (refusal,) = send([old, new], url=influx.url, database=influx.name, retention_policy="day")
    assert refusal.record == old
    assert "retention policy" in refusal.reason
    assert [row["value"] for row in influx.query("SELECT value FROM day.v")] == [2]


def test_a_request_that_is_too_large_is_split(influx):
    records = [point(value="x" * size, second=second) for second, size in enumerate([600_000, 600_000, 1_100_000])]
    (refusal,) = send(records, url=influx.url, database=influx.name)
    assert (refusal.record, "413" in refusal.reason) == (records[2], True)
    assert influx.query("SELECT count(text) FROM v")[0]["count"] == 2


def test_a_batch_that_is_dropped_whole_takes_one_request():
    answer = Reply({"error": "partial write: points beyond retention policy dropped=3"}, 400)
    with web_server({"/write": answer}) as server:
        refusals = send([point(second=second) for second in range(6)], url=server.url, database="d", batch_size=3)
    assert (len(refusals), len(server.asked)) == (6, 2)


@pytest.mark.parametrize("answers", ["partial", "whole", "v2"])
def test_influxdb_3_refuses_only_the_lines_at_fault_and_each_has_its_cause(answers):
    names = ("a", "b", "c", "taken")
    records = [point(name, second=second, message=second) for second in range(64) for name in names]
    with v3_server(answers, most_tables=2) as server:
        refusals = send(records, url=server.url, bucket="b")
    assert [refusal.record for refusal in refusals] == [record for record in records if record.name > "b"]
    causes = {"c": "limit of 2 tables. Each name is a table: set `measurement`", "taken": "invalid column type"}
    assert all(causes[refusal.record.name] in refusal.reason for refusal in refusals)
    assert len(server.stored) == 128


def test_a_table_too_many_is_not_asked_about_line_by_line():
    with v3_server("v2", most_tables=0) as server:
        assert len(send([point(second=second) for second in range(100)], url=server.url, bucket="b")) == 100
    assert len(server.asked) == 1


def test_one_measurement_keeps_any_number_of_names_within_the_limit_on_tables():
    with v3_server("partial", most_tables=1) as server:
        assert send([point(f"n{n}") for n in range(50)], url=server.url, bucket="b", measurement="pumps") == []
    assert len(server.stored) == 50


def test_names_as_fields_never_conflict_or_overwrite_each_other(influx):
    values = [("a", 1.5), ("a", "on"), ("a", True), ("a", 2**53 + 1), ("a_text", 2), ("a_text_", 3), ("a_text", "x")]
    values += [("time", 4), ("entity", 5), ('b =,"', 6), ("value", 7)]
    records = [*(point(name, value) for name, value in values), point("bad", None, quality=0)]
    records.append(Event(entity="pump", time=T0, text="started", group=1))
    assert send(records, url=influx.url, database=influx.name, measurement="hall 1") == []
    (row,) = influx.rows()
    del row["time"]
    assert row == {
        **{"measurement": "hall 1", "entity": "pump", "events_text": "started", "bad_quality": 0},
        **{"a": 1.5, "a_text": "on", "a_boolean": True, "a_integer": 2**53 + 1},
        **{"a_text_": 2, "a_text__": 3, "a_text__text": "x", "time_": 4, "entity_": 5, r"b =,\x22": 6, "value": 7},
    }


def test_a_missing_database_or_bucket_is_an_error_that_says_so(target):
    missing = {name: "nowhere" if name in ("database", "bucket") else value for name, value in target.items()}
    with pytest.raises(PointsmithError, match=r"404 .*nowhere.*Create the") as caught:
        send([point()], **missing)
    assert not isinstance(caught.value, Unavailable)


def test_a_missing_retention_policy_is_not_waited_for(influx):
    with pytest.raises(PointsmithError, match="check `retention_policy`") as caught:
        send([point()], url=influx.url, database=influx.name, retention_policy="nowhere")
    assert not isinstance(caught.value, Unavailable)


@pytest.mark.parametrize("status", [401, 403, 408, 429, 500, 503])
def test_a_server_in_trouble_is_unavailable_and_refuses_nothing(status):
    route = in_turn(Reply(status=204), Reply({"error": "partial write"}, status), Reply(status=204))
    with web_server({"/write": route}) as server, new_sink(url=server.url, database="d") as sink:
        records = Records.of([point()])
        sink.write(records)
        with pytest.raises(Unavailable, match=str(status)):
            sink.write(records)
        assert sink.write(records) == []


def test_a_refused_connection_is_unavailable():
    with pytest.raises(Unavailable, match="cannot connect"):
        send([point()], url=f"http://127.0.0.1:{free_port()}", database="d")


@pytest.mark.parametrize(
    "answer",
    [
        Reply({"code": "invalid", "message": "Please provide either orgID or org"}, 400),
        Reply({"code": "unauthorized", "message": "unauthorized access"}, 401),
        Reply({"error": "Adding a new database would exceed limit of 5 databases"}, 422),
        Reply("<html>Sign in</html>", headers={"Content-Type": "text/html"}),
        Reply(status=302, headers={"Location": "/login"}),
    ],
)
def test_a_mistake_in_the_job_fails_the_run_at_once(answer):
    with web_server({"*": answer}) as server, pytest.raises(PointsmithError) as caught:
        send([point()], url=server.url, **V2)
    assert not isinstance(caught.value, Unavailable)
    assert len(server.asked) == 1


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({}, "either `database`"),
        ({"database": "d", "bucket": "b"}, "either `database`"),
        ({"database": "d", "org": "o"}, "`org` goes with"),
        ({"bucket": "b", "retention_policy": "r"}, "`retention_policy` goes with"),
        ({"bucket": "b", "token": "a\nb"}, "line break"),
        ({"bucket": "b", "token": "t", "auth": {"type": "bearer", "token": "t"}}, "either `token`"),
        ({"database": "d", "url": "http://127.0.0.1:8086/write?db=d"}, "address alone"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, words):
    with pytest.raises(ValidationError, match=words):
        InfluxSettings(**{"url": "http://127.0.0.1:8086"} | settings)


def test_a_run_keeps_its_place_through_a_401_and_a_refused_line_is_a_reject(project, influx):
    influx.write('taken value="text" 1714564800000000000').raise_for_status()
    project.write_lines("inbox/a.jsonl", [{"t": 0, "c": 18}, {"t": 1, "c": 18.5, "taken": 1}])
    script = 'app.Time = 1714564800 + input.Json["t"]\napp.ExcludePaths = ["/t"]\napp.ProcessJson()'
    with v2_server(influx, **V2) as server:
        sink = {"type": "influxdb", "url": server.url, **V2}
        failed = project.cli("run", project.job(script, sinks=[sink | {"token": "wrong-token"}]), status=1)
        assert "401" in failed.stderr
        assert "wrong-token" not in failed.stderr
        assert "field type conflict" in project.cli("run", project.job(script, sinks=[sink]), status=3).stderr
    assert [row["value"] for row in influx.query("SELECT value FROM c")] == [18, 18.5]
    assert project.query("SELECT count(*) FROM rejects") == [(1,)]


def rationed(influx, lines):
    """A route to the real server that takes so many lines, answers 429 once, and starts again."""
    left = lines

    def write(asked):
        nonlocal left
        left -= asked.body.count(b"\n")
        if left < 0:
            left = lines
            return Reply(status=429)
        answer = influx.write(asked.body)
        return Reply(answer.content, answer.status_code)

    return write


def write_in_several_runs(records, **settings):
    """Each attempt is by a new sink, which has only the checkpoint."""
    checkpoint = None
    for _ in range(30):
        with new_sink(**settings) as sink:
            sink.checkpoint = checkpoint
            try:
                return sink.write(Records.of(records)), sink.checkpoint
            except Unavailable:
                checkpoint = sink.checkpoint
    pytest.fail("It never finished.")


def test_a_rate_limited_write_goes_on_from_what_the_server_took(influx):
    records = [point(f"m{index % 3}", index, second=index) for index in range(400)]
    with web_server({"*": rationed(influx, 80)}) as proxy:
        assert write_in_several_runs(records, url=proxy.url, database=influx.name, batch_size=20) == ([], None)
    assert [row["value"] for row in influx.rows()] == list(range(400))
    assert len(proxy.asked) == 20 + 4


def test_a_rate_limit_in_the_search_for_refused_lines_loses_no_refusal(influx):
    influx.write(f'taken value="text" {int(T0.timestamp()) * 10**9}')
    records = [point("taken" if index % 9 == 0 else "free", index, second=index) for index in range(60)]
    with web_server({"*": rationed(influx, 45)}) as proxy:
        refusals, _ = write_in_several_runs(records, url=proxy.url, database=influx.name, batch_size=20)
    assert [refusal.record.value for refusal in refusals] == list(range(0, 60, 9))
    assert [row["value"] for row in influx.query("SELECT * FROM free")] == [n for n in range(60) if n % 9]


def test_what_one_server_took_is_still_sent_to_another(influx):
    records = Records.of([point(value=index, second=index) for index in range(4)])
    with (
        web_server({"*": in_turn(Reply(status=204), Reply(status=429))}) as old,
        new_sink(url=old.url, database="old", batch_size=2) as first,
        pytest.raises(Unavailable),
    ):
        first.write(records)
    with new_sink(url=influx.url, database=influx.name, batch_size=2) as second:
        second.checkpoint = first.checkpoint
        second.write(records)
    assert first.checkpoint and len(influx.rows()) == 4


def test_a_check_finds_the_database_and_writes_nothing(influx, target):
    with new_sink(**target) as sink:
        assert target["url"] in sink.check()
    assert influx.rows() == []
    missing = target | {"bucket" if "bucket" in target else "database": "missing"}
    with new_sink(**missing) as sink, pytest.raises(PointsmithError, match="Create the"):
        sink.check()


@pytest.mark.parametrize("said", ["writing requires points", "incoming write was empty"])
def test_a_check_passes_a_server_that_refuses_an_empty_write_but_not_a_wrong_token(said):
    with (
        web_server({"*": in_turn(Reply(status=401), Reply(said, 400))}) as server,
        new_sink(url=server.url, **V2) as sink,
    ):
        with pytest.raises(PointsmithError, match="401"):
            sink.check()
        assert "line/1" in sink.check()


def test_a_job_under_a_rate_limit_finishes_and_sends_no_line_twice_even_across_runs(project, influx):
    project.write_lines("inbox/a.jsonl", [{"t": second} for second in range(400)])
    script = 'app.WritePoint("v", input.Json["t"], time=1714564800 + input.Json["t"])'
    taken, limited = [], rationed(influx, 160)

    def route(asked):
        reply = Reply(status=429) if closed and len(taken) >= 80 else limited(asked)
        taken.extend(asked.body.splitlines() if reply.status == 204 else ())
        return reply

    with web_server({"*": route}) as proxy:
        sink = {"type": "influxdb", "url": proxy.url, "database": influx.name, "batch_size": 20}
        closed = True
        project.cli("run", project.job(script, sinks=[sink], retry_for=0), status=1)
        closed = False
        project.cli("run", project.job(script, sinks=[sink]))
    assert len(taken) == len(influx.rows()) == 400


def test_a_request_is_freed_without_the_collector():
    """A bulk load makes few objects, so the collector would let hundreds of bodies pile up."""
    with web_server({"*": Reply(status=204)}) as server, new_sink(url=server.url, database="d") as sink:
        gc.disable()
        try:
            request = weakref.ref(sink.post(server.url, b"body", {}, expect=lambda _: False).request)
            assert request() is None
        finally:
            gc.enable()


def test_a_conflict_among_many_points_refuses_only_its_own(influx):
    influx.write(f"b value=true {int(T0.timestamp())}000000000")
    points = [Point(entity=str(n // 3), name="abc"[n % 3], time=T0, value=n + 0.5) for n in range(3000)]
    refusals = send(points, url=influx.url, database=influx.name, batch_size=1000)
    assert [refusal.record.value for refusal in refusals] == [each.value for each in points if each.name == "b"]

"""ATSD itself is not to be had, so the server is a stand-in."""

from contextlib import closing
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import cycle
from pathlib import Path

import pytest

from pointsmith import Event, JobContext, Point, PointsmithError, Property, Records, Row, Unavailable
from pointsmith_plugins.atsd.sink import AtsdSettings, AtsdSink
from tests.support.atsd import atsd_server
from tests.support.awkward import T0, awkward_records, point
from tests.support.http import Reply, web_server

AUTH = {"type": "basic", "username": "collector", "password": "pa55word"}


@pytest.fixture
def atsd():
    with atsd_server("collector:pa55word") as server:
        yield server


def new_sink(atsd, **settings):
    settings = AtsdSettings(**{"url": atsd.url, "auth": AUTH} | settings)
    return closing(AtsdSink(settings, JobContext(name="job", folder=Path())))


def send(atsd, records, **settings):
    with new_sink(atsd, **settings) as sink:
        return sink.write(Records.of(records))


def messages(count):
    return [point(value=index, second=index, message=index) for index in range(count)]


def test_commands_go_in_batches_and_wait_for_storage(atsd):
    assert send(atsd, messages(5), batch_size=2) == []
    assert [(asked.query, asked.body.count(b"\n")) for asked in atsd.asked] == [
        ({"commit": "true"}, count) for count in (2, 2, 1)
    ]
    assert list(atsd.series.values()) == [0, 1, 2, 3, 4]


def test_commit_can_be_turned_off_and_the_url_may_be_the_endpoint(atsd):
    send(atsd, messages(1), commit=False, url=atsd.url + "/api/v1/command")
    assert atsd.asked[0].target == "/api/v1/command"


def test_no_awkward_record_is_failed_by_the_server(atsd):
    records = awkward_records(0, kinds=(Point, Property, Event))
    refusals = send(atsd, records)
    assert all("would round" in it.reason or "one name" in it.reason for it in refusals)
    assert (len(atsd.asked), len(atsd.accepted) + len(refusals)) == (2, len(records))


@pytest.mark.parametrize(
    ("record", "words"),
    [
        (point(value=2**63), "would round 9223372036854775808"),
        (point(time=datetime(1969, 12, 31, 23, 59, 59, 999_999, UTC)), "outside ATSD's range"),
        (point(time=datetime(2106, 2, 7, 7, tzinfo=UTC)), "outside ATSD's range"),
        (point(value="x" * 131_072), "too long"),
        (point(tags={f"t{index}": "x" for index in range(1025)}), "1,025 tags"),
        (point(tags={"a b": "1", "A_b": "2"}), "one name"),
        (point("KEPT"), "'KEPT' would overwrite 'kept'"),
        (point(entity=""), "empty name"),
        (Property(entity="e", type="t", time=T0, values={"a": ""}), "no value"),
        (Event(entity="e", time=T0, text=""), "neither text nor tags"),
        (Event(entity="e", time=T0, text="x", tags={"severity": "loud"}), "severity"),
        (Row(table="t", values={}), "rows"),
    ],
)
def test_what_atsd_cannot_hold_is_refused_and_never_sent(atsd, record, words):
    (refusal,) = send(atsd, [point("kept"), record])
    assert (refusal.record, words in refusal.reason) == (record, True)
    assert [asked.body for asked in atsd.asked] == [b"series e:pump d:2024-05-01T12:00:00.000Z m:kept=1\n"]


def test_values_at_the_limits_are_stored_exactly(atsd):
    last = datetime(2106, 2, 7, 6, 59, 59, 999_999, UTC)
    values = [2**63 - 1, -(2**63), 10**30, 0]
    assert send(atsd, [point(f"n{index}", value, time=last) for index, value in enumerate(values)]) == []
    assert list(atsd.series.values()) == values


@pytest.mark.parametrize("value", [16_777_217, -16_777_217.0, 21.1, 1e300, 5e-324, 2**53 + 1, 10**400])
def test_a_number_that_single_precision_would_round_is_stored_exactly(atsd, value):
    name = 'Flow "a"=b'
    with new_sink(atsd, commit=False) as sink:
        for second, number in enumerate([1, value, value]):
            assert sink.write(Records.of([point(name, number, second=second), point("half", 0.5)])) == []
    stored = [number for (_, metric, *_), number in atsd.series.items() if metric != "half"]
    assert stored == [1, Decimal(str(value)), Decimal(str(value))]
    assert (atsd.types, len(atsd.asked)) == ({'flow_"a"=b': "decimal"}, 4)


def test_a_command_that_was_read_keeps_its_digits_too(project, atsd):
    project.write("inbox/a.txt", "series e:meter s:1 m:Energy=16777217\n")
    project.cli(
        "run", project.job(process={"type": "commands"}, sinks=[{"type": "atsd", "url": atsd.url, "auth": AUTH}])
    )
    assert list(atsd.series.values()) == [16_777_217]


def test_nothing_is_rounded_unasked_where_a_metric_cannot_be_changed(atsd):
    atsd.fails = lambda command: command.verb == "metric"
    with pytest.raises(PointsmithError, match="exact_numbers: false"):
        send(atsd, [point(value=16_777_217)])
    assert atsd.series == {}
    assert send(atsd, [point(value=16_777_217)], exact_numbers=False) == []
    assert list(atsd.series.values()) == [16_777_216]


def test_a_reading_does_not_overwrite_another_in_its_millisecond(atsd):
    readings = [(0, 1), (0, 2), (1, 2), (2, 3), (1000, 4)]
    records = [point(value=v, time=T0 + timedelta(microseconds=at), message=n) for n, (at, v) in enumerate(readings)]
    (refusal,) = send(atsd, records)
    assert (refusal.record, "same millisecond" in refusal.reason) == (records[3], True)
    assert list(atsd.series.values()) == [2, 4]


def test_the_commands_that_the_server_fails_are_found_and_the_last_value_still_wins(atsd):
    atsd.fails = lambda command: command.pairs["m"]["v"] in (3, 40)
    records = [*messages(64), point(value=-1, second=2, message=64)]
    refusals = send(atsd, records)
    assert [refusal.record for refusal in refusals] == [records[3], records[40]]
    assert refusals[0].reason == "ATSD failed the command: 'series e:pump d:2024-05-01T12:00:03.000Z m:v=3'"
    assert set(atsd.series.values()) == {-1, *range(64)} - {2, 3, 40}
    assert len(atsd.asked) < 30


@pytest.mark.parametrize("unsafe", ['x:note="a s:1"', "s:1 a:true x:note=a"])
def test_a_command_that_is_not_safe_to_repeat_is_sent_once(atsd, unsafe):
    atsd.fails = lambda command: command.pairs["m"]["v"] == 1
    texts = [f"series e:p m:v=0 {unsafe}", f"series e:p m:v=1 {unsafe}", "series e:p m:v=2 s:1"]
    refusals = send(atsd, [point(value=index, message=index, command=text) for index, text in enumerate(texts)])
    assert [command.text for command in atsd.accepted] == [texts[0], texts[2]]
    assert [refusal.record.value for refusal in refusals] == [0, 1]
    assert "failed 1 of the 2 commands in a request. It does not say which" in refusals[0].reason


@pytest.mark.parametrize("value", [7, 2**64 - 1])
def test_without_ignore_invalid_a_refusal_fails_the_run(atsd, value):
    atsd.fails = lambda command: True
    with pytest.raises(PointsmithError, match=f"{value}.*ignore_invalid") as caught:
        send(atsd, [point(value=value)], ignore_invalid=False)
    assert not isinstance(caught.value, Unavailable)


@pytest.mark.parametrize("status", [401, 429, 500])
def test_a_server_in_trouble_is_unavailable(atsd, status):
    with new_sink(atsd) as sink:
        sink.write(Records.of(messages(1)))
        atsd.reply = Reply({"error": "not now"}, status)
        with pytest.raises(Unavailable, match="not now"):
            sink.write(Records.of(messages(1)))


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (Reply("<html>Sign in</html>"), "not ATSD's count"),
        (Reply({"fail": 0, "success": 1, "total": 1}), "2 commands were sent, and ATSD counted 1"),
        (Reply(status=413), "Lower `batch_size`"),
        (Reply(status=401), "Check `auth`"),
    ],
)
def test_an_answer_that_does_not_account_for_the_commands_fails_the_run(atsd, reply, words):
    atsd.reply = reply
    with pytest.raises(PointsmithError, match=words) as caught:
        send(atsd, messages(2))
    assert not isinstance(caught.value, Unavailable)


def test_commands_reach_the_server_unmodified_and_a_failed_one_is_replayed_alone(project, atsd):
    good, failed = 'series  m:Temp=21.50 e:Pump s:1714564800 x:note="a ""b"""', "series e:b s:1 m:x=NaN m:y=1"
    project.write("inbox/a.txt", f"{good}\n{failed}\n")
    project.write("inbox/b.txt", "series e:c m:v=one\n")
    sinks = [{"type": "store"}, {"type": "atsd", "url": atsd.url, "auth": AUTH}]
    job = project.job(process={"type": "commands"}, sinks=sinks)
    atsd.fails = lambda command: command.singles["e"] == "b"

    result = project.cli("run", job, status=3)
    assert "'one' is not a number" in result.stderr
    assert "ATSD failed the command" in result.stderr
    assert {command.text for command in atsd.accepted} == {good}
    assert project.query("SELECT count(*) FROM points") == [(4,)]

    atsd.fails, atsd.accepted = lambda command: False, []
    project.cli("rejects", "replay", job, status=3)
    assert [command.text for command in atsd.accepted] == [failed]
    assert project.query("SELECT (SELECT count(*) FROM points), count(*) FROM rejects") == [(4, 1)]


def test_a_rate_limited_write_sends_each_command_once(atsd):
    turns = cycle([atsd, atsd, lambda asked: Reply(status=429)])
    records = Records.of(messages(10))
    with (
        web_server({"*": lambda asked: next(turns)(asked)}) as proxy,
        new_sink(atsd, url=proxy.url, batch_size=2) as sink,
    ):
        for _ in range(2):
            with pytest.raises(Unavailable):
                sink.write(records)
        assert sink.write(records) == [] and sink.checkpoint is None
    assert [command.pairs["m"].popitem()[1] for command in atsd.accepted] == list(range(10))


def test_a_check_signs_in_and_sends_no_command(atsd):
    with new_sink(atsd) as sink:
        assert sink.check() == f"{atsd.url}/api/v1/ping answered 200"
    with new_sink(atsd, auth=AUTH | {"password": "mistyped"}) as sink, pytest.raises(PointsmithError, match="401"):
        sink.check()
    assert [asked.body for asked in atsd.asked] == [b"", b""]

import random

import pytest

from pointsmith import Batch, Message, Output, Reject
from pointsmith.jobs.loader import load_processing
from pointsmith.reading.decoding import parse_json
from pointsmith.worker.decoders import Decoders
from pointsmith.worker.plan import Block
from pointsmith.worker.routing import Router, Untaken


@pytest.mark.parametrize(
    ("payload", "line", "column"),
    [(b'{"t": -}', 1, 7), (b'{"a":nan}', 1, 6), (b"[1,\n -\n]", 2, 2), (b"-", 1, 1), (b'{"a":1} x', 1, 9)],
)
def test_bad_json_is_rejected_with_its_line_and_column(payload, line, column):
    with pytest.raises(Reject, match="not JSON") as caught:
        parse_json(payload)
    assert (caught.value.line, caught.value.column) == (line, column)


@pytest.mark.parametrize(
    ("payload", "cause"),
    [
        (b'{"a":"\xe9"}', "`encoding:`"),
        (b'\0\0\0\0\7{"v":1}', "Schema Registry"),
        (b"<html></html>", "HTML"),
        (b"", "empty"),
        (b"[" * 100_000, "limits.depth"),
    ],
)
def test_a_message_that_is_not_json_gets_its_cause(payload, cause):
    with pytest.raises(Reject, match=cause):
        parse_json(payload)


def test_both_parsers_read_the_same_values():
    assert parse_json(b'{"v":1,"v":2,"t":"a\tb"}') == {"v": 2, "t": "a\tb"}
    assert parse_json(b'\xef\xbb\xbf{"v":1,"v":2,"t":"a\tb - c"}') == {"v": 2, "t": "a\tb - c"}


@pytest.mark.parametrize(
    ("pattern", "taken", "left"),
    [("a/+/c", "a/b/c", "a/b/b/c"), ("a/#", "a", "ab"), ("a/#", "a/b/c", "b/a"), ("plant.*", "plant.1", "plantx1")],
)
def test_topics_match_by_wildcard(pattern, taken, left):
    block = Block(None, [pattern], "json", None, True, None)
    assert block.takes(taken) and not block.takes(left)


@pytest.mark.usefixtures("fakes")
def test_the_first_block_that_accepts_a_message_takes_it(project):
    project.write("job/pump.json", {"type": "object", "required": ["rpm"]})
    project.write("job/meter.json", {"type": "object", "required": ["kwh"]})
    project.write("job/meter.py", "app.ProcessJson(prefix='meter')")
    project.write("job/mirror.py", "app.WritePoint('mirrored', input.Json.Value)")
    messages = {"status": "offline", "a/1": {"rpm": 1}, "a/2": {"kwh": 2}, "a/3": {"x": 3}, "mirror": 123}
    blocks = [
        {"type": "skip", "topic": "status"},
        {"topic": "mirror", "decode": "reversed", "script": "mirror.py"},
        {"topic": ["a/+"], "schema": "pump.json", "script": "parser.py"},
        {"schema": "meter.json", "script": "meter.py"},
    ]
    source = {"type": "queue", "messages": list(messages.values()), "topics": list(messages)}
    result = project.cli("run", project.job(source=source, process=blocks), status=3)

    assert project.query("SELECT name, value FROM points") == [("rpm", 1), ("meter.kwh", 2), ("mirrored", 321)]
    assert "skipped 1: messages taken by a skip block" in result.stderr
    [(stage, reason)] = project.query("SELECT stage, reason FROM rejects")
    assert stage == "schema"
    for cause in "block 1: the topic 'a/3' is not 'status'", "block 3: fails pump.json", '"kwh" is a required':
        assert cause in reason


def test_valid_times_rejects_an_unset_clock(project):
    times = ["1970-01-01T00:00:09Z", "2024-05-01T00:00:00Z", "2024-05-03T00:00:01Z"]
    messages = project.write_lines("a.jsonl", [{"t": time} for time in times])
    script = "app.WritePoint('v', 1, time=input.Json.GetDate('t'))"
    job = project.job(script, valid_times={"earliest": "2020-01-01", "future": "1d"})
    result = project.cli("try", job, messages, "--now", "2024-05-02", "--format", "jsonl", status=3)
    assert [record["time"] for record in result.records] == times[1:2]
    assert result.stderr.count("job's valid_times") == 2


def test_the_quick_choice_for_json_is_the_plain_one(project):
    project.write("job/schema.json", {"properties": {"v": {"type": "integer"}}})
    job = project.job(process={"script": "parser.py", "schema": "schema.json"}, limits={"depth": 3})
    plan = load_processing(job).plan()
    router = Router(plan.blocks, 3, Decoders(plan, {}, Output(), None))
    router.start()
    plain = router.for_batch(Batch(payloads=[b"-"], origin=""))

    def outcome(choose, payload):
        try:
            choose(message := Message(payload=payload))
        except Untaken as error:
            return error.stage, error.reject.reason
        return repr(message.data)

    chance, quick = random.Random(1), 0
    values = [b"1", b"1.5", b'"a"', b"-", b"-1", b'"a - b"', b"[[1]]", b"[[[1]]]", b'"\xe9"', b"NaN", b"", b"9" * 30]
    for _ in range(200):
        forms = [b'{"v":%b}', b'{"w":%b}', b"%b", b'\xef\xbb\xbf{"v":%b}']
        payloads = [chance.choice(forms) % chance.choice(values) for _ in range(2)]
        choose = router.for_batch(Batch(payloads=[*payloads, None], origin=""))
        quick += choose is not plain
        assert [outcome(choose, each) for each in payloads] == [outcome(plain, each) for each in payloads]
    assert 100 < quick < 200

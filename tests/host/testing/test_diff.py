import json

import pytest

from pointsmith.base.errors import JobError
from pointsmith.testing.diff import compare
from pointsmith.testing.expectations import read_expected

TIME = "2025-01-01T00:00:00Z"


def point(name="v", value=1, **fields):
    return {
        "kind": "point",
        "entity": "e",
        "name": name,
        "time": TIME,
        "value": value,
        "quality": 192,
        "tags": {},
    } | fields


def row(**values):
    return {"kind": "row", "table": "t", "values": values}


def reject(**fields):
    return {"kind": "reject", **fields}


def diff(expected, actual):
    return list(map(str, compare(expected, actual)))


@pytest.mark.parametrize(("expected", "actual"), [(1, 1.0), (1, True), (1, "1"), (0, None), (2**53, 2**53 + 1)])
def test_values_and_their_types_are_exact(expected, actual):
    [line] = diff([point(value=expected)], [point(value=actual)])
    assert line == f"~ e v at {TIME}: value {json.dumps(expected)} -> {json.dumps(actual)}"


def test_a_moved_point_is_one_change():
    assert diff([point(), point("w")], [point("w"), point(entity="f", tags={"a": "b"})]) == [
        f'~ e v at {TIME}: entity "e" -> "f"; tags.a (none) -> "b"'
    ]


def test_order_counts_only_where_the_last_may_win():
    assert not diff([point("a"), point("b"), row(a=1, b=2)], [row(b=2, a=1), point("b"), point("a")])
    assert diff([point(value=1), point(value=2)], [point(value=2), point(value=1)])
    assert diff([row(a=1), row(a=2)], [row(a=2), row(a=1)])


def test_a_repeated_record_is_counted():
    assert diff([point()], [point(), point()]) == [f"+ e v at {TIME} = 1"]
    assert diff([row(a=1), row(a=2), row(a=3)], [row(a=1), row(a=3)]) == ['- row of t = {"a":2}']


def test_long_texts_are_shown_where_they_differ():
    [line] = diff([point(value="x" * 500 + "old")], [point(value="x" * 500 + "new")])
    assert "old" in line and "new" in line and len(line) < 150


def test_each_stated_reject_takes_one_real_one():
    actual = [
        reject(message=1, stage="schema", reason="too hot"),
        reject(message=2, stage="process", reason="too cold"),
    ]
    assert not diff([reject(), reject(reason="hot")], actual)
    assert diff([reject(reason="too")], actual) == ["+ reject of message 2 (process): too cold"]
    assert diff([reject(message=1, stage="decode"), reject(message=2)], actual)
    assert diff([reject(reason="any")], []) == ["- reject: any"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_expectation_may_be_written_by_hand_and_saved_anywhere(project, encoding):
    text = '{"entity": "e", "name": "v", "time": "2025-01-01T01:00:00+01:00", "value": 1.50}\r\n\r\n'
    assert not diff(read_expected(project.write("a", text.encode(encoding))), [point(value=1.5)])


@pytest.mark.parametrize(
    ("line", "text"),
    [
        ('{"kind":', "a:2:9: not JSON"),
        ("[]", "a:2: a line should be one record"),
        ('{"kind":"points"}', "there is no kind 'points'"),
        ('{"name":"v"}', "needs the field 'entity'"),
        ('{"kind":"reject","reasons":"x"}', "Did you mean 'reason'?"),
        (json.dumps(point(time="noon")), "not an ISO 8601 time"),
        (json.dumps(point(tags=[])), "'tags' should be an object"),
    ],
)
def test_a_wrong_expectation_is_named_by_its_line(project, line, text):
    with pytest.raises(JobError) as error:
        read_expected(project.write("a", f"\n{line}\n"))
    assert text in str(error.value)

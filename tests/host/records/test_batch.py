import random
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from pointsmith import Batch, Event, Point, Property, Records, Row
from pointsmith.base.exact_json import to_json
from pointsmith.records.values import tags_json

NOW = datetime(2024, 1, 1, 0, 0, 0, 123456, UTC)
VALUES = [0, -7, 2**53 + 1, -(2**70), 10**400, 1.5, 1e300, True, False, "", "é\n"]


@pytest.mark.parametrize("seed", range(10))
def test_records_come_back_from_their_columns_with_order_and_types(seed):
    chance = random.Random(seed)

    def any_record(number):
        place = {"message": number // 3, "group": number % 3}
        value, head = chance.choice(VALUES), {"entity": chance.choice("ab"), "time": NOW, **place}
        return chance.choice(
            [Point(name=chance.choice("xy"), value=value, tags=chance.choice([{}, {"k": "v"}]), **head)] * 4
            + [
                Point(name="gap", value=None, quality=0, **head),
                Property(type="t", values={"v": value}, **head),
                Event(text="e", **head),
                Row(table="t", values={"v": value, "exact": Decimal("0.10")}, **place),
            ]
        )

    written = list(map(any_record, range(chance.randrange(60))))
    assert list(map(repr, Records.of(written))) == list(map(repr, written))


def test_marks_and_after_let_a_sink_drop_what_it_has():
    def part(*places):
        return Records.of(Row(table="t", values={}, stream=stream, sequence=number) for stream, number in places)

    records = Records.concat([part(("a", 1), ("b", 7)), part(("", 9), ("a", 2))])
    assert records.marks() == {"a": 2, "b": 7}
    assert [(row.stream, row.sequence) for row in records.after({"a": 1, "b": 7})] == [("", 9), ("a", 2)]


def test_tags_are_text():
    assert tags_json({"b": True, "a": 1.5, "gone": None}) == '{"a":"1.5","b":"true"}'
    with pytest.raises(TypeError, match="the tag 'a'"):
        tags_json({"a": [1]})


def test_json_is_valid_whatever_the_numbers():
    assert to_json({"a": float("nan"), "b": 1.5}) == '{"a":null,"b":1.5}'
    assert (
        to_json({"a": [Decimal("1.10"), float("inf")], 2: NOW}) == '{"a":[1.10,null],"2":"2024-01-01T00:00:00.123456Z"}'
    )


def test_a_slice_of_a_batch_has_its_own_messages_and_faults():
    whole = Batch(
        payloads=[b"a", b"b", b"c", b"d"], origin="f", times=[5, 6, 7, 8], faults={0: "x", 2: "y"}, receipt=object()
    )
    part = whole.slice(1, 3)
    assert (part.payloads, list(part.sequences), list(part.places)) == ([b"b", b"c"], [1, 2], [1, 2])
    assert (part.times, part.keys, part.faults, part.receipt, part.origin) == ([6, 7], (), {1: "y"}, None, "f")
    assert len(whole.slice(3, 9)) == 1

"""Format, then parse with a reader that shares no code with the formatter: the same record comes back."""

import csv
import io
import json
import re
from decimal import Decimal

import pytest

from pointsmith import Event, Point, Property
from tests.support import atsd
from tests.support.awkward import awkward_records, printed

SEEDS = range(4)


def typed(value):
    """Tells 1 from 1.0 and True."""
    return json.dumps(value, sort_keys=True)


@pytest.mark.parametrize("seed", SEEDS)
def test_jsonl_gives_back_every_record_on_a_line_of_its_own(seed):
    records = awkward_records(seed)
    text, left_out = printed("jsonl", records[:100], records[100:])
    assert [typed(json.loads(line)) for line in text.splitlines()] == [typed(record.as_json()) for record in records]
    assert not left_out


@pytest.mark.parametrize("seed", SEEDS)
def test_csv_gives_back_every_record_and_holds_no_formula(seed):
    records = awkward_records(seed)
    rows = list(csv.DictReader(io.StringIO(printed("csv", records[:100], records[100:])[0], newline=""), strict=True))
    for record, row in zip(records, rows, strict=True):
        for name, value in record.as_json().items():
            cell = row.pop(name)
            if isinstance(value, str):
                assert not cell.lstrip().startswith(tuple("=+-@"))
                assert re.sub(r"^'(?='*([\t\r]|\s*[-=+@]))", "", cell) == value
            else:
                assert typed(json.loads(cell)) == typed(value)
        assert set(row.values()) == {""}


@pytest.mark.parametrize("seed", SEEDS)
def test_commands_give_back_every_record(seed):
    records = awkward_records(seed, kinds=(Point, Property, Event), blank_names=False)
    commands = map(atsd.parse, atsd.split_lines(printed("commands", records)[0]))
    for record, command in zip(records, commands, strict=True):
        assert (command.singles["e"], command.time) == (record.entity, record.time)
        if isinstance(record, Property):
            assert (command.singles["t"], command.pairs.get("k", {})) == (record.type, record.key)
            values = command.pairs["v"]
            assert {k: v if isinstance(record.values[k], str) else json.loads(v) for k, v in values.items()} == (
                record.values
            )
            continue
        assert command.pairs.get("t", {}) == record.tags
        if isinstance(record, Event):
            assert command.singles["m"] == record.text
        elif isinstance(record.value, str):
            assert command.pairs["x"] == {record.name: record.value}
        else:
            assert command.pairs["m"] == {record.name: Decimal(repr(record.value + 0))}


@pytest.mark.parametrize("seed", SEEDS)
def test_a_table_has_one_printable_line_for_each_point(seed):
    lines = printed("table", awkward_records(seed, kinds=(Point,)))[0].splitlines()
    assert len(lines) == 302
    assert all(line.isprintable() for line in lines)

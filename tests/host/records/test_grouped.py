"""Points travel in groups, and come out as they were written."""

import math
import pickle
import random
from dataclasses import replace

import pyarrow as pa
import pytest

from pointsmith import Output, Records
from pointsmith.base.times import to_micros
from pointsmith.journal.commits import Commit, pack_commit, unpack_commit
from pointsmith.records import grouped
from pointsmith.records.arrays import add_origin
from pointsmith.records.columns import build_grouped
from pointsmith.records.grouped_points import GroupedPoints
from pointsmith.records.schemas import CODED, SCHEMAS, empty_table
from pointsmith.records.series import BySeries, distinct

VALUES = [1.5, 2.0, 3, True, "", "on", None, math.nan, 2**53 + 1, -(10**30)]


def writes(chance):
    """Mostly messages of one shape, which take the quick way through the columns."""
    names = chance.choices("abc", k=chance.randint(1, 4))
    values, oddity = chance.choices(VALUES, k=len(names)), chance.choice([0, 0, 0.02, 0.5])
    for message in range(chance.choice([1, 9, 40])):
        head = message, chance.choice("xy"), chance.randrange(5), chance.choice([192, 192, 0])
        if chance.random() < oddity:
            yield *head, chance.sample(names, len(names)), chance.choices(VALUES, k=len(names))
        else:
            yield *head, names, values


def built(written):
    output = Output()
    for output.message, entity, time, quality, names, values in written:
        output.points(entity, time, names, values, quality=quality)
    return build_grouped(output)[0]


def as_records(points):
    groups = add_origin(points.groups, pa.array(["s"] * 40, CODED), pa.arange(100, 140), 0)
    return grouped.GroupedRecords(GroupedPoints(groups, points.values), *map(empty_table, list(SCHEMAS)[1:]))


def described(records):
    return [(p.sequence - 100, p.entity, to_micros(p.time), p.quality, p.name, repr(p.value)) for p in records]


def test_points_are_those_written_after_joining_and_the_journal():
    chance = random.Random(1)
    for _ in range(100):
        tasks = [list(writes(chance)) for _ in range(chance.randint(1, 3))]
        expected = [
            (*head, name, repr(None if value is math.nan else value))
            for task in tasks
            for *head, names, values in task
            for name, value in zip(names, values, strict=True)
            if head[3] != 192 or value not in (None, math.nan)
        ]
        parts = [points for points in map(built, tasks) if points]
        for points in parts:
            points.check()
        records = grouped.concat(list(map(as_records, parts)))
        stored = unpack_commit(pack_commit(Commit(records=records)), 1, by_store=False).records
        assert described(records) == described(stored) == expected and len(stored) == len(expected)
        stored.points.validate(full=True)
        assert stored.points.schema == SCHEMAS["point"]
        if expected:
            assert described(grouped.with_points(records, GroupedPoints.of(records.points))) == expected


def test_grouped_records_serve_wherever_plain_ones_do():
    records = as_records(built([(0, "x", 0, 192, "ab", [1, 2])]))
    plain = Records(*records.tables)
    assert records == plain == pickle.loads(pickle.dumps(records)) != Records.concat([])
    assert list(replace(records, points=records.points[1:])) == list(plain)[1:]
    assert list(records.concat([records, plain])) == list(plain) * 2


@pytest.mark.parametrize(
    "forge",
    [
        lambda values: values.set_column(0, "of", pa.array([0, 1], pa.int32())),
        lambda values: values.set_column(0, "of", pa.array([-1, 0], pa.int32())),
        lambda values: values.set_column(0, "of", pa.array([0, None], pa.int32())),
        lambda values: values.set_column(1, "type", pa.array([0, 5], pa.uint8())),
        lambda values: values.append_column("sequence", pa.array([1, 2])),
        lambda values: values.append_column("digits", pa.array([1, 2])),
        lambda values: values.drop_columns("text"),
    ],
)
def test_a_workers_points_that_could_not_be_expanded_are_refused(forge):
    points = built([(0, "x", 0, 192, "ab", [1, 2])])
    with pytest.raises(ValueError, match=r"out of range|other columns"):
        GroupedPoints(points.groups, forge(points.values)).check()


@pytest.mark.parametrize(("rows", "kinds"), [(0, 2), (1, 1), (200, 3), (200, 5), (200, 150)])
def test_series_are_told_apart_with_and_without_hashing(rows, kinds):
    chance = random.Random(rows + kinds)
    keys = [tuple(str(chance.randrange(kinds)) for _ in range(3)) for _ in range(rows)]
    columns = [pa.array([key[at] for key in keys], CODED) for at in range(3)]
    numbers, examples = (each.to_pylist() for each in distinct(columns))
    assert [keys[examples[number]] for number in numbers] == keys and len(examples) == len(set(keys))
    by_series = BySeries(pa.table([*columns, pa.arange(0, rows)], ["entity", "name", "tags", "row"]))
    found = [(BySeries.series(key), by_series.numbers("row")[start:stop].tolist()) for key, start, stop in by_series]
    assert found == [(key, [row for row in range(rows) if keys[row] == key]) for key in dict.fromkeys(keys)]
    assert [row for _, own in found for row in own] == by_series.numbers("row").tolist()

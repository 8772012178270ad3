"""Records whose points stay grouped, and get the columns of `Records.points` only when something looks at them."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import pyarrow as pa

from pointsmith.records.batch import Records, has_revisions
from pointsmith.records.grouped_points import GroupedPoints


class GroupedRecords(Records):
    """Given a table of points, as by `dataclasses.replace`, it makes plain `Records`."""

    grouped: GroupedPoints

    def __new__(cls, points: Any = None, *others: pa.Table, **named: pa.Table) -> Any:
        return Records(points, *others, **named) if isinstance(points, pa.Table) else super().__new__(cls)

    def __init__(self, points: GroupedPoints, *others: pa.Table) -> None:
        names = "grouped", "properties", "events", "rows", "messages"
        vars(self).update(zip(names, (points, *others), strict=True))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Records) and self.tables == other.tables

    @cached_property
    def points(self) -> pa.Table:
        return self.grouped.expanded()

    def counts(self) -> list[int]:
        return [len(self.grouped), *map(len, others_of(self))]


def points_of(records: Records) -> "pa.Table | GroupedPoints":
    """For a caller that needs only some columns, by name."""
    return records.grouped if isinstance(records, GroupedRecords) else records.points


def table_of(records: Records) -> pa.Table:
    """`records.points`, which it does not then keep."""
    return records.grouped.expanded() if isinstance(records, GroupedRecords) else records.points


def with_points(records: Records, points: "pa.Table | GroupedPoints") -> Records:
    return GroupedRecords(points, *others_of(records))


def revises(records: Records) -> bool:
    """Whether a point has `replaces` set."""
    return has_revisions(records.grouped.groups if isinstance(records, GroupedRecords) else records.points)


def others_of(records: Records) -> tuple[pa.Table, ...]:
    """The tables but that of the points."""
    return records.properties, records.events, records.rows, records.messages


def concat(parts: Sequence[Records]) -> Records:
    """As `Records.concat`, but points that are all grouped stay so."""
    grouped = [part.grouped for part in parts if isinstance(part, GroupedRecords)]
    if len(parts) == 1 or not grouped or any(part.counts()[0] for part in parts if type(part) is not GroupedRecords):
        return Records.concat(parts)
    others = map(pa.concat_tables, zip(*map(others_of, parts), strict=True))
    return GroupedRecords(GroupedPoints.concat(grouped), *others)


def message_columns(records: Records) -> list[pa.ChunkedArray]:
    """The `message` of each kind's table."""
    points = points_of(records)["message"]
    return [points, *(table["message"] for table in others_of(records))]

"""What one transform is given for one outcome, the public `Step`, and how its answer joins the other points."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from functools import cached_property, reduce
from itertools import repeat
from operator import itemgetter
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pointsmith.api.transform import TransformSettings
from pointsmith.base.times import LATEST
from pointsmith.base.times import clock as present
from pointsmith.engine.tasks import Task
from pointsmith.engine.ticks import end_of_run
from pointsmith.records.arrays import add_origin, as_numbers, from_buffer, from_numbers, packed_integers
from pointsmith.records.batch import Records
from pointsmith.records.columns import build_grouped, transposed
from pointsmith.records.grouped import GroupedRecords, with_points
from pointsmith.records.grouped_points import GroupedPoints
from pointsmith.records.kinds import GOOD
from pointsmith.records.output import SCALAR_TYPES, Output, scalar
from pointsmith.records.schemas import SCHEMAS, TEXT

_POINT = SCHEMAS["point"]
_AS_LIKE = {"*": "%", "?": "_"}
_FIRST_GROUP = 2**30
"""What transforms write comes after all that a message's processor did."""


class Timeline:
    """For each message of a task: when it arrived, and the job's clock then."""

    def __init__(self, task: Task, clock: int) -> None:
        self.task = task
        self.end = end_of_run(task.spans[-1].batch)
        arrivals = passed = from_buffer(b"".join(packed_integers(span.arrivals()) for span in task.spans), pa.int64())
        watermarks = [span.batch.watermark for span in task.spans]
        if watermarks.count(None) < len(watermarks):
            limits = pa.array(watermarks, pa.int64()).take(task.span_numbers)
            passed = pc.min_element_wise(arrivals, limits)
            # A producer's time stamp in 2099 must not put off its device's silence until then.
            arrivals = pc.if_else(limits.is_valid(), pc.min_element_wise(arrivals, present()), arrivals)
        clocks = pc.cumulative_max(passed, start=clock)
        self.clocks = as_numbers(clocks)
        self.columns = {"clock": clocks, "arrival": pc.max_element_wise(arrivals, clocks)}

    @cached_property
    def origins(self) -> tuple[pa.DictionaryArray, pa.Array]:
        return self.task.origin_columns()


class TransformStep:
    def __init__(
        self, settings: TransformSettings, given: pa.Table, timeline: Timeline, replaces_duplicates: bool
    ) -> None:
        self._timeline, self._given = timeline, given.combine_chunks()
        self.clock, self.end, self.replaces_duplicates = timeline.clocks[-1], timeline.end, replaces_duplicates
        self.skips: Counter[tuple[str, bool]] = Counter()
        self._by_rows: list[tuple[Any, ...]] = []
        self._by_clock: list[tuple[Any, ...]] = []
        """What it wrote, each after its cause: a row, or a due time."""
        self._messages = pc.subtract(self._given["message"], timeline.task.first)
        points = self._given.append_column("row", pa.arange(0, len(given)))
        for name, column in timeline.columns.items():
            points = points.append_column(name, column.take(self._messages))
        patterns = {"name": settings.names, "entity": settings.entities}
        matches = [_matches(points[name], globs) for name, globs in patterns.items() if "*" not in globs]
        self._taken = reduce(pc.and_, matches) if matches else None
        self.points = points.filter(self._taken) if matches else points

    def write(
        self,
        entity: str,
        name: str,
        tags: str,
        time: int,
        value: Any,
        *,
        row: int | None = None,
        due: int | None = None,
        replaces: bool | None = None,
    ) -> None:
        if row is None:
            self._by_clock.append((LATEST if due is None else due, entity, name, tags, time, value, replaces))
        else:
            self._by_rows.append((row, entity, name, tags, time, value, replaces))

    def skip(self, reason: str, count: int = 1, *, warn: bool = False) -> None:
        if count:
            self.skips[reason, warn] += count

    def with_rest(self, records: Records, kept: pa.Table) -> Records:
        """The records that it was given, with only those of its points that the transform passed on."""
        if kept is self.points:
            return records
        if not isinstance(kept, pa.Table):
            raise TypeError(f"`apply` must return a table of points, not {type(kept).__name__}")
        points = kept.select(_POINT.names).cast(_POINT)
        rows = kept["row"].chunks
        if self._taken is not None:
            rest = pc.invert(self._taken)
            points = pa.concat_tables([points, self._given.filter(rest)])
            rows += [pa.arange(0, len(rest)).filter(rest)]
        points = points.take(pc.sort_indices(pa.chunked_array(rows, pa.int64())))
        # The network command that a point was read from no longer says what is to be stored.
        points = points.set_column(_POINT.get_field_index("command"), "command", pa.nulls(len(points), TEXT))
        return with_points(records, points)

    def joined(self, records: Records) -> Records:
        """With what the transform wrote, each after the points of the message that caused it."""
        if not (self._by_rows or self._by_clock):
            return records
        points = records.grouped if isinstance(records, GroupedRecords) else GroupedPoints.of(records.points)
        if not (written := self._written(max(_FIRST_GROUP, (pc.max(points.groups["group"]).as_py() or 0) + 1))):
            return records
        both = GroupedPoints.concat([points, written])
        return with_points(records, GroupedPoints(both.groups, both.values.take(pc.sort_indices(both["message"]))))

    def _written(self, first_group: int) -> GroupedPoints | None:
        """Those of one message are in an order that is the same however the messages were cut into steps."""
        clocks, count = self._timeline.clocks, len(self._by_clock)
        self._by_clock.sort(key=itemgetter(0, 1, 2, 3))
        self._by_rows.sort(key=itemgetter(0))
        causes, entities, names, tags, times, values, replaces = transposed(self._by_clock + self._by_rows)
        messages = [min(bisect_left(clocks, due), len(clocks) - 1) for due in causes[:count]]
        messages += self._messages.take(from_numbers(causes[count:], pa.int64())).to_pylist()
        output = Output()
        for time in min(times), max(times):
            output.valid(time)
        output.groups += zip(range(len(times)), messages, entities, times, repeat(GOOD), tags, repeat(None))
        output.names += names
        output.values += values if SCALAR_TYPES.issuperset(map(type, values)) else map(scalar, values, names)
        written = build_grouped(output)[0]
        for _, reason, skipped in output.skips:
            self.skip(reason, skipped)
        if not written:
            return None
        groups = written.groups.drop_columns("group").append_column("replaces", pa.array(replaces, pa.bool_()))
        groups = groups.append_column("group", pa.arange(first_group, first_group + len(groups)).cast(pa.int32()))
        return GroupedPoints(add_origin(groups, *self._timeline.origins, self._timeline.task.first), written.values)


def _matches(column: pa.ChunkedArray, globs: Sequence[str]) -> pa.Array:
    """Only `*` and `?` are wildcards, since names such as `amps[0]` are common."""
    coded = column.combine_chunks()
    patterns = [re.sub(r"[*?%_\\]", lambda found: _AS_LIKE.get(found[0], "\\" + found[0]), glob) for glob in globs]
    return reduce(pc.or_, (pc.match_like(coded.dictionary, pattern) for pattern in patterns)).take(coded.indices)

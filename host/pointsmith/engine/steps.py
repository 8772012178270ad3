"""What one transform is given for one outcome, the public `Step`, and how its answer joins the other points."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from functools import cached_property, reduce
from itertools import accumulate, repeat
from operator import itemgetter
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pointsmith.api.transform import TransformSettings
from pointsmith.base.times import LATEST
from pointsmith.engine.tasks import Task
from pointsmith.engine.ticks import end_of_run
from pointsmith.records.arrays import add_origin, from_numbers
from pointsmith.records.columns import build_tables
from pointsmith.records.kinds import GOOD
from pointsmith.records.output import Output, scalar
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
        arrivals: list[int] = []
        passed: list[int] = []
        for span in task.spans:
            times, watermark = span.times[span.start : span.stop], span.batch.watermark
            arrivals += times
            passed += times if watermark is None else map(min, times, repeat(watermark))
        self.clocks = [*accumulate(passed, max, initial=clock)][1:]
        clocks = from_numbers(self.clocks, pa.int64())
        self.columns = {"clock": clocks, "arrival": pc.max_element_wise(from_numbers(arrivals, pa.int64()), clocks)}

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
        self._written: list[tuple[Any, ...]] = []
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
        self._written.append((row, due, entity, name, tags, time, value, replaces))

    def skip(self, reason: str, count: int = 1, *, warn: bool = False) -> None:
        if count:
            self.skips[reason, warn] += count

    def with_rest(self, kept: pa.Table) -> pa.Table:
        """The points that the transform passed on, among those that it did not take."""
        if kept is self.points:
            return self._given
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
        return points.set_column(_POINT.get_field_index("command"), "command", pa.nulls(len(points), TEXT))

    def joined(self, points: pa.Table) -> pa.Table:
        """With what the transform wrote, each after the points of the message that caused it."""
        if not self._written:
            return points
        both = pa.concat_tables([points, self._written_table(points)])
        return both.take(pc.sort_indices(both["message"]))

    def _written_table(self, others: pa.Table) -> pa.Table:
        written = sorted(self._in_place(), key=itemgetter(0))
        output = Output()
        for (output.message, *_), entity, name, tags, time, value, _ in written:
            output.open_group(entity, time, GOOD, tags)
            output.names.append(name)
            output.values.append(scalar(value, name))
        table = build_tables(output)[0]
        for _, reason, count in output.skips:
            self.skip(reason, count)
        first_group = max(_FIRST_GROUP, (pc.max(others["group"]).as_py() or 0) + 1)
        changed = {
            "replaces": pa.array([each[-1] for each in written], pa.bool_()).take(table["group"]),
            "group": pc.add(table["group"], pa.scalar(first_group, pa.int32())),
        }
        for name, column in changed.items():
            table = table.set_column(table.schema.get_field_index(name), name, column)
        return add_origin(table, *self._timeline.origins, self._timeline.task.first)

    def _in_place(self) -> list[tuple[Any, ...]]:
        """Each after a key for an order that is the same however the messages were cut into steps."""
        clocks = self._timeline.clocks
        rows = pa.array([each[0] for each in self._written], pa.int64())
        placed = []
        for message, (row, due, *point) in zip(self._messages.take(rows).to_pylist(), self._written, strict=True):
            if row is None:
                due = LATEST if due is None else due
                placed.append(((min(bisect_left(clocks, due), len(clocks) - 1), -1, due, *point[:3]), *point))
            else:
                placed.append(((message, row), *point))
        return placed


def _matches(column: pa.ChunkedArray, globs: Sequence[str]) -> pa.Array:
    """Only `*` and `?` are wildcards, since names such as `amps[0]` are common."""
    coded = column.combine_chunks()
    patterns = [re.sub(r"[*?%_\\]", lambda found: _AS_LIKE.get(found[0], "\\" + found[0]), glob) for glob in globs]
    return reduce(pc.or_, (pc.match_like(coded.dictionary, pattern) for pattern in patterns)).take(coded.indices)

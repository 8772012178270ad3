"""The quick path of a large step: all of its runs, summed up by column.

A run is the points of one series that follow each other in time, within one window.
"""

from collections.abc import Mapping
from itertools import repeat

import pyarrow as pa
import pyarrow.compute as pc

from pointsmith_plugins.transforms import summaries
from pointsmith_plugins.transforms.buckets import Buckets
from pointsmith_plugins.transforms.summaries import OPEN
from pointsmith_plugins.transforms.window_points import WindowPoints

_Columns = dict[str, pa.Array]


class SummedRuns:
    """The lists have an item for each run. Series are numbered as in `points.by_series`."""

    names: list[str]
    """Of its window, in the state."""
    starts: list[int]
    """Of its window."""
    are_new: list[bool]
    summaries: list[bytes]
    """Of its window, with the run added. This holds only if the series goes on from its latest point."""
    first_runs: list[int]
    """That of each series, and then the number of runs."""
    irregular: set[int]
    """The series that go back or fall silent, or whose window has a result, keeps its points or finds no room."""

    def __init__(
        self, points: WindowPoints, buckets: Buckets, silence: int, state: Mapping[str, bytes], room: int
    ) -> None:
        """`room` is how many more windows the state may have."""
        keys, owners = points.by_series.keys, _owners(points.by_series.bounds)
        start_of_each = buckets.starts(points.columns["time"])
        bounds = _run_bounds(owners, start_of_each)
        series, starts = owners.take(bounds[:-1]), start_of_each.take(bounds[:-1])
        self.names = pc.binary_join_element_wise(starts.cast(keys.type), keys.take(series), " ").to_pylist()
        self.starts = starts.to_pylist()
        self.first_runs = [0, *pc.run_end_encode(series).run_ends.to_pylist()]

        saved = summaries.unpack_columns(map(state.get, self.names, repeat(summaries.EMPTY)))
        is_new = pc.equal(saved["size"], 0)
        self.are_new = is_new.to_pylist()
        extended = _extended(saved, is_new, points.columns, bounds) | {"end": pc.add(starts, buckets.length)}
        self.summaries = summaries.pack_columns(extended)

        is_special = pc.or_(pc.not_equal(saved["status"], OPEN), pc.not_equal(saved["chunks"], 0))
        if sum(self.are_new) > room:
            is_special = pc.or_(is_special, is_new)
        self.irregular = {*series.filter(is_special).to_pylist(), *_broken_off(owners, points.columns, silence)}


def _owners(bounds: pa.Array) -> pa.Array:
    """For each point, the number of the range that it is in."""
    return pa.ListArray.from_arrays(bounds, pa.nulls(bounds[-1].as_py())).value_parent_indices()


def _run_bounds(owners: pa.Array, starts: pa.Array) -> pa.Array:
    """The first point of each run, and then the number of points."""
    differs = pc.or_(pc.not_equal(owners[1:], owners[:-1]), pc.not_equal(starts[1:], starts[:-1]))
    return pc.indices_nonzero(pa.concat_arrays([pa.array([True]), differs, pa.array([True])])).cast(pa.int32())


def _broken_off(owners: pa.Array, columns: _Columns, silence: int) -> list[int]:
    """The series that go back, or fall silent, between two of these points."""
    times, arrivals = columns["time"], columns["arrival"]
    goes_back = pc.or_(pc.less(times[1:], times[:-1]), pc.less(arrivals[1:], arrivals[:-1]))
    was_silent = pc.greater_equal(pc.subtract(columns["clock"][1:], arrivals[:-1]), silence)
    is_break = pc.and_(pc.equal(owners[1:], owners[:-1]), pc.or_(goes_back, was_silent))
    return list(owners[1:].filter(is_break).to_pylist())


def _extended(saved: _Columns, is_new: pa.Array, columns: _Columns, bounds: pa.Array) -> _Columns:
    """As `summaries.extended`, for each run."""
    times, values, firsts, lasts = columns["time"], columns["value"], bounds[:-1], pc.subtract(bounds[1:], 1)
    totals, lows, highs = _aggregates(bounds, values, saved["total"])
    return saved | {
        "arrival": columns["arrival"].take(lasts),
        "size": pc.add(saved["size"], pc.subtract(bounds[1:], firsts)),
        "total": totals,
        "low": pc.min_element_wise(saved["low"], lows),
        "high": pc.max_element_wise(saved["high"], highs),
        "first_time": pc.if_else(is_new, times.take(firsts), saved["first_time"]),
        "first": pc.if_else(is_new, values.take(firsts), saved["first"]),
        "last_time": times.take(lasts),
        "last": values.take(lasts),
    }


def _aggregates(bounds: pa.Array, values: pa.Array, totals: pa.Array) -> list[pa.Array]:
    """Each run's new total, and its least and greatest value.

    Arrow adds up a group in the order of its rows. So with the old total first, it rounds as `summaries.extended` does.
    """
    old = pa.table({"run": pa.arange(0, len(totals)), "addend": totals, "value": pa.nulls(len(totals), values.type)})
    new = pa.table({"run": _owners(bounds), "addend": values, "value": values})
    grouped = pa.concat_tables([old, new]).group_by("run", use_threads=False)
    found = grouped.aggregate([("addend", "sum"), ("value", "min_max")]).sort_by("run")
    return [found["addend_sum"].combine_chunks(), *found["value_min_max"].combine_chunks().flatten()]

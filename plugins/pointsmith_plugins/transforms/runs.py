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


class Runs:
    """Series are numbered as in `points.by_series`. The lists have an item for each run, unless they say otherwise."""

    def __init__(self, points: WindowPoints, buckets: Buckets, silence: int, state: Mapping[str, bytes]) -> None:
        by_series, columns = points.by_series, points.columns
        times, arrivals = columns["time"], columns["arrival"]
        owners, starts = _owners(by_series.bounds), buckets.starts(times)
        is_same_series = pc.equal(owners[1:], owners[:-1])
        cuts = pc.indices_nonzero(pc.or_(pc.invert(is_same_series), pc.not_equal(starts[1:], starts[:-1])))
        lasts = pa.concat_arrays([cuts.cast(pa.int32()), pa.array([len(times) - 1], pa.int32())])
        bounds = _bounds(lasts)
        firsts = bounds[:-1]
        series, starts = owners.take(firsts), starts.take(firsts)

        self.names: list[str] = pc.binary_join_element_wise(
            starts.cast(by_series.keys.type), by_series.keys.take(series), " "
        ).to_pylist()
        self.starts: list[int] = starts.to_pylist()
        self.bounds: list[int] = [0, *pc.run_end_encode(series).run_ends.to_pylist()]
        """Where the runs of each series start, and then their number."""

        saved = summaries.unpack_columns(map(state.get, self.names, repeat(summaries.EMPTY)))
        self.are_new: list[bool] = pc.equal(saved["size"], 0).to_pylist()
        totals, lows, highs = _aggregates(bounds, columns["value"], saved["total"])
        is_first = pc.less(times.take(firsts), saved["first_time"])
        extended = saved | {
            "end": pc.add(starts, buckets.length),
            "arrival": arrivals.take(lasts),
            "size": pc.add(saved["size"], pc.subtract(bounds[1:], firsts)),
            "total": totals,
            "low": pc.min_element_wise(saved["low"], lows),
            "high": pc.max_element_wise(saved["high"], highs),
            "first_time": pc.if_else(is_first, times.take(firsts), saved["first_time"]),
            "first": pc.if_else(is_first, columns["value"].take(firsts), saved["first"]),
            "last_time": times.take(lasts),
            "last": columns["value"].take(lasts),
        }
        self.summaries = summaries.pack_columns(extended)
        """Each window's, with its run added. They hold for a series that goes on from its latest point."""

        goes_back = pc.or_(pc.less(times[1:], times[:-1]), pc.less(arrivals[1:], arrivals[:-1]))
        was_silent = pc.greater_equal(pc.subtract(columns["clock"][1:], arrivals[:-1]), silence)
        is_break = pc.and_(is_same_series, pc.or_(goes_back, was_silent))
        is_special = pc.or_(pc.not_equal(saved["status"], OPEN), pc.not_equal(saved["chunks"], 0))
        self.irregular: set[int] = {*owners[1:].filter(is_break).to_pylist(), *series.filter(is_special).to_pylist()}
        """The series that go back or fall silent, or meet a window that has a result or keeps its points."""


def _bounds(lasts: pa.Array) -> pa.Array:
    return pa.concat_arrays([pa.array([0], pa.int32()), pc.add(lasts, pa.scalar(1, pa.int32()))])


def _owners(bounds: pa.Array) -> pa.Array:
    """For each point, the number of the range that it is in."""
    return pa.ListArray.from_arrays(bounds, pa.nulls(bounds[-1].as_py())).value_parent_indices()


def _aggregates(bounds: pa.Array, values: pa.Array, totals: pa.Array) -> list[pa.Array]:
    """Each run's new total, and its least and greatest value.

    Arrow adds up a group in the order of its rows. So with the old total first, it rounds as `summaries.extended` does.
    """
    old = pa.table({"run": pa.arange(0, len(totals)), "addend": totals, "value": pa.nulls(len(totals), values.type)})
    new = pa.table({"run": _owners(bounds), "addend": values, "value": values})
    grouped = pa.concat_tables([old, new]).group_by("run", use_threads=False)
    found = grouped.aggregate([("addend", "sum"), ("value", "min_max")]).sort_by("run")
    return [found["addend_sum"].combine_chunks(), *found["value_min_max"].combine_chunks().flatten()]

"""A step's points as a window reads them."""

from bisect import bisect_right
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pointsmith import Step
from pointsmith.kit import BySeries, read_iso, to_micros
from pointsmith_plugins.transforms.common import ON_TIME, good_numbers, track_of

FIRST_TIME, LAST_TIME = (to_micros(read_iso(f"{year}-01-01T00:00:00Z")) for year in ("0012", "9988"))
"""The longest window around a time between these lies in the calendar."""


class WindowPoints:
    """The numbers, sorted by series."""

    def __init__(self, step: Step) -> None:
        numbers = good_numbers(step.points)
        self.by_series = by_series = BySeries(numbers)
        self.times, self.values, self.rows, self.clocks, self.arrivals = map(
            by_series.numbers, ("time", "value", "row", "clock", "arrival")
        )
        arrivals = step.points["arrival"]
        self._arrive_in_order = not pc.any(pc.less(arrivals[1:], arrivals[:-1])).as_py()
        times = pa.Array.from_buffers(pa.int64(), len(self.times), [None, pa.py_buffer(self.times)])
        self._turns = [*pc.add(pc.indices_nonzero(pc.less(times[1:], times[:-1])), 1).to_pylist(), len(times)]
        is_revisable = numbers["replaces"].null_count < len(numbers)
        self.revisable = by_series.column("replaces").is_valid().to_pylist() if is_revisable else None
        """Whether each is the result of an earlier window, if any is."""
        self.are_ordinary = bool(len(numbers)) and not is_revisable and _are_on_time(numbers)
        """Whether none is such a result, ahead of its arrival, or at the ends of the calendar."""

    @cached_property
    def messages(self) -> "memoryview[Any]":
        return self.by_series.numbers("message")

    def next_turn(self, at: int) -> int:
        """The first index after that one at which time goes back, or else the end."""
        return self._turns[bisect_right(self._turns, at)]

    def latest_arrival(self, at: int, stop: int) -> int:
        arrival: int = self.arrivals[stop - 1] if self._arrive_in_order else max(self.arrivals[at:stop])
        return arrival


def _are_on_time(numbers: pa.Table) -> bool:
    times = numbers["time"].cast(pa.int64())
    earliest, latest = pc.min_max(times).as_py().values()
    lead = pc.max(pc.subtract(times, numbers["arrival"])).as_py()
    return bool(earliest >= FIRST_TIME and latest < LAST_TIME and track_of(lead) == ON_TIME)

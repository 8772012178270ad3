"""A step's points as a window reads them."""

from bisect import bisect_right
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pointsmith import Step
from pointsmith.kit import BySeries, read_iso, to_micros
from pointsmith_plugins.transforms.common import ON_TIME, as_array, good_numbers, track_of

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
        is_revisable = numbers["replaces"].null_count < len(numbers)
        self.revisable = by_series.column("replaces").is_valid().to_pylist() if is_revisable else None
        """Whether each is the result of an earlier window, if any is."""

    def __len__(self) -> int:
        return len(self.times)

    @cached_property
    def columns(self) -> dict[str, pa.Array]:
        """The same numbers as Arrow's arrays."""
        integers = {"time": self.times, "clock": self.clocks, "arrival": self.arrivals}
        columns = {name: as_array(numbers, pa.int64()) for name, numbers in integers.items()}
        return columns | {"value": as_array(self.values, pa.float64())}

    @cached_property
    def messages(self) -> "memoryview[Any]":
        return self.by_series.numbers("message")

    def are_ordinary(self) -> bool:
        """Whether none is the result of a window, ahead of its arrival, or at the ends of the calendar."""
        times = self.columns["time"]
        earliest, latest = pc.min_max(times).as_py().values()
        lead = pc.max(pc.subtract(times, self.columns["arrival"])).as_py()
        return not self.revisable and earliest >= FIRST_TIME and latest < LAST_TIME and track_of(lead) == ON_TIME

    def next_turn(self, at: int) -> int:
        """The first index after that one at which time goes back, or else the end."""
        return self._turns[bisect_right(self._turns, at)]

    @cached_property
    def _turns(self) -> list[int]:
        times = self.columns["time"]
        return [*pc.add(pc.indices_nonzero(pc.less(times[1:], times[:-1])), 1).to_pylist(), len(times)]

"""What is saved of one window, and the results that follow from it."""

import math
from collections.abc import Iterable, Sequence
from functools import reduce
from operator import add, itemgetter
from typing import Any, Literal, NamedTuple

Function = Literal["count", "sum", "mean", "min", "max", "first", "last", "time_weighted_mean"]

OPEN, REOPENED, CLOSED, FINAL = range(4)
"""A reopened window has a result already. A final one is kept only for its `last`, and to mark what is too late."""


class Summary(NamedTuple):
    status: int
    end: int
    arrival: int
    """When its latest point came."""
    chunks: int
    """How many entries of the state hold its points. Most windows need none."""
    size: int = 0
    total: float = 0.0
    low: float = math.inf
    high: float = -math.inf
    first_time: float = math.inf
    first: float = 0.0
    last_time: float = -math.inf
    last: float = 0.0


EMPTY = tuple(Summary._field_defaults.values())
"""The fields from `size` on, of a window with no points."""


def extended(
    saved: Sequence[float], times: Sequence[int], values: Iterable[float], status: int, arrival: int, chunks: int
) -> tuple[float, ...]:
    """A summary's fields, with more points, which are in the order of their times. This is on every series' path."""
    _, end, _, _, size, total, low, high, first_time, first, last_time, last = saved
    numbers = [*values]
    if times[0] < first_time:
        first_time, first = times[0], numbers[0]
    if times[-1] >= last_time:
        last_time, last = times[-1], numbers[-1]
    # Not `sum`, which rounds in its own way, so that the total would depend on where the batches were cut.
    size, total = size + len(numbers), reduce(add, numbers, total)
    if (lowest := min(numbers)) < low:
        low = lowest
    if (highest := max(numbers)) > high:
        high = highest
    return status, end, arrival, chunks, size, total, low, high, first_time, first, last_time, last


def results(summary: Sequence[Any]) -> dict[Function, float]:
    _, _, _, _, size, total, low, high, _, first, _, last = summary
    return {"count": size, "sum": total, "mean": total / size, "min": low, "max": high, "first": first, "last": last}


def results_of_points(
    points: list[tuple[int, float]], start: int, end: int, before: float | None
) -> dict[Function, float]:
    """For the time-weighted mean, a value holds until the next. `before` is the one that held at the start."""
    times, values = zip(*sorted(points, key=itemgetter(0)), strict=True)
    found = results(extended(Summary(OPEN, end, 0, 0), times, values, OPEN, 0, 0))
    if before is not None:
        times, values = (start, *times), (before, *values)
    spans = zip(values, times, (*times[1:], end), strict=True)
    found["time_weighted_mean"] = sum(value * (until - since) for value, since, until in spans) / (end - times[0])
    return found

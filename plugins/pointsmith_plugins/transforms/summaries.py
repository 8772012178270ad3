"""What is saved of one window, and the results that follow from it."""

import math
import struct
from array import array
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from operator import add, itemgetter
from typing import Literal, NamedTuple

import pyarrow as pa

from pointsmith_plugins.transforms.common import NEVER, as_array

Function = Literal["count", "sum", "mean", "min", "max", "first", "last", "time_weighted_mean"]

OPEN, REOPENED, CLOSED, FINAL = range(4)
"""A reopened window has a result already. A final one is kept only for its `last`, and to mark what is too late."""


class Summary(NamedTuple):
    """By default, that of a window with no points."""

    status: int = OPEN
    end: int = 0
    arrival: int = NEVER
    """When its latest point came."""
    chunks: int = 0
    """How many entries of the state hold its points. Most windows need none."""
    size: int = 0
    total: float = 0.0
    low: float = math.inf
    high: float = -math.inf
    first_time: int = -NEVER
    first: float = 0.0
    last_time: int = NEVER
    last: float = 0.0


_CODES = {name: "d" if kind is float else "q" for name, kind in Summary.__annotations__.items()}
LAYOUT = struct.Struct("<" + "".join(_CODES.values()))


def pack(summary: Sequence[float]) -> bytes:
    """As the state holds it. A list of numbers would take three times the memory, and far longer to save."""
    return LAYOUT.pack(*summary)


def unpack(packed: bytes) -> Summary:
    return tuple.__new__(Summary, LAYOUT.unpack(packed))


EMPTY = pack(Summary())


def pack_columns(columns: Mapping[str, pa.Array]) -> list[bytes]:
    """`pack` for many. There is a column for each field, of its type and with no nulls."""
    count = len(columns["status"])
    words = array("q", bytes(LAYOUT.size * count))
    for place, name in enumerate(_CODES):
        column = columns[name]
        words[place :: len(_CODES)] = array("q", column.buffers()[1].slice(8 * column.offset, 8 * count).to_pybytes())
    packed, size = words.tobytes(), LAYOUT.size
    return [packed[start : start + size] for start in range(0, len(packed), size)]


def unpack_columns(packed: Iterable[bytes]) -> dict[str, pa.Array]:
    words = array("q", b"".join(packed))
    return {
        name: as_array(words[place :: len(_CODES)], pa.float64() if code == "d" else pa.int64())
        for place, (name, code) in enumerate(_CODES.items())
    }


def extended(
    saved: Summary, times: Sequence[int], values: Iterable[float], status: int, arrival: int, chunks: int
) -> Summary:
    """With more points, which are in the order of their times."""
    _, end, _, _, size, total, low, high, first_time, first, last_time, last = saved
    numbers = [*values]
    if times[0] < first_time:
        first_time, first = times[0], numbers[0]
    if times[-1] >= last_time:
        last_time, last = times[-1], numbers[-1]
    # Not `sum`, which rounds in its own way, so that the total would depend on where the batches were cut.
    size, total = size + len(numbers), reduce(add, numbers, total)
    low, high = min(low, *numbers), max(high, *numbers)
    return Summary(status, end, arrival, chunks, size, total, low, high, first_time, first, last_time, last)


def results(summary: Summary) -> dict[Function, float]:
    _, _, _, _, size, total, low, high, _, first, _, last = summary
    return {"count": size, "sum": total, "mean": total / size, "min": low, "max": high, "first": first, "last": last}


def results_of_points(
    points: list[tuple[int, float]], start: int, end: int, before: float | None
) -> dict[Function, float]:
    """For the time-weighted mean, a value holds until the next. `before` is the one that held at the start."""
    times, values = zip(*sorted(points, key=itemgetter(0)), strict=True)
    found = results(extended(Summary(), times, values, OPEN, 0, 0))
    if before is not None:
        times, values = (start, *times), (before, *values)
    spans = zip(values, times, (*times[1:], end), strict=True)
    found["time_weighted_mean"] = sum(value * (until - since) for value, since, until in spans) / (end - times[0])
    return found

"""Reads series from the store, thinned to what a chart can show."""

from contextlib import suppress
from dataclasses import dataclass
from itertools import chain

from pointsmith.api.setting_types import parse_duration
from pointsmith.base.errors import JobError, PointsmithError, did_you_mean, shorten
from pointsmith.base.times import clock, read_iso, to_micros
from pointsmith.library.browsing.lines import read_lines
from pointsmith.library.browsing.points import Selection, latest_points
from pointsmith.library.browsing.reader import StoreReader
from pointsmith.library.errors import own_errors
from pointsmith.library.stores import StorePath, find_store
from pointsmith.store.database import Store


@dataclass(frozen=True)
class Series:
    """One entity's and set of tags' line on a chart."""

    label: str
    count: int
    points: list[tuple[int, float]]
    """Microseconds and values, in order of time."""


def parse_moment(text: str) -> int:
    """An ISO 8601 time, or an age such as 2h, in microseconds since 1970."""
    with suppress(ValueError):
        return to_micros(read_iso(text))
    with suppress(ValueError):
        if text[-1:].isalpha():
            return clock() - round(parse_duration(text) * 1e6)  # type: ignore[operator]
    raise JobError(f"{text!r} is neither an ISO 8601 time, such as 2024-05-01, nor an age, such as 2h.")


@own_errors
def read_series(selection: Selection, *, most: int, steps: int, store: StorePath = None) -> tuple[list[Series], int]:
    """The first `most` series, each thinned to `steps` steps of time, and how many series there are."""
    opened = find_store(store)
    with opened.reading() as connection:
        reader = StoreReader(connection)
        found, total = latest_points(reader, selection, most=most, numbers_only=True)
        lines = read_lines(reader, selection, found, steps=steps)
    if not found:
        raise PointsmithError(_why_none(opened, selection.name or ""))
    several_jobs = len({each.job for each in found}) > 1
    series = []
    for each, line in zip(found, lines, strict=True):
        doubtful = [(time, value) for time, value, _ in line.doubtful if value is not None]
        points = sorted([*chain.from_iterable(line.stretches), *doubtful])
        series.append(Series(each.label + f" ({each.job})" * several_jobs, each.count, points))
    return series, total


def _why_none(store: Store, name: str) -> str:
    sql = "SELECT count(*), count(value), list(DISTINCT entity), min(time), max(time) FROM points WHERE name = ?"
    [(count, numbers, entities, first, last)] = store.query(sql, [name])[1]
    if not count:
        names = [each for (each,) in store.query("SELECT DISTINCT name FROM points ORDER BY name LIMIT 20000")[1]]
        known = f" It has: {shorten(', '.join(names), 300)}." if names else " It has no points at all."
        return f"The store has no point named {name!r}.{did_you_mean(name, names) or known}"
    if not numbers:
        return f"The values of {name!r} are text, which cannot be drawn. See app.NumericStrings, if they are numbers."
    return (
        f"No point of {name!r} matches those options. It has points from {first:%Y-%m-%dT%H:%M:%SZ} to "
        f"{last:%Y-%m-%dT%H:%M:%SZ}, of: {shorten(', '.join(sorted(entities)), 200)}."
    )

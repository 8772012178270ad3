"""Reads series from the store, thinned to what a chart can show."""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from jsonpointer import JsonPointer

from pointsmith.api.setting_types import parse_duration
from pointsmith.base.errors import JobError, PointsmithError, did_you_mean, shorten
from pointsmith.base.times import clock, read_iso, to_micros
from pointsmith.library.errors import own_errors
from pointsmith.library.stores import StorePath, find_store
from pointsmith.store.database import Store

# Each step of time keeps its first, last, lowest and highest point, so no spike is lost. Short series stay whole.
_THINNED = """
WITH chosen AS (
    SELECT job, entity, coalesce(tags::VARCHAR, '{{}}') AS tags, epoch_us(time) AS t, value
    FROM points WHERE {} AND value IS NOT NULL
), span AS (
    SELECT job, entity, tags, min(t) AS start,
        CASE WHEN count(*) > 4 * $steps THEN (max(t) - min(t)) // $steps ELSE 0 END + 1 AS step
    FROM chosen GROUP BY job, entity, tags
), steps AS (
    SELECT job, entity, tags, count(*) AS n, [
        min((t, value)), max((t, value)), arg_min((t, value), value), arg_max((t, value), value)
    ] AS corners
    FROM chosen JOIN span USING (job, entity, tags) GROUP BY job, entity, tags, (t - start) // step
)
SELECT job, entity, tags, sum(n)::BIGINT, flatten(list(corners)), count(*) OVER ()
FROM steps GROUP BY job, entity, tags ORDER BY entity, tags, job LIMIT $most
"""


@dataclass(frozen=True)
class Selection:
    """Which points to read. Times are microseconds since 1970."""

    name: str
    entities: list[str] = field(default_factory=list)
    job: str | None = None
    tags: dict[str, str] = field(default_factory=dict)
    since: int | None = None
    until: int | None = None

    def where(self) -> tuple[str, dict[str, Any]]:
        """A condition on `points`, and its parameters."""
        parts: dict[str, dict[str, Any]] = {
            "name = $name": {"name": self.name},
            "list_contains($entities, entity)": {"entities": self.entities or None},
            "job = $job": {"job": self.job},
            "epoch_us(time) >= $since": {"since": self.since},
            "epoch_us(time) <= $until": {"until": self.until},
        }
        for number, (name, value) in enumerate(self.tags.items()):
            pointer = JsonPointer.from_parts([name]).path
            parts[f"json_extract_string(tags, $tag{number}) = $is{number}"] = {
                f"tag{number}": pointer,
                f"is{number}": value,
            }
        given = {text: values for text, values in parts.items() if None not in values.values()}
        return " AND ".join(given), {name: value for values in given.values() for name, value in values.items()}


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
    where, parameters = selection.where()
    opened = find_store(store)
    with opened.reading() as connection:
        rows = connection.execute(_THINNED.format(where), parameters | {"steps": steps, "most": most}).fetchall()
    if not rows:
        raise PointsmithError(_why_none(opened, selection.name))
    several_jobs = len({job for job, *_ in rows}) > 1
    series = []
    for job, entity, tags, count, corners, _ in rows:
        words = [entity, *(f"{name}={value}" for name, value in json.loads(tags).items()), *[f"({job})"] * several_jobs]
        series.append(Series(" ".join(words), count, sorted(set(map(tuple, corners)))))
    return series, rows[0][-1]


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

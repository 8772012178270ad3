"""Which series the store has, and the latest point of each."""

import json
from dataclasses import dataclass, field
from typing import Any

from jsonpointer import JsonPointer

from pointsmith.base.exact_json import as_text
from pointsmith.library.browsing.reader import StoreReader

TAGS = "coalesce(tags::VARCHAR, '{}')"
_MOST_CHOICES = 5000
# The latest point's other fields are fetched only for the series of one page.
_LATEST = """
WITH chosen AS NOT MATERIALIZED (SELECT * REPLACE ({tags} AS tags) FROM points WHERE {where}),
page AS MATERIALIZED (
    SELECT job, entity, name, tags, count(*) AS n, min(time) AS first, max(time) AS time, count(*) OVER () AS total
    FROM chosen GROUP BY job, entity, name, tags ORDER BY entity, tags, name, job LIMIT $most OFFSET $skip
)
SELECT job, entity, name, tags, n, epoch_us(first), epoch_us(time), total,
    arg_max((type::VARCHAR, value, coalesce(text, digits), quality), coalesce(sequence, 0))
FROM chosen JOIN page USING (job, entity, name, tags, time) GROUP BY ALL ORDER BY entity, tags, name, job
"""


@dataclass(frozen=True)
class Selection:
    """Which points to read. Times are microseconds since 1970."""

    name: str | None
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
            "time >= make_timestamptz($since::BIGINT)": {"since": self.since},
            "time <= make_timestamptz($until::BIGINT)": {"until": self.until},
        }
        for number, (name, value) in enumerate(self.tags.items()):
            pointer = JsonPointer.from_parts([name]).path
            parts[f"json_extract_string(tags, $tag{number}) = $is{number}"] = {
                f"tag{number}": pointer,
                f"is{number}": value,
            }
        given = {text: values for text, values in parts.items() if None not in values.values()}
        parameters = {name: value for values in given.values() for name, value in values.items()}
        return " AND ".join(given) or "true", parameters


@dataclass(frozen=True)
class PointIndex:
    """What a job's points can be chosen by. Each list has at most 5,000."""

    names: list[str]
    numeric_names: list[str]
    """Those that a chart can show, measurements before counts and flags."""
    entities: list[str]
    tags: list[tuple[str, str]]


@dataclass(frozen=True)
class Latest:
    """One series, and its latest point. Times are microseconds since 1970."""

    job: str
    entity: str
    name: str
    tags: str
    """As JSON."""
    count: int
    first: int
    time: int
    value: float | int | bool | str | None
    quality: int

    @property
    def tag_values(self) -> dict[str, str]:
        """Its tags, as a `Selection` takes them."""
        tags = json.loads(self.tags)
        return {name: value if isinstance(value, str) else as_text(value, "a tag") for name, value in tags.items()}

    @property
    def label(self) -> str:
        """Its entity and tags."""
        return " ".join([self.entity, *(f"{name}={value}" for name, value in self.tag_values.items())])


def point_index(reader: StoreReader, job: str) -> PointIndex:
    """It reads no readings, so it is quick on a store of any size."""
    source = "_pointsmith.series" if reader.has_own("series") else "points"  # Format 1 has only the one table.
    names = reader.rows(
        f"SELECT name, min(list_position(['float', 'integer', 'boolean'], type::VARCHAR)) FROM {source} "
        f"WHERE job = $job GROUP BY name ORDER BY name LIMIT {_MOST_CHOICES}",
        {"job": job},
    )
    numeric = [name for name, rank in sorted(names, key=lambda row: row[1] or 0) if rank]
    return PointIndex([name for name, _ in names], numeric, *entities_and_tags(reader, source, job, TAGS))


def entities_and_tags(reader: StoreReader, source: str, job: str, tags: str) -> tuple[list[str], list[tuple[str, str]]]:
    rest = f"ORDER BY ALL LIMIT {_MOST_CHOICES}"
    entities = reader.rows(f"SELECT DISTINCT entity FROM {source} WHERE job = $job {rest}", {"job": job})
    pairs = reader.rows(
        "SELECT DISTINCT unnest(map_entries(tags::JSON::MAP(VARCHAR, VARCHAR)), recursive := true) "
        f"FROM (SELECT DISTINCT {tags} AS tags FROM {source} WHERE job = $job LIMIT 100000) {rest}",
        {"job": job},
    )
    return [entity for (entity,) in entities], [(name, value) for name, value in pairs if value is not None]


def latest_points(
    reader: StoreReader, selection: Selection, *, most: int, skip: int = 0, numbers_only: bool = False
) -> tuple[list[Latest], int]:
    """A page of the series, in order of entity, tags and name, and how many there are: 0 past the last page."""
    where, parameters = selection.where()
    sql = _LATEST.format(tags=TAGS, where=where + " AND value IS NOT NULL" * numbers_only)
    rows = reader.rows(sql, parameters | {"most": most, "skip": skip})
    found = [
        Latest(job, entity, name, tags, count, first, last, point_value(kind, number, text), quality)
        for job, entity, name, tags, count, first, last, _, (kind, number, text, quality) in rows
    ]
    return found, rows[0][7] if rows else 0


def point_value(kind: str, number: float | None, text: str | None) -> float | int | bool | str | None:
    """What a point's `type`, `value`, and `digits` or else `text` stand for."""
    if number is None:
        return text
    return int(text or number) if kind == "integer" else bool(number) if kind == "boolean" else number

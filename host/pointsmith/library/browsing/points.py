"""Which series the store has, and the latest point of each."""

import json
from dataclasses import dataclass, field, replace
from typing import Any

from jsonpointer import JsonPointer

from pointsmith.base.exact_json import as_text
from pointsmith.library.browsing.reader import StoreReader

TAGS = "coalesce(tags::VARCHAR, '{}')"
_MOST_CHOICES = 5000
_TABLES = "_pointsmith.series", "_pointsmith.readings"
_FORMAT_1_ID = "hash(job, entity, name, tags, type)"
_FORMAT_1_TABLES = (
    f"(SELECT DISTINCT {_FORMAT_1_ID} AS id, job, entity, name, tags, type FROM points)",
    f"(SELECT {_FORMAT_1_ID} AS series, time, value, coalesce(text, digits) AS text, quality, sequence FROM points)",
)
# The latest point's other fields are fetched only for the series of one page.
_LATEST = """
{chosen}, extents AS (
    SELECT series, count(*) AS n, min(time) AS first, max(time) AS last FROM its_readings
    WHERE series IN (SELECT series FROM its_series) AND {having} GROUP BY series
), page AS MATERIALIZED (
    SELECT job, entity, name, tags, sum(n) AS n, min(first) AS first, max(last) AS time, count(*) OVER () AS total
    FROM its_series JOIN extents USING (series) GROUP BY job, entity, name, tags
    ORDER BY entity, tags, name, job LIMIT $most OFFSET $skip
), wanted AS MATERIALIZED (FROM page JOIN its_series USING (job, entity, name, tags))
SELECT job, entity, name, tags, n, epoch_us(first), epoch_us(time), total,
    arg_max((type, value, text, quality), coalesce(sequence, 0))
FROM its_readings JOIN wanted USING (series, time) WHERE {having} GROUP BY ALL ORDER BY entity, tags, name, job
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
    source, _ = _tables(reader)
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
    chosen, parameters = chosen_points(reader, selection)
    sql = _LATEST.format(chosen=chosen, having="value IS NOT NULL" if numbers_only else "true")
    rows = reader.rows(sql, parameters | {"most": most, "skip": skip})
    found = [
        Latest(job, entity, name, tags, count, first, last, point_value(kind, number, text), quality)
        for job, entity, name, tags, count, first, last, _, (kind, number, text, quality) in rows
    ]
    return found, rows[0][7] if rows else 0


def chosen_points(reader: StoreReader, selection: Selection) -> tuple[str, dict[str, Any]]:
    """A WITH clause that has `its_series` and `its_readings`, to be joined by `series`, and its parameters.

    The view `points` would give every reading its series' texts first, which doubles the time of a large chart.
    """
    series, readings = _tables(reader)
    which, names = replace(selection, since=None, until=None).where()
    when, times = Selection(None, since=selection.since, until=selection.until).where()
    sql = f"""WITH its_series AS MATERIALIZED (
        SELECT id AS series, job, entity, name, {TAGS} AS tags, type::VARCHAR AS type FROM {series} WHERE {which}
    ), its_readings AS NOT MATERIALIZED (FROM {readings} WHERE {when})"""
    return sql, names | times


def _tables(reader: StoreReader) -> tuple[str, str]:
    return _TABLES if reader.has_own("series") else _FORMAT_1_TABLES


def point_value(kind: str, number: float | None, text: str | None) -> float | int | bool | str | None:
    """What a point's `type`, `value`, and `digits` or else `text` stand for."""
    if number is None:
        return text
    return int(text or number) if kind == "integer" else bool(number) if kind == "boolean" else number

"""A job's records as tables, the newest first."""

import io
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

from pointsmith.library.browsing.points import TAGS, Selection, entities_and_tags
from pointsmith.library.browsing.reader import StoreReader
from pointsmith.records.formats import QueryFormat, print_rows
from pointsmith.store.database import python_rows
from pointsmith.store.rows.table import JOB, SCHEMA
from pointsmith.tables.names import quoted

if TYPE_CHECKING:
    import pyarrow as pa

Kind = Literal["points", "text", "events", "properties"]

_SOURCES: dict[Kind, str] = {
    "points": "time, entity, name, value, digits, text, quality, tags, type::VARCHAR AS type FROM points WHERE",
    "text": "time, entity, name, text, quality, tags FROM points WHERE type = 'text' AND",
    "events": "time, entity, text, tags FROM events WHERE",
    "properties": 'time, entity, type, key, "values" FROM (SELECT *, key AS tags FROM properties) WHERE',
}


def read_records(reader: StoreReader, kind: Kind, selection: Selection, *, most: int, skip: int = 0) -> "pa.Table":
    """`text` is the points whose value is text. Only points have a name, and a property's key counts as its tags."""
    where, parameters = (selection if kind in ("points", "text") else replace(selection, name=None)).where()
    sql = f"SELECT {_SOURCES[kind]} {where} ORDER BY time DESC, 2, 3, tags, 4 LIMIT $most OFFSET $skip"
    return reader.table(sql, parameters | {"most": most, "skip": skip})


def record_choices(
    reader: StoreReader, kind: Literal["events", "properties"], job: str
) -> tuple[list[str], list[tuple[str, str]]]:
    """The entities and the tags of a job's events or properties."""
    return entities_and_tags(reader, quoted(kind), job, TAGS if kind == "events" else "coalesce(key::VARCHAR, '{}')")


def row_tables(reader: StoreReader, job: str) -> list[str]:
    """The tables that a job has written rows to."""
    if not reader.has_own("row_writers"):
        return []
    sql = """
        SELECT DISTINCT name FROM _pointsmith.row_writers WHERE job = $job
        AND name IN (SELECT lower(table_name) FROM information_schema.tables WHERE table_schema = 'main') ORDER BY name
    """
    return [name for (name,) in reader.rows(sql, {"job": job})]


def read_rows(reader: StoreReader, job: str, table: str, *, search: str = "", most: int, skip: int = 0) -> "pa.Table":
    """A job's rows in one of its `row_tables` in which some value contains `search`, the last written first.

    A table that the user made does not say whose its rows are, so all of them are given.
    """
    source, conditions = f"main.{quoted(table)}", ["true"]
    parameters: dict[str, Any] = {"most": most, "skip": skip}
    if (no_rows := reader.table(f"FROM {source} LIMIT 0")).column_names == ["_empty"]:
        return no_rows
    columns = [quoted(name) for name in sorted(no_rows.column_names, key=lambda name: name.startswith("_"))]
    if reader.has_own(f"rows:{table}"):
        source, parameters["job"] = f"{SCHEMA}.{quoted(f'rows:{table}')}", job
        conditions.append(f"{JOB} = $job")
    if search:
        texts, parameters["search"] = ", ".join(f"{column}::VARCHAR" for column in columns), search
        conditions.append(f"contains(lower(concat_ws(chr(10), {texts})), lower($search))")
    sql = f"SELECT {', '.join(columns)} FROM {source} WHERE {' AND '.join(conditions)}"
    return reader.table(f"{sql} ORDER BY rowid DESC LIMIT $most OFFSET $skip", parameters)


def as_csv(table: "pa.Table") -> str:
    """As `query --format csv` prints it. Text that a spreadsheet would run as a formula is escaped."""
    out = io.StringIO()
    print_rows(QueryFormat.csv, out, table.column_names, python_rows(table))
    return out.getvalue()

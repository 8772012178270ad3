"""The tables `points`, `properties` and `events`."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pointsmith.records.batch import OWN_COLUMNS, Records, point_value

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# Each table's kind of record, and what makes two of its records duplicates.
_TABLES = {
    "points": ("point", ("entity", "name", "tags", "time")),
    "properties": ("property", ("entity", "type", "key", "time")),
    "events": ("event", ("entity", "text", "tags", "time")),
}


def insert(connection: "DuckDBPyConnection", job: str, records: Records, *, replace: bool) -> None:
    for table, (kind, identity) in _TABLES.items():
        added = getattr(records, table)
        if not len(added):
            continue
        connection.register("added", added.select([*OWN_COLUMNS[kind], "stream", "sequence"]))
        rows = "added"
        if replace:
            same = " AND ".join(f"old.{name} = added.{name}" for name in identity)
            connection.execute(f"DELETE FROM {table} old USING added WHERE old.job = ? AND {same}", [job])
            rows = f"""(
                SELECT * EXCLUDE (place) FROM (SELECT *, row_number() OVER () AS place FROM added)
                QUALIFY place = max(place) OVER (PARTITION BY {", ".join(identity)}) ORDER BY place
            )"""
        connection.execute(f"INSERT INTO {table} BY NAME SELECT ? AS job, * FROM {rows}", [job])


def delete(connection: "DuckDBPyConnection", job: str, streams: Sequence[str]) -> None:
    for table in _TABLES:
        sql = f"DELETE FROM {table} WHERE job = ? AND stream IN (SELECT unnest(?::VARCHAR[]))"
        connection.execute(sql, [job, streams])


def delete_all(connection: "DuckDBPyConnection", job: str) -> None:
    for table in _TABLES:
        connection.execute(f"DELETE FROM {table} WHERE job = ?", [job])


def last_points(connection: "DuckDBPyConnection", job: str) -> dict[str, str]:
    """The last stored point of each series, as `app.ReadPoint` remembers them."""
    found = connection.execute(
        "SELECT entity, name, tags, type, value, text, digits, epoch_us(time), quality FROM points "
        "WHERE rowid IN (SELECT max(rowid) FROM points WHERE job = ? GROUP BY entity, name, tags)",
        [job],
    )
    return {json.dumps(row[:3]): json.dumps([point_value(*row[3:7]), *row[7:]]) for row in found.fetchall()}

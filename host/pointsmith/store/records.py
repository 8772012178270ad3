"""The tables `points`, `properties` and `events`."""

import json
from collections.abc import Sequence
from hashlib import blake2b
from typing import TYPE_CHECKING

import pyarrow as pa

from pointsmith.records.batch import OWN_COLUMNS, Records, point_value

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# Each table's kind of record, and what makes two of its records duplicates.
_TABLES = {
    "points": ("point", ("entity", "name", "tags", "time")),
    "properties": ("property", ("entity", "type", "key", "time")),
    "events": ("event", ("entity", "text", "tags", "time")),
}


def insert(
    connection: "DuckDBPyConnection",
    job: str,
    records: Records,
    *,
    replace: bool,
    redone: Sequence[str] = (),
    staged: str = "",
) -> None:
    """A record of the streams that are being `redone` never overwrites one of another stream.

    `staged` is the prefix that was given to `stage`, to write to those tables.
    """
    for table, (kind, identity) in _TABLES.items():
        added = getattr(records, table)
        if not len(added):
            continue
        table = _twin(staged, table) if staged else table
        added = added.select([*OWN_COLUMNS[kind], "sequence"]).append_column("stream", _stream_ids(added["stream"]))
        # DuckDB checks and converts text row by row, but a parameter only once.
        constants = {"job": job}
        if kind == "point" and not replace and (tags := _only_value(added["tags"])):
            added, constants["tags"] = added.drop_columns("tags"), tags
        connection.register("added", _Stream(added))
        rows = "added"
        if replace:
            same = " AND ".join(["old.job = $job", *(f"old.{name} = added.{name}" for name in identity)])
            gives_way = is_free = "true"
            if redone:
                connection.register("redone", pa.table({"id": pa.array(map(_stream_id, redone), pa.uint64())}))
                gives_way = "(old.stream IN (FROM redone) OR added.stream NOT IN (FROM redone))"
                is_free = f"NOT EXISTS (FROM {table} old WHERE {same})"
            connection.execute(f"DELETE FROM {table} old USING added WHERE {same} AND {gives_way}", {"job": job})
            rows = f"""(
                SELECT * EXCLUDE (place) FROM (SELECT *, row_number() OVER () AS place FROM added) added WHERE {is_free}
                QUALIFY place = max(place) OVER (PARTITION BY {", ".join(identity)}) ORDER BY place
            )"""
        bound = ", ".join(f"${name} AS {name}" for name in constants)
        connection.execute(f"INSERT INTO {table} BY NAME SELECT {bound}, * FROM {rows}", constants)


class _Stream:
    """DuckDB reads this directly. Given the table itself, it would go through pyarrow.dataset and its threads."""

    def __init__(self, table: pa.Table) -> None:
        self.__arrow_c_stream__ = table.__arrow_c_stream__


def _only_value(column: pa.ChunkedArray) -> str | None:
    values = {value for chunk in column.chunks for value in chunk.dictionary[:2].to_pylist()}
    return values.pop() if len(values) == 1 else None


def _stream_id(stream: str) -> int:
    """A number costs far less to store with each point than the name."""
    return int.from_bytes(blake2b(stream.encode(), digest_size=8).digest())


def _stream_ids(streams: pa.ChunkedArray) -> pa.ChunkedArray:
    return pa.chunked_array(
        pa.array(map(_stream_id, chunk.dictionary.to_pylist()), pa.uint64()).take(chunk.indices)
        for chunk in streams.chunks
    )


def delete(connection: "DuckDBPyConnection", job: str, streams: Sequence[str]) -> None:
    for table in _TABLES:
        sql = f"DELETE FROM {table} WHERE job = ? AND stream IN (SELECT unnest(?::UBIGINT[]))"
        connection.execute(sql, [job, list(map(_stream_id, streams))])


def count(connection: "DuckDBPyConnection", job: str) -> dict[str, int]:
    sql = "SELECT count(*) FROM {} WHERE job = ?"
    return {table: connection.execute(sql.format(table), [job]).fetchall()[0][0] for table in _TABLES}


def stage(connection: "DuckDBPyConnection", prefix: str) -> None:
    """Makes an empty twin of each table, for a full refresh."""
    for table in _TABLES:
        connection.execute(f"CREATE TABLE {_twin(prefix, table)} AS FROM {table} LIMIT 0")


def swap(connection: "DuckDBPyConnection", job: str, prefix: str) -> None:
    for table in _TABLES:
        connection.execute(f"DELETE FROM {table} WHERE job = ?", [job])
        connection.execute(f"INSERT INTO {table} FROM {_twin(prefix, table)}")


def _twin(prefix: str, table: str) -> str:
    return f'_pointsmith."{prefix}{table}"'


def last_points(connection: "DuckDBPyConnection", job: str) -> dict[str, str]:
    """The last stored point of each series, as `app.ReadPoint` remembers them."""
    found = connection.execute(
        "SELECT entity, name, tags, type, value, text, digits, epoch_us(time), quality FROM points "
        "WHERE rowid IN (SELECT max(rowid) FROM points WHERE job = ? GROUP BY entity, name, tags)",
        [job],
    )
    return {json.dumps(row[:3]): json.dumps([point_value(*row[3:7]), *row[7:]]) for row in found.fetchall()}

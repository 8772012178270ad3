"""Points, properties and events in the store."""

import json
from collections.abc import Mapping, Sequence
from hashlib import blake2b
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from pointsmith.api.sink import Replacement
from pointsmith.records.batch import OWN_COLUMNS, Records, by_replacing, point_value
from pointsmith.records.grouped import points_of, revises
from pointsmith.store import schema, series
from pointsmith.store.arrow import register
from pointsmith.tables.origins import range_table

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


class _Tables(NamedTuple):
    series: str
    readings: str
    properties: str
    events: str


_LIVE = _Tables("_pointsmith.series", "_pointsmith.readings", "properties", "events")
_JOBS_READINGS = f"series IN (SELECT id FROM {_LIVE.series} WHERE job = $job)"
_HOLDERS = {
    "points": (_LIVE.readings, _JOBS_READINGS),
    "properties": (_LIVE.properties, "job = $job"),
    "events": (_LIVE.events, "job = $job"),
}
"""The table that holds each kind, and the condition for one job's rows in it."""
_IDENTITY = {
    "point": ("entity", "name", "tags", "time"),
    "property": ("entity", "type", "key", "time"),
    "event": ("entity", "text", "tags", "time"),
}
"""What makes two records of a job duplicates."""
_LISTED_TIMES = 100
_IN_RANGE = "{0}.stream = redone.stream AND {0}.sequence >= redone.start AND {0}.sequence < redone.stop"


def insert(
    connection: "DuckDBPyConnection",
    job: str,
    records: Records,
    *,
    replace: bool,
    redone: Replacement | None = None,
    staged: str = "",
) -> None:
    """When reprocessing the older messages `redone`, keeps a record from any other message rather than replace it.

    `staged` is the prefix that was given to `stage`, to write to those tables.
    """
    tables = _staged(staged) if staged else _LIVE
    only_adds = not (replace or revises(records))
    parts: list[tuple[Any, bool]] = (
        [(points_of(records), False)] if only_adds else by_replacing(records.points, replace)
    )
    for kind, table, added, replaces in (
        *(("point", tables.readings, *part) for part in parts),
        ("property", tables.properties, records.properties, replace),
        ("event", tables.events, records.events, replace),
    ):
        if not len(added):
            continue
        if replaces:
            added = added.select([*OWN_COLUMNS[kind], "sequence", "stream"])
            stored = f"{table} r JOIN {tables.series} s ON s.id = r.series" if kind == "point" else f"{table} r"
            added = _replace(connection, job, table, stored, _IDENTITY[kind], added, redone)
            if not len(added):
                continue
        if kind == "point":
            _insert_points(connection, tables, {job: added})
        else:
            own = added.select([*OWN_COLUMNS[kind], "sequence"])
            register(connection, "added", own.append_column("stream", _stream_ids(added["stream"])))
            connection.execute(f"INSERT INTO {table} BY NAME SELECT ? AS job, * FROM added", [job])


def append_points(connection: "DuckDBPyConnection", by_job: Mapping[str, pa.Table]) -> None:
    """As `insert` with nothing to replace, for several jobs at once."""
    if by_job:
        _insert_points(connection, _LIVE, by_job)


def _insert_points(connection: "DuckDBPyConnection", tables: _Tables, by_job: Mapping[str, pa.Table]) -> None:
    readings = map(_readings, by_job.values(), series.ids(connection, tables.series, by_job))
    register(connection, "added", pa.concat_tables(readings))
    connection.execute(f"INSERT INTO {tables.readings} FROM added")


def _readings(points: pa.Table, series_ids: pa.Array) -> pa.Table:
    text, digits = points["text"], points["digits"]
    if digits.null_count < len(digits):
        text = pc.coalesce(text, digits)
    columns = {"series": series_ids, "time": points["time"], "value": points["value"], "text": text}
    origin = {"stream": _stream_ids(points["stream"]), "sequence": points["sequence"]}
    return pa.table(columns | {"quality": points["quality"]} | origin)


def _replace(
    connection: "DuckDBPyConnection",
    job: str,
    table: str,
    stored: str,
    identity: Sequence[str],
    added: pa.Table,
    redone: Replacement | None,
) -> pa.Table:
    """Deletes the stored records that `added` replaces, and returns those of `added` that are to be inserted."""
    times, columns = _times_of(added), ", ".join(identity)
    old = f"(SELECT r.rowid AS found, stream, sequence, {columns} FROM {stored} WHERE job = $job AND {times}) old"
    same = " AND ".join(f"old.{name} = added.{name}" for name in identity)
    register(connection, "added", added.select(identity))
    is_replaced, is_free, parameters = "true", "true", {}
    if redone and not redone.is_latest:
        register(connection, "redone", range_table(redone, _stream_id, pa.uint64()))
        is_replaced = f"EXISTS (FROM redone WHERE {_IN_RANGE.format('old')})"
        is_free, parameters = f"NOT EXISTS (FROM {old} WHERE {same})", {"job": job}
    connection.execute(
        f"DELETE FROM {table} WHERE {times} "
        f"AND rowid IN (SELECT found FROM {old} JOIN added ON {same} WHERE {is_replaced})",
        {"job": job},
    )
    lasts = connection.execute(
        "SELECT max(place) FROM (SELECT *, row_number() OVER () - 1 AS place FROM added) added "
        f"WHERE {is_free} GROUP BY {columns} ORDER BY 1",
        parameters,
    ).fetchall()
    return added if len(lasts) == len(added) else added.take(pa.array((place for (place,) in lasts), pa.int64()))


def _times_of(records: pa.Table) -> str:
    """A condition by which DuckDB skips the row groups that hold none of these times."""
    times = records["time"].unique().view(pa.int64())
    if len(times) <= _LISTED_TIMES:
        return f"time IN ({', '.join(f'make_timestamptz({time}::BIGINT)' for time in times.to_pylist())})"
    return "time BETWEEN make_timestamptz({min}::BIGINT) AND make_timestamptz({max}::BIGINT)".format_map(
        pc.min_max(times).as_py()
    )


def _stream_id(stream: str) -> int:
    """A number costs far less to store with each point than the name."""
    return int.from_bytes(blake2b(stream.encode(), digest_size=8).digest())


def _stream_ids(streams: pa.ChunkedArray) -> pa.Array:
    coded = streams.combine_chunks()
    return pa.array(map(_stream_id, coded.dictionary.to_pylist()), pa.uint64()).take(coded.indices)


def delete(connection: "DuckDBPyConnection", job: str, messages: Replacement) -> None:
    register(connection, "redone", range_table(messages, _stream_id, pa.uint64()))
    _delete(connection, job, list(_HOLDERS), f"USING redone WHERE {_IN_RANGE.format('stored')}")


def expire(connection: "DuckDBPyConnection", job: str, before: int) -> None:
    """Deletes the job's points and events from before that time, in microseconds."""
    _delete(connection, job, ["points", "events"], "WHERE time < make_timestamptz($before::BIGINT)", before=before)


def _delete(connection: "DuckDBPyConnection", job: str, kinds: Sequence[str], clauses: str, **values: int) -> None:
    deleted = {}
    for kind in kinds:
        table, is_jobs = _HOLDERS[kind]
        sql = f"DELETE FROM {table} stored {clauses} AND {is_jobs}"
        [(deleted[kind],)] = connection.execute(sql, {"job": job, **values}).fetchall()
    if deleted["points"]:
        is_unused = f"id NOT IN (SELECT DISTINCT series FROM {_LIVE.readings})"
        connection.execute(f"DELETE FROM {_LIVE.series} WHERE job = ? AND {is_unused}", [job])


def count(connection: "DuckDBPyConnection", job: str) -> dict[str, int]:
    sql = "SELECT count(*) FROM {} WHERE job = ?"
    return {table: connection.execute(sql.format(table), [job]).fetchall()[0][0] for table in _HOLDERS}


def stage(connection: "DuckDBPyConnection", prefix: str) -> None:
    """Makes an empty copy of each table, for a full refresh."""
    for live, staged in zip(_LIVE, _staged(prefix), strict=True):
        connection.execute(f"CREATE TABLE {staged} AS FROM {live} LIMIT 0")


def swap(connection: "DuckDBPyConnection", job: str, prefix: str) -> None:
    for table, is_jobs in (*_HOLDERS.values(), (_LIVE.series, "job = $job")):
        connection.execute(f"DELETE FROM {table} WHERE {is_jobs}", {"job": job})
    last = series.last_id(connection, _LIVE.series)
    columns = (f"* REPLACE (id + {last} AS id)", f"* REPLACE (series + {last} AS series)", "*", "*")
    for live, staged, selected in zip(_LIVE, _staged(prefix), columns, strict=True):
        connection.execute(f"INSERT INTO {live} SELECT {selected} FROM {staged}")


def _staged(prefix: str) -> _Tables:
    """These names cannot be those of the job's row tables, which are staged under the same prefix."""
    return _Tables(*(f'_pointsmith."{prefix}{name}"' for name in ("", "points", "properties", "events")))


def last_points(connection: "DuckDBPyConnection", job: str, without: Replacement | None = None) -> dict[str, str]:
    """The last stored point of each series, as `app.ReadPoint` remembers them, but for those messages' points."""
    table, digits, counts = "points r", "digits", "job = ?"
    if without:
        register(connection, "redone", range_table(without, _stream_id, pa.uint64()))
        counts += f" AND NOT EXISTS (FROM redone WHERE {_IN_RANGE.format('r')})"
    if schema.version(connection) != 1:
        table, digits = f"{_LIVE.readings} r JOIN {_LIVE.series} s ON s.id = r.series", "text"
    found = connection.execute(
        f"SELECT entity, name, tags, type, value, text, {digits}, epoch_us(time), quality FROM {table} "
        f"WHERE r.rowid IN (SELECT max(r.rowid) FROM {table} WHERE {counts} GROUP BY entity, name, tags)",
        [job],
    )
    return {json.dumps(row[:3]): json.dumps([point_value(*row[3:7]), *row[7:]]) for row in found.fetchall()}

"""The `rejects` table."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from pointsmith.journal.rejects import REPLAY_MARK, Rejected
from pointsmith.records.batch import TIME
from pointsmith.records.kinds import parse_values
from pointsmith.records.values import to_json

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_COLUMNS = {
    "id": pa.int64(),
    "time": TIME,
    **dict.fromkeys(("origin", "stage", "reason", "sink"), pa.string()),
    "raw": pa.large_binary(),
    **dict.fromkeys(("metadata", "refused", "stream"), pa.string()),
    "sequence": pa.int64(),
}
_AS_JSON = ("metadata", "refused")


def add(connection: "DuckDBPyConnection", job: str, rejects: Sequence[Rejected]) -> None:
    """A sink's refusal may be stored ahead of its commit, so it replaces an earlier one for the same message."""
    if not rejects:
        return
    columns = {name: [getattr(reject, name) for reject in rejects] for name in _COLUMNS}
    for name in _AS_JSON:
        columns[name] = [value and _to_json(value) for value in columns[name]]
    connection.register("added", pa.table(columns, pa.schema(_COLUMNS)))
    connection.execute(
        "DELETE FROM rejects r USING added a WHERE r.job = ? AND r.stream != '' "
        "AND r.stream = a.stream AND r.sequence = a.sequence AND r.sink = a.sink",
        [job],
    )
    connection.execute(
        "INSERT INTO rejects BY NAME "
        "SELECT ? AS job, * REPLACE (coalesce(id, nextval('_pointsmith.reject_ids')) AS id) FROM added",
        [job],
    )


def _to_json(value: Any) -> str:
    """DuckDB refuses JSON that holds half a surrogate pair."""
    return to_json(value).encode(errors="replace").decode()


def remove(connection: "DuckDBPyConnection", job: str, ids: Sequence[int]) -> None:
    if ids:
        connection.execute("DELETE FROM rejects WHERE job = ? AND id IN (SELECT unnest(?))", [job, ids])


def remove_repeated(connection: "DuckDBPyConnection", job: str) -> None:
    """Keeps the latest reject of each message, for a job that reads the same ones on every run."""
    connection.execute(
        "DELETE FROM rejects WHERE job = $job "
        "AND id NOT IN (SELECT max(id) FROM rejects WHERE job = $job GROUP BY origin, raw, sink)",
        {"job": job},
    )


def remove_reread(connection: "DuckDBPyConnection", job: str, read_from: Mapping[str, int]) -> None:
    """Removes the rejects of messages that the source could not read before and has now come to again."""
    connection.register("reread", pa.table({"stream": list(read_from), "sequence": list(read_from.values())}))
    connection.execute(
        "DELETE FROM rejects r USING reread "
        "WHERE job = ? AND stage = 'read' AND r.stream = reread.stream AND r.sequence >= reread.sequence",
        [job],
    )


def remove_streams(connection: "DuckDBPyConnection", job: str, streams: Sequence[str] | None) -> None:
    """With the rejects of their replays. None stands for all streams."""
    connection.execute(
        "DELETE FROM rejects WHERE job = ? AND (? OR split_part(stream, ?, 1) IN (SELECT unnest(?::VARCHAR[])))",
        [job, streams is None, REPLAY_MARK, streams or []],
    )


def any_unread(connection: "DuckDBPyConnection", job: str) -> bool:
    return bool(connection.execute("SELECT 1 FROM rejects WHERE job = ? AND stage = 'read' LIMIT 1", [job]).fetchall())


def listing(connection: "DuckDBPyConnection", job: str) -> list[tuple[int, str, str | None, int]]:
    """Each reject's id, stage, sink and size, oldest first."""
    sql = "SELECT id, stage, sink, octet_length(raw) FROM rejects WHERE job = ? ORDER BY id"
    return connection.execute(sql, [job]).fetchall()


def fetch(connection: "DuckDBPyConnection", job: str, ids: Sequence[int]) -> list[Rejected]:
    if not ids:
        return []
    found = connection.execute(
        f"SELECT {', '.join(_COLUMNS).replace('time', 'epoch_us(time)')} FROM rejects "
        "WHERE job = ? AND id BETWEEN ? AND ? AND id IN (SELECT unnest(?)) ORDER BY id",
        [job, min(ids), max(ids), list(ids)],
    )
    rows = [dict(zip(_COLUMNS, row, strict=True)) for row in found.fetchall()]
    return [Rejected(**row | {name: parse_values(row[name] or "null") for name in _AS_JSON}) for row in rows]

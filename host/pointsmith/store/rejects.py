"""The `rejects` table."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import pyarrow as pa

from pointsmith.journal.commits import Replaced
from pointsmith.journal.rejects import REJECT_SCHEMA, REPLAY_MARK, Rejected, rejects_from_table, rejects_to_table

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_COLUMNS = [name for name in REJECT_SCHEMA.names if name != "message"]
_SIZE = "octet_length(raw) + strlen(reason) + strlen(metadata) + coalesce(strlen(refused), 0)"


def add(connection: "DuckDBPyConnection", job: str, rejects: Sequence[Rejected]) -> None:
    """A sink's refusal replaces an earlier one for the same message, which a run that was killed may have left."""
    if not rejects:
        return
    connection.register("added", rejects_to_table(rejects).select(_COLUMNS))
    if any(reject.sink for reject in rejects):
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


def staged_name(job: str) -> str:
    """A full refresh keeps its rejects under this name, until they take the place of the job's own."""
    return f"{job}\n(refresh)"


def drop_staged(connection: "DuckDBPyConnection", job: str) -> None:
    connection.execute("DELETE FROM rejects WHERE job = ?", [staged_name(job)])


def swap_staged(connection: "DuckDBPyConnection", job: str) -> None:
    connection.execute("DELETE FROM rejects WHERE job = ?", [job])
    connection.execute("UPDATE rejects SET job = ? WHERE job = ?", [job, staged_name(job)])


def expire(connection: "DuckDBPyConnection", job: str, before: int) -> None:
    connection.execute("DELETE FROM rejects WHERE job = ? AND epoch_us(time) < ?", [job, before])


def keep_within(connection: "DuckDBPyConnection", job: str, size: int) -> int:
    """Removes the oldest until the rest have that many bytes. Returns how many went."""
    [(removed,)] = connection.execute(
        f"""DELETE FROM rejects WHERE job = $job AND id <= (
            SELECT max(id) FROM (SELECT id, sum({_SIZE}) OVER (ORDER BY id DESC) AS total FROM rejects WHERE job = $job)
            WHERE total > $size
        )""",
        {"job": job, "size": size},
    ).fetchall()
    return int(removed)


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


def remove_replaced(connection: "DuckDBPyConnection", job: str, replaced: Replaced) -> None:
    """With the rejects of their replays."""
    ranges = replaced.ranges
    columns = {"stream": list(ranges), "start": [each[0] for each in ranges.values()]}
    columns["stop"] = [each[1] for each in ranges.values()]
    schema = pa.schema({"stream": pa.string(), "start": pa.int64(), "stop": pa.int64()})
    connection.register("replaced", pa.table(columns, schema))
    may_go = "job = ? AND NOT list_contains(?::VARCHAR[], coalesce(sink, ''))"
    values = [job, list(replaced.left_out), REPLAY_MARK]
    connection.execute(
        f"DELETE FROM rejects r USING replaced WHERE {may_go} AND split_part(r.stream, ?, 1) = replaced.stream "
        "AND r.sequence >= start AND r.sequence < stop",
        values,
    )
    if replaced.arrived:
        connection.execute(
            f"DELETE FROM rejects WHERE {may_go} AND split_part(stream, ?, 1) = '' AND epoch_us(time) BETWEEN ? AND ?",
            [*values, *replaced.arrived],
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
    found = connection.sql(
        f"SELECT {', '.join(_COLUMNS)} FROM rejects "
        "WHERE job = ? AND id BETWEEN ? AND ? AND id IN (SELECT unnest(?)) ORDER BY id",
        params=[job, min(ids), max(ids), list(ids)],
    )
    return rejects_from_table(found.to_arrow_table())

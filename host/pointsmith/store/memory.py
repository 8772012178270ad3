"""What the store remembers for a job: texts, mostly JSON, by kind and key."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import pyarrow as pa

from pointsmith.journal.memory import Memory, empty
from pointsmith.store.arrow import register

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_OLD_NOTES = "ahead"
"""A kind in stores of format 1. Only the sinks' checkpoints among them still mean something."""
_FEW_ROWS = 16

_Changes = Mapping[str, Mapping[str, str | None]]


def load(connection: "DuckDBPyConnection", job: str) -> Memory:
    memory = empty()
    found = connection.execute("SELECT kind, key, value FROM _pointsmith.memory WHERE job = ? ORDER BY key", [job])
    for kind, key, value in found.fetchall():
        if kind in memory:
            memory[kind][_unescape(key)] = value
    return memory


def text(connection: "DuckDBPyConnection", job: str, kind: str, key: str) -> str | None:
    select = "SELECT value FROM _pointsmith.memory WHERE job = ? AND kind = ? AND key = ?"
    return next((value for (value,) in connection.execute(select, [job, kind, key]).fetchall()), None)


def old_checkpoints(connection: "DuckDBPyConnection", job: str) -> dict[str, str]:
    """By the sink's name, those of a run that was killed before there were journals."""
    select = "SELECT key, value FROM _pointsmith.memory WHERE job = ? AND kind = ? AND key LIKE 'sink %'"
    found = connection.execute(select, [job, _OLD_NOTES]).fetchall()
    return {_unescape(key).removeprefix("sink "): value for key, value in found}


def forget(connection: "DuckDBPyConnection", job: str, kinds: Sequence[str] = (_OLD_NOTES,)) -> None:
    connection.execute("DELETE FROM _pointsmith.memory WHERE job = ? AND kind IN ?", [job, kinds])


def save(connection: "DuckDBPyConnection", job: str, changes: _Changes) -> None:
    """None deletes a key."""
    save_all(connection, {job: changes})


def save_all(connection: "DuckDBPyConnection", by_job: Mapping[str, _Changes]) -> None:
    rows = [
        (job, kind, _escape(key), value)
        for job, changes in by_job.items()
        for kind, texts in changes.items()
        for key, value in texts.items()
    ]
    if not rows:
        return
    if len(by_job) == 1 and len(rows) <= _FEW_ROWS:
        _save_few(connection, rows)
        return
    columns = [pa.array(column, pa.string()) for column in zip(*rows, strict=True)]
    register(connection, "changes", pa.table(columns, names=["job", "kind", "key", "value"]))
    connection.execute(
        "DELETE FROM _pointsmith.memory m USING changes c WHERE m.job = c.job AND m.kind = c.kind AND m.key = c.key"
    )
    connection.execute("INSERT INTO _pointsmith.memory FROM changes WHERE value IS NOT NULL")


def _save_few(connection: "DuckDBPyConnection", rows: list[tuple[str, str, str, str | None]]) -> None:
    """Of one job. A listener saves a few keys every second, and planning a join would cost twice as much."""
    keys = [f"{kind} {key}" for _, kind, key, _ in rows]  # No kind has a space.
    connection.execute("DELETE FROM _pointsmith.memory WHERE job = ? AND kind || ' ' || key IN ?", [rows[0][0], keys])
    if kept := [row for row in rows if row[3] is not None]:
        values = ", ".join(["(?, ?, ?, ?)"] * len(kept))
        connection.execute(f"INSERT INTO _pointsmith.memory VALUES {values}", [each for row in kept for each in row])


def _escape(key: str) -> str:
    """A key may be a file name that is not UTF-8."""
    return key.encode("unicode_escape").decode()


def _unescape(key: str) -> str:
    return key.encode().decode("unicode_escape") if "\\" in key else key

"""A full refresh keeps its memory and rejects under another name, until they take the place of the job's own."""

from typing import TYPE_CHECKING

from pointsmith.store import memory

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_TABLES = ("_pointsmith.memory", "rejects")


def name_for(job: str) -> str:
    return f"{job}\n(refresh)"


def drop(connection: "DuckDBPyConnection", job: str) -> None:
    for table in _TABLES:
        connection.execute(f"DELETE FROM {table} WHERE job = ?", [name_for(job)])


def swap(connection: "DuckDBPyConnection", job: str) -> None:
    """Of the old memory, only the summary of the last run stays."""
    connection.execute(
        "DELETE FROM _pointsmith.memory WHERE job = ? AND (kind, key) != (?, 'last_run')", [job, memory.JOB]
    )
    connection.execute("DELETE FROM rejects WHERE job = ?", [job])
    for table in _TABLES:
        connection.execute(f"UPDATE {table} SET job = ? WHERE job = ?", [job, name_for(job)])

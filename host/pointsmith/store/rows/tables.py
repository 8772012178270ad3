"""A job's row tables. Every call runs inside the store's transaction."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from pointsmith.errors import JobError, PointsmithError
from pointsmith.plugins.settings import JobContext
from pointsmith.plugins.sink import Refusal
from pointsmith.records.batch import TEXT, Records
from pointsmith.store.rows.catalog import Relation
from pointsmith.store.rows.table import BOOKKEEPING, SCHEMA, StoreTable, drop
from pointsmith.toolkit.tables.fields import Field
from pointsmith.toolkit.tables.land import Plan, by_table, declare, land, refusals
from pointsmith.toolkit.tables.targets import replaced_tables

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

STORES_OWN = ("points", "properties", "events", "rejects")


class RowTables:
    def __init__(self, job: JobContext) -> None:
        self._job = job
        self._load_prefix = f"load:{hashlib.sha256(job.name.encode()).hexdigest()[:8]}:"
        self._before_load: dict[str, list[Field] | None] = {}

    def begin(self, connection: "DuckDBPyConnection") -> None:
        for name in *self._job.columns, *self._job.targets:
            if name.lower() in STORES_OWN:
                raise JobError(f"{_taken(name)}.")
        connection.execute(BOOKKEEPING)
        self.abort(connection)  # A killed run leaves its load behind.

    def write(self, connection: "DuckDBPyConnection", records: Records) -> list[Refusal]:
        refused = []
        for name, rows in by_table(records.rows):
            with _explained(name):
                if table := self._open(connection, name):
                    table.streams = rows["stream"].cast(TEXT)
                    refused += land(table, Plan.of(self._job, name), rows)
                else:
                    refused += refusals("row", rows, dict.fromkeys(range(len(rows)), _taken(name)))
        return refused

    def delete(self, connection: "DuckDBPyConnection", streams: Sequence[str]) -> None:
        """For `--reprocess`."""
        for table in self._written(connection):
            if table.is_users:
                raise JobError(
                    f"--reprocess cannot tell which rows of the table {table.name!r} came from which file, "
                    "because Pointsmith did not make that table. --full-refresh empties it and loads it again."
                )
            table.clear(streams)

    def reset(self, connection: "DuckDBPyConnection") -> None:
        """For `--full-refresh`. A table that no other job has rows in is dropped, so that it is typed afresh."""
        # The newest goes first, as its rows may refer to those of an older one.
        for table in reversed(self._written(connection)):
            with _explained(table.name):
                table.clear()
                table.drop_if_empty()
        connection.execute(f"DELETE FROM {SCHEMA}.row_writers WHERE job = ?", [self._job.name])

    def finish(self, connection: "DuckDBPyConnection") -> None:
        """Swaps in the full load, and makes the declared tables that got no row."""
        replaced = replaced_tables(self._job.targets)
        for name in dict.fromkeys([*self._job.columns, *replaced]):
            with _explained(name):
                if table := self._open(connection, name):
                    declare(table, Plan.of(self._job, name))
                    if name in replaced and table.fields is not None:
                        self._swap(StoreTable(connection, self._job.name, name), table)
        self.abort(connection)

    def abort(self, connection: "DuckDBPyConnection") -> None:
        """Drops an unfinished full load."""
        sql = "SELECT table_name FROM duckdb_tables() WHERE schema_name = ? AND starts_with(table_name, ?)"
        for (name,) in connection.execute(sql, [SCHEMA, self._load_prefix]).fetchall():
            drop(connection, Relation(SCHEMA, name))
        self._before_load.clear()

    def _open(self, connection: "DuckDBPyConnection", name: str) -> StoreTable | None:
        """The table that takes these rows: its twin, during a full load. None if the name is taken."""
        if name.lower() in STORES_OWN or (table := StoreTable(connection, self._job.name, name)).is_users_view:
            return None
        writers = f"{SCHEMA}.row_writers"
        connection.execute(f"INSERT INTO {writers} SELECT ?, ? EXCEPT FROM {writers}", [self._job.name, table.name])
        if name in replaced_tables(self._job.targets):
            self._before_load.setdefault(table.name, table.fields)
            table.stage(Relation(SCHEMA, self._load_prefix + table.name))
        return table

    def _swap(self, table: StoreTable, load: StoreTable) -> None:
        if table.fields != self._before_load[table.name]:
            raise PointsmithError(f"The columns of {table.name!r} changed during the full load. Run the job again.")
        table.clear()
        table.copy_from(load)

    def _written(self, connection: "DuckDBPyConnection") -> list[StoreTable]:
        connection.execute(BOOKKEEPING)
        sql = f"SELECT name FROM {SCHEMA}.row_writers WHERE job = ? ORDER BY rowid"
        names = connection.execute(sql, [self._job.name]).fetchall()
        return [StoreTable(connection, self._job.name, name) for (name,) in names]


def _taken(name: str) -> str:
    return f"the store has a table or view of its own named {name!r}, which takes no rows. Choose another name"


@contextmanager
def _explained(name: str) -> Iterator[None]:
    import duckdb

    try:
        yield
    except (duckdb.ProgrammingError, duckdb.DataError, duckdb.IntegrityError, duckdb.DependencyException) as error:
        raise PointsmithError(f"The store could not write the table {name!r}: {error}") from error

"""A job's row tables. Every call runs inside the store's transaction."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from pointsmith.api.settings import JobContext
from pointsmith.api.sink import Refusal, Replacement
from pointsmith.base.errors import JobError, PointsmithError
from pointsmith.records.batch import Records
from pointsmith.store.rows.catalog import Relation
from pointsmith.store.rows.table import BOOKKEEPING, SCHEMA, StoreTable, drop
from pointsmith.tables.children import JobTables, RowLander
from pointsmith.tables.fields import StoredColumn
from pointsmith.tables.landing import UnusableTable

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

STORES_OWN = ("points", "properties", "events", "rejects")


class RowTables:
    def __init__(self, job: JobContext, *, refresh: bool = False, replacement: Replacement | None = None) -> None:
        self._job = job
        self._tables = JobTables(job)
        self._refresh = refresh
        self._replacement = replacement
        self.load_prefix = f"load:{hashlib.sha256(job.name.encode()).hexdigest()[:8]}:"
        self._loads: dict[str, tuple[str, list[StoredColumn] | None]] = {}
        """For each table that has a staging copy: its name as the job spells it, and the columns that it began with."""

    def begin(self, connection: "DuckDBPyConnection") -> None:
        for name in self._tables.declared:
            if name.lower() in STORES_OWN:
                raise JobError(f"{_taken(name)}.")
        connection.execute(BOOKKEEPING)
        self.abort(connection)  # A killed run leaves its load behind.

    def write(self, connection: "DuckDBPyConnection", records: Records) -> list[Refusal]:
        opened: dict[str, StoreTable] = {}

        def open_once(name: str) -> StoreTable:
            if name.lower() not in opened:
                opened[name.lower()] = self._open(connection, name)
            return opened[name.lower()]

        with _explained(*records.rows["table"].unique().to_pylist()):
            return RowLander(self._tables, records.rows, open_once).land(records.rows)

    def cannot_replace(self, connection: "DuckDBPyConnection", messages: Replacement) -> str | None:
        if self._tables.replaced and set(messages.ranges.values()) - {range(Replacement.END)}:
            return f"the table {self._tables.replaced[0]!r} has mode: replace, so a plain run loads it all again."
        for table in self._written(connection):
            if table.is_users:
                return _not_ours(table.name)
            if table.lacks_sequences(messages):
                return (
                    f"the table {table.name!r} has rows from an earlier release, which did not record their messages. "
                    "Choose a later --since or none, or load everything again with --full-refresh."
                )
        return None

    def delete(self, connection: "DuckDBPyConnection", messages: Replacement) -> None:
        """For `--reprocess`."""
        for table in self._written(connection):
            if table.is_users:
                raise JobError(_not_ours(table.name))
            table.clear(messages)

    def count(self, connection: "DuckDBPyConnection") -> dict[str, int]:
        return {table.name: table.count() for table in self._written(connection)}

    def finish(self, connection: "DuckDBPyConnection") -> None:
        """Swaps in a full load or a refresh, and makes the declared tables that got no row."""
        for name in dict.fromkeys([*self._job.columns, *self._tables.replaced]):
            with _explained(name):
                self._tables.spec(name).declare(self._open(connection, name))
        written = self._written(connection)
        # The newest goes first, as its rows may refer to those of an older one.
        for table in reversed(written):
            with _explained(table.name):
                if self._refresh or table.name in self._loads:
                    table.clear()
                if self._refresh and self._loads.get(table.name, ("", None))[1] is None:
                    table.drop_if_empty()
                if self._refresh and table.name not in self._loads:
                    sql = f"DELETE FROM {SCHEMA}.row_writers WHERE job = ? AND name = ?"
                    connection.execute(sql, [self._job.name, table.name])
        for name, fields in (self._loads[table.name] for table in written if table.name in self._loads):
            with _explained(name):
                self._fill(connection, name, fields)
        self.abort(connection)

    def abort(self, connection: "DuckDBPyConnection") -> None:
        """Drops an unfinished full load."""
        sql = "SELECT table_name FROM duckdb_tables() WHERE schema_name = ? AND starts_with(table_name, ?)"
        for (name,) in connection.execute(sql, [SCHEMA, self.load_prefix]).fetchall():
            drop(connection, Relation(SCHEMA, name))
        connection.execute(f"DELETE FROM {SCHEMA}.row_tombstones WHERE starts_with(name, ?)", [self.load_prefix])

    def _open(self, connection: "DuckDBPyConnection", name: str) -> StoreTable:
        """The table that takes these rows: its staging copy, during a full load."""
        if name.lower() in STORES_OWN or (table := StoreTable(connection, self._job.name, name)).is_users_view:
            raise UnusableTable(_taken(name))
        table.replacement = self._replacement
        writers = f"{SCHEMA}.row_writers"
        connection.execute(f"INSERT INTO {writers} SELECT ?, ? EXCEPT FROM {writers}", [self._job.name, table.name])
        if self._refresh or name in self._tables.replaced:
            if table.name not in self._loads:
                typed_afresh = self._refresh and not table.is_users and not table.is_shared()
                self._loads[table.name] = name, None if typed_afresh else table.fields
            table.stage(self.load_prefix, self._loads[table.name][1])
        return table

    def _fill(self, connection: "DuckDBPyConnection", name: str, fields: list[StoredColumn] | None) -> None:
        """Copies the staging copy's rows into the table, which has been cleared of the job's own."""
        table, load = (StoreTable(connection, self._job.name, name) for _ in range(2))
        if table.fields != fields:
            raise PointsmithError(f"The columns of {table.name!r} changed during the full load. Run the job again.")
        load.stage(self.load_prefix, fields)
        if load.fields is not None:
            is_shared = table.is_shared()
            table.copy_from(load)
            if is_shared and (spec := self._tables.spec(name)).target.key:
                table.keep_winners(spec)

    def _written(self, connection: "DuckDBPyConnection") -> list[StoreTable]:
        connection.execute(BOOKKEEPING)
        sql = f"SELECT name FROM {SCHEMA}.row_writers WHERE job = ? ORDER BY rowid"
        names = connection.execute(sql, [self._job.name]).fetchall()
        return [StoreTable(connection, self._job.name, name) for (name,) in names]


def _not_ours(name: str) -> str:
    return (
        f"--reprocess cannot tell which rows of the table {name!r} came from which message, "
        "because Pointsmith did not make that table. --full-refresh empties it and loads it again."
    )


def _taken(name: str) -> str:
    return f"the store has a table or view of its own named {name!r}, which takes no rows. Choose another name"


@contextmanager
def _explained(*names: str) -> Iterator[None]:
    import duckdb

    try:
        yield
    except (duckdb.ProgrammingError, duckdb.DataError, duckdb.IntegrityError, duckdb.DependencyException) as error:
        tables = " or ".join(map(repr, names))
        raise PointsmithError(f"The store could not write the table {tables}: {error}") from error

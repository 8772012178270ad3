"""The sink's transactions: one for each commit, or one for a whole full load."""

import pickle
import tempfile
from contextlib import suppress
from functools import partial
from typing import IO

import psycopg
import pyarrow as pa
import pyarrow.compute as pc

from pointsmith import JobContext, JobError, PointsmithError, Records, Refusal
from pointsmith.toolkit.tables.land import Plan, by_table, declare, land
from pointsmith.toolkit.tables.series import KINDS, SERIES, holds_series, series_columns, series_of
from pointsmith.toolkit.tables.table import Cells
from pointsmith.toolkit.tables.targets import replaced_tables
from pointsmith_plugins.postgres.bookkeeping import DEFINITIONS, TABLES, TOMBSTONES, Bookkeeping
from pointsmith_plugins.postgres.database import Database
from pointsmith_plugins.postgres.isolation import Isolation
from pointsmith_plugins.postgres.lead import Lead
from pointsmith_plugins.postgres.sink import PostgresSettings
from pointsmith_plugins.postgres.table import PostgresTable


class Writer:
    def __init__(self, settings: PostgresSettings, job: JobContext) -> None:
        self._job = job
        self._database = Database(settings.dsn.get_secret_value(), settings.db_schema)
        self._books = Bookkeeping(self._database, job.name, create=settings.create)
        self._replaced = replaced_tables(job.targets)
        self.lead = Lead()
        self._tables: dict[str, PostgresTable] = {}
        self._unflushed: list[tuple[Records, list[Refusal]]] = []
        self._last_refusals: list[Refusal] = []
        self._load: IO[bytes] | None = None
        """What a full load has flushed so far, to write again if the connection is lost."""

    def begin(self, note: str | None) -> None:
        with self._database.explained():
            self._database.run("SELECT 1")  # Connects, which settles the schema.
            self._books.prepare()
            self._database.connection.commit()
            self.lead = Lead.resume(note, self._books)
            self._declare()
            self._database.connection.commit()
        needs_tombstones = any(target.delete_when and target.order_by for target in self._job.targets.values())
        if needs_tombstones and TOMBSTONES not in self._books.present:
            raise PointsmithError(
                "delete_when needs a table that remembers deletions, and the sink has `create: false`. "
                f"Run this in PostgreSQL: {self._books.definition(TOMBSTONES)};"
            )

    def write(self, records: Records) -> list[Refusal]:
        with self._database.explained():
            if self._books.warn_if_unsure(self._database.has_committed()) or not records:
                return self._last_refusals if records else []
            self._start()
            marks = records.marks()
            self._last_refusals = self._write(records, marks)
            if not self._replaced:
                self.lead.before_commit(marks, self._books)
        self._unflushed.append((records, self._last_refusals))
        return self._last_refusals

    def flush(self) -> None:
        unflushed, self._unflushed = self._unflushed, []
        if not self._replaced:
            with self._database.explained():
                self._database.commit()
            self.lead.after_commit()
            return
        self._load = self._load or tempfile.TemporaryFile()  # noqa: SIM115
        self._load.seek(0, 2)
        for records, refused in unflushed:
            pickle.dump((records, len(refused)), self._load)

    def finish(self) -> None:
        with self._database.explained():
            if self._replaced and not self._database.has_committed():
                self._start()
                self._database.commit()

    def reset(self) -> None:
        with self._database.explained():
            self._lock()
            writers = self._books.writers()
            written = [name for name, jobs in writers.items() if self._job.name in jobs]
            names = dict.fromkeys([*written, *self._job.columns, *self._job.targets])
            tables = {table.name: table for table in map(self._table, names) if table.fields is not None}
            for name in list(tables):
                if holds_series(tables[name], name):
                    del tables[name]
                elif others := set(writers.get(name, ())) - {self._job.name}:
                    raise JobError(
                        f"--full-refresh would also remove the rows that the job {min(others)!r} wrote to "
                        f"{tables[name].qualified}. If that is meant, delete the table's line in {TABLES} first."
                    )
            self._empty(list(tables.values()))
            for table in tables.values():
                self._drop_if_made(table)
            for name in SERIES:
                if holds_series(table := PostgresTable(self._books, name), name):
                    self._database.run(f"DELETE FROM {table.qualified} WHERE job = $1", self._job.name)
            self._books.forget_marks()
            self.lead = Lead(self.lead.place)
            self._declare()
            self._database.connection.commit()

    def close(self) -> None:
        self._database.close()
        if self._load:
            self._load.close()

    def _lock(self) -> None:
        self._tables.clear()
        self._database.lock("job", self._job.name)
        self._database.run("SET CONSTRAINTS ALL DEFERRED")

    def _declare(self) -> None:
        self._lock()
        for name in dict.fromkeys([*self._job.columns, *self._job.targets]):
            self._table(name).require()
            declare(self._table(name), Plan.of(self._job, name))

    def _start(self) -> None:
        """Opens the transaction if it is not open. Readers see a full load's old rows until it commits."""
        if self._database.in_transaction:
            return
        self._unflushed.clear()
        self._lock()
        self._empty([table for table in map(self._table, self._replaced) if table.fields is not None])
        if self._load:
            end = self._load.seek(0, 2)
            self._load.seek(0)
            while self._load.tell() < end:
                records, refused = pickle.load(self._load)
                if len(self._write(records, records.marks())) > refused:
                    raise PointsmithError("PostgreSQL changed while its connection was lost. Run the full load again.")

    def _write(self, records: Records, marks: dict[str, int]) -> list[Refusal]:
        fresh = records.after(self._books.advance(marks)).after(self.lead.marks)
        rows = fresh.rows
        if self._replaced and len(rows) < len(records.rows):
            replaced = pc.field("table").isin(self._replaced)
            rows = pa.concat_tables([records.rows.filter(replaced), rows.filter(~replaced)])
            rows = rows.sort_by([("message", "ascending"), ("group", "ascending")])
        refused = []
        for name, series in series_of(fresh):
            self._table(name)
            isolation = Isolation(self._database, KINDS[name], partial(self._write_series, name), self._forget_altered)
            refused += isolation.run(series, lambda _: False)
        if len(rows):
            for name in sorted(rows["table"].unique().to_pylist()):
                self._table(name)  # Its lock has to outlast the savepoints.
            refused += Isolation(self._database, "row", self._write_rows, self._forget_altered).run(
                rows, self._may_wait
            )
        return refused

    def _write_rows(self, rows: pa.Table) -> list[Refusal]:
        parts = by_table(rows)
        return [one for name, part in parts for one in land(self._table(name), Plan.of(self._job, name), part)]

    def _write_series(self, name: str, records: pa.Table) -> list[Refusal]:
        table = self._table(name)
        for part in series_columns(table, name, records, self._job.name).to_batches(16_384):
            times = part["time"].cast(pa.string()).to_pylist()
            table.insert(Cells(range(len(part)), part.drop_columns("time").to_pydict() | {"time": times}))
        return []

    def _may_wait(self, row: pa.Table) -> bool:
        """Not in a merge that only the order of arrival decides."""
        target = Plan.of(self._job, row["table"][0].as_py()).target
        return target.mode != "merge" or bool(target.order_by)

    def _table(self, name: str) -> PostgresTable:
        if name not in self._tables:
            if name in DEFINITIONS:
                raise PointsmithError(f"The table name {name!r} is the PostgreSQL sink's own. Choose another.")
            table = PostgresTable(self._books, name)
            self._books.enrol(table.name)
            self._tables[name] = next((one for one in self._tables.values() if one.name == table.name), table)
        return self._tables[name]

    def _forget_altered(self) -> None:
        self._tables = {name: table for name, table in self._tables.items() if not table.altered}

    def _empty(self, tables: list[PostgresTable]) -> None:
        """In one statement, so that they may refer to each other."""
        if tables:
            deletes = ", ".join(f"d{number} AS (DELETE FROM {table.qualified})" for number, table in enumerate(tables))
            self._database.run(f"WITH {deletes} SELECT")
            self._database.check_deferred()
        for table in tables:
            self._books.forget_tombstones(table.name)

    def _drop_if_made(self, table: PostgresTable) -> None:
        """So that it is typed afresh. One that a view or a foreign key needs stays, empty."""
        if table.made:
            with suppress(psycopg.errors.DependentObjectsStillExist), self._database.connection.transaction():
                self._database.run(f"DROP TABLE {table.qualified}")

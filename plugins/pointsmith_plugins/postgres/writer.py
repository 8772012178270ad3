"""The sink's transactions: one for each commit, or one for a whole full load or refresh."""

import json
import pickle
import tempfile
from functools import partial
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from pointsmith import JobContext, PointsmithError, Records, Refusal, SinkRun
from pointsmith.tables.delivered import COMMITS, check_marks, next_commit
from pointsmith.tables.family import RowLander, lineage, links_of
from pointsmith.tables.landing import TableSpec, declare
from pointsmith.tables.series import IDENTITY, KINDS, holds_series, last_of_each, series_columns, series_of
from pointsmith.tables.table import Cells
from pointsmith.tables.targets import replaced_tables
from pointsmith_plugins.postgres import refresh
from pointsmith_plugins.postgres.bookkeeping import DEFINITIONS, MARKS, TOMBSTONES, Bookkeeping
from pointsmith_plugins.postgres.database import Database
from pointsmith_plugins.postgres.isolation import Isolation
from pointsmith_plugins.postgres.lead import Lead
from pointsmith_plugins.postgres.sink import PostgresSettings
from pointsmith_plugins.postgres.table import PostgresTable

_INDEXES = {
    "points": ("entity", "name", "time"),
    "properties": ("entity", "type", "time"),
    "events": ("entity", "time"),
}


class Writer:
    def __init__(self, settings: PostgresSettings, job: JobContext, run: SinkRun) -> None:
        self._job = job
        self._run = run
        self._database = Database(settings.dsn.get_secret_value(), settings.db_schema)
        self._books = Bookkeeping(self._database, job.name, create=settings.create)
        self._replaced = replaced_tables(job.targets)
        self._in_one_transaction = bool(self._replaced) or run.full_refresh
        wanted = settings.on_duplicate
        self._replaces_duplicates = wanted == "replace" if wanted else run.replace_duplicates
        self._lead = Lead()
        self._delivered: dict[str, int] = {}
        """The marks of the last commit. PostgreSQL has lost records if its own are lower."""
        self._uncommitted: dict[str, int] = {}
        self._tables: dict[str, PostgresTable] = {}
        self._unflushed: list[tuple[Records, list[Refusal]]] = []
        self._last_refusals: list[Refusal] = []
        self._load: IO[bytes] | None = None
        """What a full load has flushed so far, to write again if the connection is lost."""

    @property
    def note(self) -> str | None:
        """What the store is to keep for the next run."""
        if not self._delivered:
            return self._lead.note
        return json.dumps(
            json.loads(self._lead.note or "{}") | {"place": self._lead.place, "delivered": self._delivered}
        )

    def begin(self, note: str | None) -> None:
        noted = json.loads(note or "{}")
        delivered = noted.pop("delivered", {})
        with self._database.explained():
            self._database.run("SELECT 1")  # Connects, which settles the schema.
            self._books.prepare()
            self._database.connection.commit()
            self._lead = Lead.resume(json.dumps(noted), self._books)
            # A sink that is pointed at a database where the job has never been starts there from now.
            is_known = noted.get("place") == self._database.place or self._books.has_marks()
            if is_known and not (self._replaced or self._run.accept_loss):
                self._delivered = delivered
                self._check_delivered()
            if self._run.full_refresh:
                self._lock()
                refresh.refuse_shared(
                    self._job.name, self._books, refresh.tables_of(self._job, self._books)[0].values()
                )
            else:
                self._declare()
            self._database.connection.commit()
            for name, columns in _INDEXES.items():
                if self._database.has(name) and holds_series(table := PostgresTable(self._books, name), name):
                    table.index(columns)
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
            if not self._in_one_transaction:
                self._lead.before_commit(marks, self._books)
        self._unflushed.append((records, self._last_refusals))
        return self._last_refusals

    def flush(self) -> None:
        unflushed, self._unflushed = self._unflushed, []
        if not self._in_one_transaction:
            with self._database.explained():
                self._database.commit()
            self._lead.after_commit()
            self._delivered = self._uncommitted or self._delivered
            return
        self._load = self._load or tempfile.TemporaryFile()  # noqa: SIM115
        self._load.seek(0, 2)
        for records, refused in unflushed:
            pickle.dump((records, len(refused)), self._load)

    def finish(self) -> None:
        with self._database.explained():
            if self._in_one_transaction and not self._database.has_committed():
                self._start()
                for name in self._books.untyped:
                    if (table := PostgresTable(self._books, name)).untyped:
                        refresh.drop_unfilled(self._books, table)
                self._database.commit()
        if self._run.full_refresh:
            self._delivered = self._uncommitted

    def count(self) -> dict[str, int]:
        with self._database.explained():
            rows, series = refresh.tables_of(self._job, self._books)
            run, sql = self._database.run, "SELECT count(*) FROM {}"
            counts = {one.name: run(f"{sql.format(one.qualified)} WHERE job = $1", self._job.name) for one in series}
            counts |= {table.name: run(sql.format(table.qualified)) for table in rows.values()}
            self._database.connection.rollback()
        return {name: count for name, [(count,)] in counts.items()}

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
            declare(self._table(name), TableSpec.of(self._job, name))

    def _start(self) -> None:
        """Opens the transaction if it is not open. Readers see a full load's old rows until it commits."""
        if self._database.in_transaction:
            return
        self._unflushed.clear()
        self._lock()
        self._check_delivered()
        if self._run.full_refresh:
            self._start_afresh()
        else:
            self._empty([table for table in map(self._table, self._replaced) if table.fields is not None])
        if self._load:
            end = self._load.seek(0, 2)
            self._load.seek(0)
            while self._load.tell() < end:
                records, refused = pickle.load(self._load)
                if len(self._write(records, records.marks())) > refused:
                    raise PointsmithError("PostgreSQL changed while its connection was lost. Run the full load again.")

    def _start_afresh(self) -> None:
        self._books.untyped = {}
        rows, series = refresh.tables_of(self._job, self._books)
        self._clear(rows)
        for table in series:
            self._database.run(f"DELETE FROM {table.qualified} WHERE job = $1", self._job.name)
        self._books.forget_marks()
        self._declare()

    def _clear(self, tables: dict[str, PostgresTable]) -> None:
        refresh.refuse_shared(self._job.name, self._books, tables.values())
        self._empty(list(tables.values()))
        for name, table in tables.items():
            self._books.untyped[table.name] = refresh.untype(self._books, table, TableSpec.of(self._job, name))
        self._tables.clear()

    def _check_delivered(self) -> None:
        if self._delivered and self._database.has(MARKS):
            check_marks(f"PostgreSQL ({self._database.place})", self._books.marks(self._delivered), self._delivered)

    def _write(self, records: Records, marks: dict[str, int]) -> list[Refusal]:
        moved = marks or next_commit(self._books.marks([COMMITS]))
        saved = self._books.advance(moved)
        self._uncommitted = dict(moved) if MARKS in self._books.present else {}
        fresh = records.after(saved if marks else {}).after(self._lead.marks)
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
            refused += self._write_rows(rows)
        return refused

    def _write_rows(self, rows: pa.Table) -> list[Refusal]:
        names, links = set(rows["table"].unique().to_pylist()), links_of(self._job)
        for name in sorted(names | {child for child in links if names.intersection(lineage(links, child))}):
            table = self._table(name)  # Its lock has to outlast the savepoints.
            if self._run.full_refresh and table.name not in self._books.untyped:
                self._clear({name: table} if table.fields is not None else {})  # Nothing said that the job writes here.
                self._books.untyped.setdefault(table.name, [])
        lander = RowLander(self._job, rows, self._table)

        def undone() -> None:
            self._forget_altered()
            lander.undo()

        return Isolation(self._database, "row", lander.land, undone).run(rows, self._may_wait)

    def _write_series(self, name: str, records: pa.Table) -> list[Refusal]:
        table = self._table(name)
        is_new = table.fields is None
        records = series_columns(table, name, records, self._job.name)
        if is_new:
            table.index(_INDEXES[name])
        for part in (last_of_each(name, records) if self._replaces_duplicates else records).to_batches(16_384):
            times = part["time"].cast(pa.string()).to_pylist()
            cells = Cells(range(len(part)), part.drop_columns("time").to_pydict() | {"time": times})
            if self._replaces_duplicates:
                table.delete(cells.select(IDENTITY[name]))
            table.insert(cells)
        return []

    def _may_wait(self, row: pa.Table) -> bool:
        """Not in a merge that only the order of arrival decides."""
        target = TableSpec.of(self._job, row["table"][0].as_py()).target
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
        """In one statement, so that they may refer to each other. PostgreSQL allows no rule in such a statement."""
        deletes = {f"DELETE FROM {table.qualified}": table.traits.has_rules for table in tables}
        for delete in filter(deletes.get, deletes):
            self._database.run(delete)
        if together := [f"d{number} AS ({delete})" for number, delete in enumerate(deletes) if not deletes[delete]]:
            self._database.run(f"WITH {', '.join(together)} SELECT")
        if tables:
            self._database.check_deferred()
        for table in tables:
            self._books.forget_tombstones(table.name)

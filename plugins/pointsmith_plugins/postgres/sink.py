"""The `postgres` sink. It has a transaction for each commit, or one for a whole full load, refresh or replacement."""

import pickle
import tempfile
from contextlib import closing
from functools import partial
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from pointsmith import JobContext, PointsmithError, Records, Refusal, Replacement
from pointsmith.kit import require, to_datetime
from pointsmith.tables import SERIES, Cells, Origins, RowLander, TableSink, UnusableTable, by_replacing, holds_series

require("psycopg", "postgres")

# ruff: noqa: E402
from pointsmith_plugins.postgres import refresh, reprocess
from pointsmith_plugins.postgres.access import check_access
from pointsmith_plugins.postgres.bookkeeping import DEFINITIONS, MARKS, TOMBSTONES, Bookkeeping
from pointsmith_plugins.postgres.checkpoint import Checkpoint
from pointsmith_plugins.postgres.database import DURABLY, Database
from pointsmith_plugins.postgres.isolation import Isolation
from pointsmith_plugins.postgres.settings import PostgresSettings
from pointsmith_plugins.postgres.table import PostgresTable

_INDEXES = {
    "points": ("entity", "name", "time"),
    "properties": ("entity", "type", "time"),
    "events": ("entity", "time"),
}
_BULK = 200
"""Fewer records go a row at a time, which gives a better reason for one that is refused."""


class PostgresSink(TableSink[PostgresSettings]):
    stages_replacement = True

    def __init__(self, settings: PostgresSettings, job: JobContext) -> None:
        super().__init__(settings, job)
        self._database = Database(settings.dsn.get_secret_value(), settings.db_schema)
        self._load: IO[bytes] | None = None
        """What a full load has flushed so far, to write again if the connection is lost."""
        self._expiry: int | None = None
        """An `expire` that waits for the full load to end."""

    def begin(self) -> None:
        self.close()
        origins = Origins(self.job.name, self.run.replacement)
        self._bookkeeping = Bookkeeping(self._database, origins, create=self.settings.create)
        self._tables: dict[str, PostgresTable] = {}
        self._unflushed: list[tuple[Records, list[Refusal]]] = []
        self._is_swapped = False
        with self._database.explained():
            self._database.run("SELECT 1")  # Connects, which settles the schema.
            self._bookkeeping.prepare()
            self._database.connection.commit()
            if self.settings.create and self.settings.origins:
                reprocess.add_origins(self._bookkeeping, self.tables)
            self._saved = Checkpoint.resume(None if self.starts_over else self.checkpoint, self._bookkeeping)
            if self._is_one_transaction or self.run.accept_loss:
                self._saved.delivered = self._saved.committed = {}
            self._check_delivered()
            if self.run.full_refresh:
                self._lock()
                refresh.refuse_shared(self._bookkeeping, refresh.tables_of(self.tables, self._bookkeeping)[0].values())
            else:
                self._declare()
            self._database.connection.commit()
            for name, columns in _INDEXES.items():
                if self._database.has(name) and holds_series(table := PostgresTable(self._bookkeeping, name), name):
                    table.index(columns)
                self._database.connection.commit()
        if self.run.accept_loss or self.run.replacement:
            self.checkpoint = self._saved.text
        targets = (self.tables.spec(name).target for name in self.tables.declared)
        if any(one.delete_when and one.order_by for one in targets) and TOMBSTONES not in self._bookkeeping.present:
            raise PointsmithError(
                "delete_when needs a table that remembers deletions, and the sink has `create: false`. "
                f"Run this in PostgreSQL: {self._bookkeeping.definition(TOMBSTONES)};"
            )

    def write(self, records: Records) -> list[Refusal]:
        with self._database.explained():
            if not self._database.in_transaction:
                self._saved.settle(self._bookkeeping)
            self._start()
            marks = records.marks()
            refusals = self._write(records, marks)
            self._saved.pending = marks
            if not self._is_one_transaction:
                self._saved.before_commit(self._bookkeeping)
                self.checkpoint = self._saved.text
        self._unflushed.append((records, refusals))
        return refusals

    def flush(self) -> None:
        unflushed, self._unflushed = self._unflushed, []
        if not self._is_one_transaction:
            with self._database.explained():
                self._database.connection.commit()
            self._saved.after_commit(self._bookkeeping)
            self.checkpoint = self._saved.text
            return
        self._load = self._load or tempfile.TemporaryFile()  # noqa: SIM115
        self._load.seek(0, 2)
        for records, refused in unflushed:
            pickle.dump((records, len(refused)), self._load)

    def finish(self) -> None:
        with self._database.explained():
            if self._is_one_transaction and not self._is_swapped and not self._saved.settle(self._bookkeeping):
                self._start()
                for name in self._bookkeeping.untyped:
                    if (table := PostgresTable(self._bookkeeping, name)).untyped:
                        refresh.drop_unfilled(self._bookkeeping, table)
                self._saved.before_commit(self._bookkeeping)
                self._database.connection.commit()
                self._saved.after_commit(self._bookkeeping)
        self._is_swapped = True  # `finish` comes again if `expire` loses the connection.
        self.checkpoint = self._saved.text
        if self._expiry is not None:
            self.expire(self._expiry)

    def holds(self, records: Records) -> bool:
        if self._is_one_transaction:
            return False
        with self._database.explained():
            self._database.connection.rollback()
            self._saved.settle(self._bookkeeping)
            self._database.lock("job", self.job.name)  # Waits for a commit that is still under way.
            saved = self._bookkeeping.marks(records.marks())
            self._database.connection.rollback()
        return len(self._saved.unseen(records.after(saved))) < len(records)

    def cannot_replace(self, replacement: Replacement) -> str | None:
        if reason := self.why_not_replace(records_origins=self.settings.origins):
            return reason
        with self._database.explained():
            reason = reprocess.why_not(self._bookkeeping, self.tables, Origins(self.job.name, replacement))
            self._database.connection.rollback()
        return reason

    def expire(self, before: int) -> None:
        if self._database.in_transaction:
            self._expiry = before  # A full load is under way, and a commit now would show half of it.
            return
        with self._database.explained():
            for name in "points", "events":
                if self._database.has(name) and holds_series(table := PostgresTable(self._bookkeeping, name), name):
                    table.index(("job", "time"))
                    self._database.connection.commit()
                    table.expire(self.job.name, to_datetime(before))
            self._database.connection.rollback()

    def check(self) -> str:
        database = Database(self.settings.dsn.get_secret_value(), self.settings.db_schema)
        with closing(database), database.explained():
            return check_access(database, self.tables.declared, create=self.settings.create)

    def count(self) -> dict[str, int]:
        with self._database.explained():
            rows, series = refresh.tables_of(self.tables, self._bookkeeping)
            run, sql = self._database.run, "SELECT count(*) FROM {}"
            counts = {one.name: run(f"{sql.format(one.qualified)} WHERE job = $1", self.job.name) for one in series}
            counts |= {table.name: run(sql.format(table.qualified)) for table in rows.values()}
            self._database.connection.rollback()
        return {name: count for name, [(count,)] in counts.items()}

    def close(self) -> None:
        self._database.close()
        if self._load:
            self._load.close()
            self._load = None

    @property
    def _is_one_transaction(self) -> bool:
        return self.is_full_load or self.starts_over

    def _lock(self) -> None:
        self._tables.clear()
        self._database.lock("job", self.job.name)
        self._database.run(f"SET CONSTRAINTS ALL DEFERRED; {DURABLY}")

    def _declare(self) -> None:
        self._lock()
        for name in self.tables.declared:
            self.tables.spec(name).declare(self._table(name))

    def _start(self) -> None:
        """Opens the transaction if it is not open. Readers see a full load's old rows until it commits."""
        if self._database.in_transaction:
            return
        self._unflushed.clear()
        self._lock()
        self._check_delivered()
        if self.run.full_refresh:
            self._start_afresh()
        elif self.run.replacement:
            self._remove_replaced()
        else:
            self._empty([table for table in map(self._table, self.tables.replaced) if table.fields is not None])
        if self._load:
            end = self._load.seek(0, 2)
            self._load.seek(0)
            while self._load.tell() < end:
                records, refused = pickle.load(self._load)
                if len(self._write(records, records.marks())) > refused:
                    raise PointsmithError("PostgreSQL changed while its connection was lost. Run the full load again.")

    def _start_afresh(self) -> None:
        self._bookkeeping.untyped = {}
        rows, series = refresh.tables_of(self.tables, self._bookkeeping)
        self._clear(rows)
        for table in series:
            self._database.run(f"DELETE FROM {table.qualified} WHERE job = $1", self.job.name)
        self._bookkeeping.forget_marks()
        self._declare()

    def _remove_replaced(self) -> None:
        tables = reprocess.tables_to_search(self._bookkeeping, self.tables)
        ranges = self._bookkeeping.origins.ranges.to_pydict().values()
        self._delete(tables, reprocess.IN_RANGES, *ranges)
        if self._bookkeeping.tombstones_have_origins:
            self._database.run(f"DELETE FROM {self._database.qualified(TOMBSTONES)} {reprocess.IN_RANGES}", *ranges)
        self._bookkeeping.rewind()

    def _clear(self, tables: dict[str, PostgresTable]) -> None:
        refresh.refuse_shared(self._bookkeeping, tables.values())
        self._empty(list(tables.values()))
        for name, table in tables.items():
            self._bookkeeping.untyped[table.name] = refresh.untype(self._bookkeeping, table, self.tables.spec(name))
        self._tables.clear()

    def _check_delivered(self) -> None:
        if self._saved.delivered and self._database.has(MARKS):
            self.check_marks(
                f"PostgreSQL ({self._database.place})",
                self._bookkeeping.marks(self._saved.delivered),
                self._saved.delivered,
            )

    def _write(self, records: Records, marks: dict[str, int]) -> list[Refusal]:
        saved = self._bookkeeping.advance(marks)
        fresh = records if self.run.replacement else self._saved.unseen(records.after(saved))
        rows = fresh.rows
        if self.tables.replaced and len(rows) < len(records.rows):
            replaced = pc.field("table").isin(self.tables.replaced)
            rows = pa.concat_tables([records.rows.filter(replaced), rows.filter(~replaced)])
            rows = rows.sort_by([("message", "ascending"), ("group", "ascending")])
        refused = []
        for name, series in SERIES.items():
            if not len(part := getattr(fresh, name)):
                continue
            try:
                self._table(name)
                isolation = Isolation(
                    self._database, series.kind, partial(self._write_series, name), self._forget_altered
                )
                refused += isolation.run(part, lambda _: False)
            except UnusableTable as error:
                refused += error.refusals(series.kind, part)
        if len(rows):
            refused += self._write_rows(rows)
        return refused

    def _write_rows(self, rows: pa.Table) -> list[Refusal]:
        names, links = set(rows["table"].unique().to_pylist()), self.tables.links
        for name in sorted(names | {child for child in links if names.intersection(self.tables.lineage(child))}):
            try:
                table = self._row_table(name)  # Its lock has to outlast the savepoints.
            except UnusableTable:
                continue  # The lander refuses its rows.
            if self.run.full_refresh and table.name not in self._bookkeeping.untyped:
                self._clear({name: table} if table.fields is not None else {})  # Nothing said that the job writes here.
                self._bookkeeping.untyped.setdefault(table.name, [])
        lander = RowLander(self.tables, rows, self._row_table)

        def undone() -> None:
            self._forget_altered()
            lander.undo()

        return Isolation(self._database, "row", lander.land, undone).run(rows, self._may_wait)

    def _write_series(self, name: str, records: pa.Table) -> list[Refusal]:
        table = self._table(name)
        for alike, replaces in by_replacing(records, self.replaces_duplicates):
            is_new = table.fields is None
            prepared = SERIES[name].prepare(table, alike, self.job.name, deduplicate=replaces)
            if is_new:
                table.index(_INDEXES[name])
            for part in prepared.to_batches(16_384):
                part = part.set_column(part.column_names.index("time"), "time", _as_text(part["time"]))
                if replaces:
                    table.delete(_cells(part.select(SERIES[name].identity)))
                if table.takes_copy and len(part) >= _BULK:
                    table.copy_columns(part)
                else:
                    table.insert(_cells(part))
        return []

    def _may_wait(self, row: pa.Table) -> bool:
        """Not in a merge that only the order of arrival decides."""
        target = self.tables.spec(row["table"][0].as_py()).target
        return target.mode != "merge" or bool(target.order_by)

    def _table(self, name: str) -> PostgresTable:
        if name not in self._tables:
            if name in DEFINITIONS:
                raise UnusableTable(f"The table name {name!r} is the PostgreSQL sink's own. Choose another.")
            table = PostgresTable(self._bookkeeping, name)
            table.require()
            table.wants_origins = self.settings.origins and name not in self.tables.replaced
            if self.run.replacement and (reason := reprocess.why_not_in(self._bookkeeping, table, to_write=True)):
                raise UnusableTable(reason)
            self._bookkeeping.enrol(table.name)
            self._tables[name] = next((one for one in self._tables.values() if one.name == table.name), table)
        return self._tables[name]

    def _row_table(self, name: str) -> PostgresTable:
        if (table := self._table(name)).made and holds_series(table, name) and name not in self.tables.declared:
            raise UnusableTable(f"The PostgreSQL table {table.qualified} holds {name}. Give the rows another.")
        return table

    def _forget_altered(self) -> None:
        self._tables = {name: table for name, table in self._tables.items() if not table.altered}

    def _empty(self, tables: list[PostgresTable]) -> None:
        self._delete(tables)
        for table in tables:
            self._bookkeeping.forget_tombstones(table.name)

    def _delete(self, tables: list[PostgresTable], which: str = "", *values: object) -> None:
        """In one statement, so that they may refer to each other. PostgreSQL allows no rule in such a statement."""
        deletes = {f"DELETE FROM {table.qualified} {which}": table.traits.has_rules for table in tables}
        for delete in filter(deletes.get, deletes):
            self._database.run(delete, *values)
        if together := [f"d{number} AS ({delete})" for number, delete in enumerate(deletes) if not deletes[delete]]:
            self._database.run(f"WITH {', '.join(together)} SELECT", *values)
        if tables:
            self._database.check_deferred()


def _as_text(times: pa.Array) -> pa.Array:
    """Points share their times, and each is spelt once."""
    coded = times.dictionary_encode()
    return coded.dictionary.cast(pa.string()).take(coded.indices)


def _cells(records: pa.RecordBatch) -> Cells:
    return Cells(range(len(records)), records.to_pydict())

"""A full refresh empties the job's tables and types them afresh, in place, so that indexes, grants and views stay.

It runs inside the load's one transaction. A column is altered only if the new rows need another type.
"""

from collections.abc import Iterable

from pointsmith import JobError
from pointsmith.tables import (
    SERIES,
    JobTables,
    StoredColumn,
    TableSpec,
    holds_series,
    quoted,
    to_notes,
)
from pointsmith_plugins.postgres.bookkeeping import TABLES, Bookkeeping
from pointsmith_plugins.postgres.catalog import columns_in_use
from pointsmith_plugins.postgres.table import PostgresTable


def tables_of(job: JobTables, bookkeeping: Bookkeeping) -> tuple[dict[str, PostgresTable], list[PostgresTable]]:
    """The job's row tables, by the job's names for them, and the tables of points, properties and events."""
    written = [name for name, jobs in bookkeeping.writers().items() if bookkeeping.job in jobs]
    rows: dict[str, PostgresTable] = {}
    series = []
    for name in dict.fromkeys([*job.declared, *written, *filter(bookkeeping.database.has, SERIES)]):
        table = PostgresTable(bookkeeping, name)
        is_known = name in written or name in job.declared
        if holds_series(table, name):
            series.append(table)
        elif is_known and table.fields is not None and all(table.name != other.name for other in rows.values()):
            rows[name] = table
    return rows, series


def refuse_shared(bookkeeping: Bookkeeping, tables: Iterable[PostgresTable]) -> None:
    writers = bookkeeping.writers()
    for table in tables:
        if others := set(writers.get(table.name, ())) - {bookkeeping.job}:
            raise JobError(
                f"--full-refresh would also remove the rows that the job {min(others)!r} wrote to "
                f"{table.qualified}. If that is meant, delete the table's line in {TABLES} first."
            )


def untype(bookkeeping: Bookkeeping, table: PostgresTable, spec: TableSpec) -> list[StoredColumn]:
    """Forgets the types of an emptied table's columns, and returns those columns. One that a view needs stays."""
    _, pinned = columns_in_use(bookkeeping.database, table.name)
    free = [field for field in table.fields or () if field.origin != "foreign" and field.name not in pinned]
    kept = [field for field in table.fields or () if field not in free]
    # With a column left, `on_change: reject` would take the table as settled, and refuse every other key.
    if not table.made or (kept and spec.target.on_change == "reject" and not spec.columns):
        return []
    bookkeeping.note(table.name, made=True, columns=to_notes(kept))
    return free


def drop_unfilled(bookkeeping: Bookkeeping, table: PostgresTable) -> None:
    """Drops the untyped columns that the new rows did not fill, unless no row came or something needs them."""
    used, _ = columns_in_use(bookkeeping.database, table.name)
    filled = table.fields or []
    kept = [field for field in table.untyped if field.name in used or not filled]
    for field in table.untyped:
        if field not in kept:
            bookkeeping.database.check_deferred()
            bookkeeping.database.run(f"ALTER TABLE {table.qualified} DROP COLUMN {quoted(field.name)}")
    bookkeeping.note(table.name, made=True, columns=to_notes([*filled, *kept]))

"""A full refresh empties the job's tables and types them afresh, in place, so that indexes, grants and views stay.

It runs inside the load's one transaction. A column is altered only if the new rows need another type.
"""

from collections.abc import Iterable

from pointsmith import JobContext, JobError
from pointsmith.tables.fields import StoredColumn, to_notes
from pointsmith.tables.landing import TableSpec
from pointsmith.tables.names import quoted
from pointsmith.tables.series import SERIES, holds_series
from pointsmith_plugins.postgres.bookkeeping import TABLES, Bookkeeping
from pointsmith_plugins.postgres.catalog import columns_in_use
from pointsmith_plugins.postgres.table import PostgresTable


def tables_of(job: JobContext, books: Bookkeeping) -> tuple[dict[str, PostgresTable], list[PostgresTable]]:
    """The job's row tables, by the job's names for them, and the tables of points, properties and events."""
    written = [name for name, jobs in books.writers().items() if job.name in jobs]
    rows: dict[str, PostgresTable] = {}
    series = []
    for name in dict.fromkeys([*job.columns, *job.targets, *written, *filter(books.database.has, SERIES)]):
        table = PostgresTable(books, name)
        is_known = name in written or name in job.columns or name in job.targets
        if holds_series(table, name):
            series.append(table)
        elif is_known and table.fields is not None and all(table.name != other.name for other in rows.values()):
            rows[name] = table
    return rows, series


def refuse_shared(job: str, books: Bookkeeping, tables: Iterable[PostgresTable]) -> None:
    writers = books.writers()
    for table in tables:
        if others := set(writers.get(table.name, ())) - {job}:
            raise JobError(
                f"--full-refresh would also remove the rows that the job {min(others)!r} wrote to "
                f"{table.qualified}. If that is meant, delete the table's line in {TABLES} first."
            )


def untype(books: Bookkeeping, table: PostgresTable, plan: TableSpec) -> list[StoredColumn]:
    """Forgets the types of an emptied table's columns, and returns those columns. One that a view needs stays."""
    _, pinned = columns_in_use(books.database, table.name)
    free = [field for field in table.fields or () if field.origin != "foreign" and field.name not in pinned]
    kept = [field for field in table.fields or () if field not in free]
    # With a column left, `on_change: reject` would take the table as settled, and refuse every other key.
    if not table.made or (kept and plan.target.on_change == "reject" and not plan.columns):
        return []
    books.note(table.name, made=True, columns=to_notes(kept))
    return free


def drop_unfilled(books: Bookkeeping, table: PostgresTable) -> None:
    """Drops the untyped columns that the new rows did not fill, unless no row came or something needs them."""
    used, _ = columns_in_use(books.database, table.name)
    filled = table.fields or []
    kept = [field for field in table.untyped if field.name in used or not filled]
    for field in table.untyped:
        if field not in kept:
            books.database.check_deferred()
            books.database.run(f"ALTER TABLE {table.qualified} DROP COLUMN {quoted(field.name)}")
    books.note(table.name, made=True, columns=to_notes([*filled, *kept]))

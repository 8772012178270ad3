"""`--reprocess`: which tables say where their rows came from, and so can give up those of some messages."""

from pointsmith.tables import SERIES, JobTables, Origins, holds_series
from pointsmith_plugins.postgres import refresh
from pointsmith_plugins.postgres.bookkeeping import ADD_ORIGINS, TABLES, TOMBSTONES, Bookkeeping, lacks_origins
from pointsmith_plugins.postgres.table import PostgresTable

_STREAM, _SEQUENCE = Origins.COLUMNS
IN_RANGES = (
    "USING unnest($1::bigint[], $2::bigint[], $3::bigint[]) AS replaced (stream, start, stop) "
    f"WHERE {_STREAM} = replaced.stream AND {_SEQUENCE} >= replaced.start AND {_SEQUENCE} < replaced.stop"
)
"""The rest of a DELETE. It takes the columns of `Origins.ranges`."""

_WITH_ORIGINS = f"""
    SELECT relname FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid
    WHERE relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = $1::name) AND attname = '{_STREAM}'
    AND relkind IN ('r', 'p') AND NOT relispartition AND has_table_privilege(pg_class.oid, 'DELETE')
"""


def add_origins(bookkeeping: Bookkeeping, job: JobTables) -> None:
    """To the job's tables that the sink made without them. It commits, so as to hold one table's lock at a time."""
    database = bookkeeping.database
    older = (
        f"SELECT name, jobs FROM {database.qualified(TABLES)} WHERE made AND ($1 = ANY(jobs) OR name = ANY($2)) "
        "AND relation = to_regclass(format('%I.%I', $3::text, name)) "
        f"AND {lacks_origins('relation')}"
    )
    arguments = bookkeeping.job, [*SERIES, *job.declared], database.schema
    for name in {name for name, _ in database.run(older, *arguments)} - set(job.replaced):
        database.lock("table", name)
        if jobs := dict(database.run(older, *arguments)).get(name):
            database.run(f"ALTER TABLE {database.qualified(name)} {ADD_ORIGINS}")
            bookkeeping.note_unrecorded(jobs)
        database.connection.commit()


def tables_to_search(bookkeeping: Bookkeeping, job: JobTables) -> list[PostgresTable]:
    """With `create: false`, nothing lists the tables that a script has written to. The hashes tell jobs apart."""
    database = bookkeeping.database
    rows, series = refresh.tables_of(job, bookkeeping)
    tables = {table.name: table for table in (*rows.values(), *series) if table.origins}
    names = () if bookkeeping.create else {name for (name,) in database.run(_WITH_ORIGINS, database.schema)}
    others = (PostgresTable(bookkeeping, name) for name in sorted(names) if name not in (*tables, TOMBSTONES))
    return [*tables.values(), *(table for table in others if table.origins)]


def why_not(bookkeeping: Bookkeeping, job: JobTables, origins: Origins) -> str | None:
    database = bookkeeping.database
    rows, series = refresh.tables_of(job, bookkeeping)
    if reason := next(filter(None, (why_not_in(bookkeeping, table) for table in (*rows.values(), *series))), None):
        return reason
    targets = (job.spec(name).target for name in job.declared)
    if any(one.delete_when and one.order_by for one in targets) and not bookkeeping.tombstones_have_origins:
        return _lacks_columns(database.qualified(TOMBSTONES))
    streams = origins.replacement.ranges if origins.replacement else ()
    return origins.why_not_after(bookkeeping.unrecorded(streams), f"PostgreSQL ({database.place})")


def why_not_in(bookkeeping: Bookkeeping, table: PostgresTable, *, to_write: bool = False) -> str | None:
    if table.fields is None or (table.origins and table.made):
        return None
    is_series, run = holds_series(table, table.name), bookkeeping.database.run
    ours, values = ("job = $1", [bookkeeping.job]) if is_series else ("true", [])
    if not table.origins:
        matters = to_write or not is_series or run(f"SELECT FROM {table.qualified} WHERE {ours} LIMIT 1", *values)
        return _lacks_columns(table.qualified) if matters else None
    if run(f"SELECT FROM {table.qualified} WHERE {ours} AND {_STREAM} IS NULL LIMIT 1", *values):
        return (
            f"{table.qualified} has rows that do not say which message they came from. Load it again with "
            f"--full-refresh, or set {_STREAM} to 0 in those rows if none is from the messages to be replaced."
        )
    return None


def _lacks_columns(table: str) -> str:
    return (
        f"{table} does not say which message each row came from. Give it the bigint columns {_STREAM} and "
        f"{_SEQUENCE} for the future, and load it again with --full-refresh."
    )

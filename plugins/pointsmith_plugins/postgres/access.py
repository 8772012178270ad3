"""`check --connect`: whether the sink could write, found out from the catalog alone."""

from collections.abc import Iterable

from pointsmith import PointsmithError, Unavailable
from pointsmith_plugins.postgres.bookkeeping import DEFINITIONS
from pointsmith_plugins.postgres.database import Database
from pointsmith_plugins.postgres.table import PostgresTable

_SESSION = "SELECT current_user, current_setting('server_version'), current_setting('transaction_read_only')"
_MAY_CREATE = """
    SELECT coalesce(
        (SELECT has_schema_privilege(oid, 'CREATE') FROM pg_namespace WHERE nspname = $1::name),
        has_database_privilege(current_database(), 'CREATE')
    )
"""


def check_access(database: Database, tables: Iterable[str], *, create: bool) -> str:
    [(role, version, read_only)] = database.run(_SESSION)
    if read_only == "on":
        raise Unavailable(f"PostgreSQL ({database.place}) is read-only. Point the sink at the primary server.")
    for table in map(PostgresTable.names.choose, [*tables, *(DEFINITIONS if create else ())]):
        if found := next(filter(database.has, (table, table.lower())), None):
            if not database.run("SELECT has_any_column_privilege($1, 'INSERT')", database.qualified(found))[0][0]:
                raise PointsmithError(
                    f"The role {role!r} may not write to {database.qualified(found)}. Grant it INSERT."
                )
        elif not create:
            raise PointsmithError(
                f"PostgreSQL has no table {database.qualified(table)}. "
                "Create it, or remove `create: false` from the sink."
            )
        elif not database.run(_MAY_CREATE, database.schema)[0][0]:
            raise PointsmithError(
                f"The role {role!r} may not create tables in {database.place}. "
                "Grant it CREATE, or make the tables yourself and give the sink `create: false`."
            )
    return f"signed in to PostgreSQL {version.split()[0]} as {role}, for {database.place}"

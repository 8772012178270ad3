"""The connection, and what its errors mean."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus

from pointsmith import PointsmithError, Unavailable
from pointsmith.kit import redact
from pointsmith.tables import (
    quoted,
)

_DEFAULTS = {"connect_timeout": 10, "keepalives_idle": 30, "keepalives_interval": 10, "application_name": "pointsmith"}
_SESSION = "SET TimeZone = 'UTC'; SET DateStyle = 'ISO'; SET extra_float_digits = 1"
# The position moves on once a commit is answered, so it has to be on disk by then. A stricter setting stays.
DURABLY = "SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'"
# Connection, rollback, resources, lock, shutdown and system errors, and a primary that has become a standby.
_PASSING = ("08", "40", "53", "55P03", "57", "58", "25006", "25P03")
_WRONG_SETTINGS = re.compile(r"authentication failed|does not exist|no password supplied|pg_hba\.conf")
# A restart or a crash changes one of these. After that, the server may give a lost transaction's id to another.
_SERVER_LIFE = "concat(pg_postmaster_start_time(), pg_stat_get_bgwriter_stat_reset_time())"

TransactionId = tuple[int, str]
"""Its number, and the server's life in which it had that number."""


class Database:
    def __init__(self, dsn: str, schema: str | None) -> None:
        self._options: dict[str, Any] = _DEFAULTS | conninfo_to_dict(dsn) | {"client_encoding": "UTF8"}
        self._connection: psycopg.Connection[Any] | None = None
        self.schema = schema or ""

    @property
    def connection(self) -> psycopg.Connection[Any]:
        if self._connection is None:
            # Raw cursors take $1, which leaves a % in a name or an expression alone.
            connection = psycopg.connect(**self._options, cursor_factory=psycopg.RawCursor, prepare_threshold=None)
            self._connection = connection
            connection.execute(_SESSION)
            self.schema = self.schema or self.run("SELECT current_schema()")[0][0] or "public"
            connection.commit()
            connection.isolation_level = psycopg.IsolationLevel.READ_COMMITTED  # What is read after a lock is current.
        return self._connection

    @property
    def in_transaction(self) -> bool:
        return self._connection is not None and self._connection.info.transaction_status != TransactionStatus.IDLE

    @property
    def place(self) -> str:
        """The database and the schema, by whatever address they are reached."""
        return f"{quoted(self.connection.info.dbname)}.{quoted(self.schema)}"

    def run(self, sql: str, *values: object) -> list[Any]:
        cursor = self.connection.execute(sql, values or None)
        return cursor.fetchall() if cursor.description is not None else []

    def qualified(self, table: str) -> str:
        return f"{quoted(self.schema)}.{quoted(table)}"

    def has(self, table: str) -> bool:
        return self.run("SELECT to_regclass($1)", self.qualified(table))[0][0] is not None

    def lock(self, kind: str, name: str) -> None:
        """Keeps other Pointsmith hosts out until the transaction ends. It needs no table and no privilege."""
        self.run("SELECT pg_advisory_xact_lock(hashtextextended($1, 0))", f"pointsmith {kind} {self.qualified(name)}")

    def check_deferred(self) -> None:
        self.run("SET CONSTRAINTS ALL IMMEDIATE; SET CONSTRAINTS ALL DEFERRED")

    def transaction_id(self) -> TransactionId:
        number, life = self.run(f"SELECT txid_current(), {_SERVER_LIFE}")[0]
        return number, life

    def went_through(self, transaction: TransactionId) -> bool | None:
        """Whether a transaction of another connection committed. None if the server can no longer tell."""
        found = self.run(f"SELECT txid_status($1) WHERE {_SERVER_LIFE} = $2", *transaction)
        self.connection.rollback()
        if found == [("in progress",)]:
            raise Unavailable("PostgreSQL has not yet ended the transaction whose connection was lost.")
        return found[0][0] == "committed" if found and found[0][0] else None

    def close(self) -> None:
        """Rolls back what is not committed."""
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turns the driver's errors into the host's, and drops the transaction."""
        try:
            yield
        except psycopg.Error as error:
            self.close()
            text = redact(describe(error))
            if error.sqlstate is None:
                passing = isinstance(error, psycopg.OperationalError) and not _WRONG_SETTINGS.search(text)
            else:
                passing = error.sqlstate.startswith(_PASSING)
            raise (Unavailable if passing else PointsmithError)(f"PostgreSQL: {text}") from error


def describe(error: psycopg.Error) -> str:
    said = filter(None, (error.diag.message_primary or str(error), error.diag.message_detail))
    return " ".join(": ".join([*getattr(error, "__notes__", ()), ". ".join(said)]).split())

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
from pointsmith_plugins.postgres.connection import Connection

_DEFAULTS = {
    "connect_timeout": 10,
    "keepalives_idle": 30,
    "keepalives_interval": 10,
    "keepalives_count": 3,
    "application_name": "pointsmith",
}
# The server's own keepalives free the locks of a connection that the network has dropped.
_SESSION = (
    "SET TimeZone = 'UTC'; SET DateStyle = 'ISO'; SET extra_float_digits = 1; "
    "SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3"
)
# The position moves on once a commit is answered, so it has to be on disk by then. A stricter setting stays.
DURABLY = "SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'"
# Connection, rollback, resources, lock, shutdown and system errors, and a primary that has become a standby.
_PASSING = ("08", "40", "53", "55P03", "57", "58", "25006", "25P03")
_WRONG_SETTINGS = re.compile(
    r"authentication failed|does not exist|no password supplied|pg_hba\.conf|permission denied|not permitted"
)
_SERVER = "(SELECT system_identifier::text FROM pg_control_system())"
# What the checkpoints of earlier releases name a server by. A restart changes it.
_SERVER_LIFE = "concat(pg_postmaster_start_time(), pg_stat_get_bgwriter_stat_reset_time())"
# It writes to the server's log, so its commit waits for the disk. No reader of that log sees the message.
_FLUSH_LOG = (
    f"BEGIN; {DURABLY}; SAVEPOINT s; SELECT pg_logical_emit_message(true, 'pointsmith', ''); ROLLBACK TO s; COMMIT"
)

TransactionId = tuple[int, str]
"""Its number, and the server on which it has that number."""


class Database:
    def __init__(self, dsn: str, schema: str | None) -> None:
        self._options: dict[str, Any] = _DEFAULTS | conninfo_to_dict(dsn) | {"client_encoding": "UTF8"}
        self._connection: Connection | None = None
        self._second: Connection | None = None
        self.schema = schema or ""

    @property
    def connection(self) -> Connection:
        if self._connection is None:
            # Raw cursors take $1, which leaves a % in a name or an expression alone.
            connection = self._connect(cursor_factory=psycopg.RawCursor)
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
        """The open transaction's id, by which `went_through` knows it even after the server has crashed."""
        number, server = self.run(f"SELECT txid_current(), {_SERVER}")[0]
        # After a crash the server gives out again the numbers that its log does not show, so put a later one there.
        self._second = self._second or self._connect(autocommit=True)
        self._second.execute(_FLUSH_LOG)
        return number, server

    def went_through(self, transaction: TransactionId) -> bool | None:
        """Whether a transaction of another connection committed. None if this server cannot tell."""
        # A server that was restored from a backup may not have reached the number, and then txid_status fails.
        sql = f"SELECT txid_status($1) WHERE $2 IN ({_SERVER}, {_SERVER_LIFE}) AND $1 < txid_current()"
        found = self.run(sql, *transaction)
        self.connection.rollback()
        if found == [("in progress",)]:
            raise Unavailable("PostgreSQL has not yet ended the transaction whose connection was lost.")
        return found[0][0] == "committed" if found and found[0][0] else None

    def close(self) -> None:
        """Rolls back what is not committed."""
        for connection in filter(None, (self._connection, self._second)):
            connection.close()
        self._connection = self._second = None

    def _connect(self, **options: Any) -> Connection:
        connection = Connection.connect(**self._options, **options, prepare_threshold=None)
        connection.options = self._options
        return connection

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

"""A connection that gives up on a silent server, and waits for a busy one."""

from collections.abc import Generator
from time import monotonic
from typing import Any

import psycopg
from psycopg.errors import ConnectionTimeout

PATIENCE = 15.0
"""Seconds of silence before the server is asked whether it is still at work."""

# Any session of the role counts, since behind a pooler there is no telling which is ours.
_AT_WORK = """
    SELECT FROM pg_stat_activity WHERE usename = session_user AND datname = current_database()
    AND pid <> pg_backend_pid() AND state NOT LIKE 'idle%' AND wait_event_type IS DISTINCT FROM 'Client'
"""


class Connection(psycopg.Connection[Any]):
    """A fixed timeout would also end a long DELETE, or a wait for a lock."""

    options: dict[str, Any] | None = None
    """How to make a second connection, for asking. Without them, silence alone ends this one."""

    def wait(self, gen: Any, *arguments: Any, **options: Any) -> Any:
        return super().wait(self._watched(gen), *arguments, **options)

    def _watched(self, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """psycopg sends what the socket is ready for, which several times a second is nothing."""
        heard, doubts = monotonic(), 0
        try:
            wanted = next(steps)
            while True:
                if ready := (yield wanted):
                    heard, doubts = monotonic(), 0
                elif monotonic() - heard > PATIENCE:
                    # It takes two, as the statement may have ended just before the question.
                    heard, doubts = monotonic(), 0 if self._is_at_work() else doubts + 1
                    if doubts == 2:
                        self.close()
                        raise ConnectionTimeout("the server has stopped answering")
                wanted = steps.send(ready)
        except StopIteration as done:
            return done.value

    def _is_at_work(self) -> bool:
        if self.options is None:
            return False
        try:
            with Connection.connect(**self.options, autocommit=True) as other:
                return bool(other.execute(_AT_WORK).fetchall())
        except psycopg.Error as error:
            return not isinstance(error, ConnectionTimeout)  # A server that turns it away is not silent.

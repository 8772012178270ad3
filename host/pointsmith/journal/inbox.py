"""Messages from a source that has no position, from their arrival until a commit has their records."""

import json
import sqlite3
from collections.abc import Callable, Sequence

from pointsmith.api.message import Batch
from pointsmith.base.times import clock
from pointsmith.journal import memory
from pointsmith.journal.database import Database
from pointsmith.journal.messages import pack_messages, unpack_messages

_MOST_ROWS = 50


class Inbox:
    """A row holds the messages of one write. A position is a row's id, and the number of its messages that are done."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._empty_from: int | None = None
        """No row has this id or a higher one. It saves a query each time that a waiting reader wakes."""

    def add(self, batches: Sequence[Batch], also: Callable[[sqlite3.Connection], object] | None = None) -> None:
        """`also` writes in the same transaction."""
        blob = pack_messages(batches)
        with self._database.writing() as connection:
            # An id is never used again, although the rows before it are gone, or the journal is an older copy.
            row = max(self._database.value("SELECT max(id) + 1 FROM inbox") or 0, self.position()[0] + 1, clock())
            connection.execute("INSERT INTO inbox VALUES (?, ?, ?)", [row, sum(map(len, batches)), blob])
            if also:
                also(connection)
            self._empty_from = None

    def position(self) -> tuple[int, int]:
        """As the last commit left it."""
        select = "SELECT value FROM memory WHERE kind = ? AND key = ?"
        row, done = json.loads(self._database.value(select, memory.JOB, memory.INBOX.encode()) or "[0, 0]")
        return row, done

    def rows_from(self, first: int, wait: float) -> list[int]:
        """The ids of the next rows. If there is none, it waits that many seconds for one."""
        select = f"SELECT id FROM inbox WHERE id >= ? ORDER BY id LIMIT {_MOST_ROWS}"

        def look() -> list[int]:
            if first == self._empty_from:
                return []
            if not (found := self._database.query(select, first)):
                self._empty_from = first
            return [row for (row,) in found]

        with self._database.changed:
            return self._database.changed.wait_for(look, wait)

    def read(self, row: int) -> list[Batch]:
        with self._database.explained():
            return unpack_messages(self._database.value("SELECT messages FROM inbox WHERE id = ?", row))

    def count(self) -> int:
        """The messages that wait."""
        with self._database.changed:
            row, done = self.position()
            return self._database.value("SELECT sum(count - (id = ?) * ?) FROM inbox", row, done) or 0

    def oldest(self) -> int | None:
        """When the first of them was written, in microseconds since 1970."""
        written: int | None = self._database.value("SELECT min(id) FROM inbox")
        return written

    def trim(self, connection: sqlite3.Connection, position: str) -> None:
        row, done = json.loads(position)
        connection.execute("DELETE FROM inbox WHERE id < ?1 OR (id = ?1 AND count <= ?2)", [row, done])

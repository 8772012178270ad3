"""The records of a `--reprocess`. They count for nothing until one commit names them, and go when that does."""

import sqlite3
from collections.abc import Iterator

from pointsmith.journal.commits import Commit, pack_commit, unpack_commit
from pointsmith.journal.database import Database


class Parts:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, part: Commit) -> None:
        body = pack_commit(part)
        with self._database.writing() as connection:
            connection.execute("INSERT INTO parts VALUES (NULL, ?, ?)", [part.author, body])

    def of(self, commit: Commit, *, by_store: bool) -> Iterator[Commit]:
        select = "SELECT id, body FROM parts WHERE author = ? AND id > ? ORDER BY id LIMIT 1"
        done = 0
        while found := self._database.query(select, commit.author, done):
            [(done, body)] = found
            with self._database.explained():
                part = unpack_commit(body, commit.number, by_store=by_store)
            yield part

    def size(self) -> int:
        return self._database.value("SELECT sum(length(body)) FROM parts") or 0

    def name(self, connection: sqlite3.Connection, number: int, author: str) -> None:
        connection.execute("INSERT INTO replacements VALUES (?, ?)", [number, author])

    def drop_delivered(self, connection: sqlite3.Connection) -> None:
        is_delivered = "FROM replacements WHERE number NOT IN (SELECT number FROM commits)"
        for (author,) in connection.execute(f"SELECT author {is_delivered}").fetchall():
            connection.execute("DELETE FROM parts WHERE author = ?", [author])
            connection.execute("DELETE FROM replacements WHERE author = ?", [author])

    def drop_unnamed(self) -> None:
        is_unnamed = "FROM parts WHERE author NOT IN (SELECT author FROM replacements)"
        if self._database.value(f"SELECT 1 {is_unnamed} LIMIT 1"):
            with self._database.writing() as connection:
                connection.execute(f"DELETE {is_unnamed}")

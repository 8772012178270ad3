"""The journal's file and its format. A change of format needs a new version, and a migration from the one before."""

import errno
import hashlib
import os
import re
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from pointsmith.base.errors import PointsmithError, Unavailable

FORMAT_VERSION = 2
"""Version 1 had no commits in files and no grouped points, and is otherwise the same."""

_APPLICATION_ID = int.from_bytes(b"PtSm")
_TABLES = (
    "facts (name TEXT PRIMARY KEY, value) WITHOUT ROWID",
    "memory (kind TEXT NOT NULL, key BLOB NOT NULL, value TEXT NOT NULL, UNIQUE (kind, key))",
    "commits (number INTEGER PRIMARY KEY, staged INTEGER NOT NULL, body BLOB NOT NULL)",
    "pending (sink INTEGER, number INTEGER, records INTEGER, time INTEGER, PRIMARY KEY (sink, number)) WITHOUT ROWID",
    "sinks (id INTEGER PRIMARY KEY, name TEXT, fingerprint TEXT, error TEXT, checkpoint TEXT, sending INTEGER,"
    " refused BLOB)",
    "inbox (id INTEGER PRIMARY KEY, count INTEGER NOT NULL, messages BLOB NOT NULL)",
    "runs (id INTEGER PRIMARY KEY, summary TEXT NOT NULL)",
    "parts (id INTEGER PRIMARY KEY, author TEXT NOT NULL, body BLOB NOT NULL)",
    "replacements (number INTEGER PRIMARY KEY, author TEXT NOT NULL)",
    "revisions (id TEXT PRIMARY KEY, files BLOB NOT NULL)",
    "periods (id INTEGER PRIMARY KEY AUTOINCREMENT, started INTEGER, until INTEGER, revision TEXT,"
    " keeps_messages INTEGER, next_sequence INTEGER, staged INTEGER, changes_state INTEGER)",
    "snapshots (period INTEGER PRIMARY KEY, state BLOB NOT NULL)",
    "extents (id INTEGER PRIMARY KEY, period INTEGER, stream TEXT, first INTEGER, last INTEGER, count INTEGER,"
    " earliest INTEGER, latest INTEGER, clocked INTEGER, revision TEXT)",
    "blocks (id INTEGER PRIMARY KEY, period INTEGER, entries INTEGER, size INTEGER, body BLOB NOT NULL)",
)
_INDEXES = ("extents_by_stream ON extents (stream, first)", "blocks_by_period ON blocks (period)")
_PAGE_SIZE = 1024
"""A small commit changes about twenty pages, so their size is what a listener writes to its disk."""
_SPARE_BYTES = 2**24
"""What the file and its log may keep of the space that they no longer use."""
_NO_ROOM = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)
_NO_ROOM_FOR_FILES = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Damaged(Exception):
    """Something in the file is not as it was written."""


class NoRoom(Unavailable):
    """The journal's disk is full, which is no fault of whoever wanted to write."""


def journal_folder(store: Path) -> Path:
    return store.with_name(f"{store.name}.journal")


def journal_path(store: Path, job: str) -> Path:
    """The hash keeps apart names that differ only in case or punctuation."""
    readable = re.sub(r"[^A-Za-z0-9-]", "_", job)[:60]
    return journal_folder(store) / f"{readable}-{hashlib.sha256(job.encode()).hexdigest()[:8]}.sqlite"


class Database:
    """One connection, which threads take in turn."""

    def __init__(self, path: Path, *, read_only: bool = False) -> None:
        """Unless `read_only`, it creates the file and its tables if they are missing."""
        self.path = path
        self.changed = threading.Condition()
        """The lock. It is notified after each write."""
        with self.explained():
            if not read_only:
                path.parent.mkdir(mode=0o700, exist_ok=True)
                if not path.exists():  # Closing a file drops this process's locks on it, so one in use is left alone.
                    os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
            uri = f"{path.absolute().as_uri()}?mode=rw"
            self._connection = sqlite3.connect(uri, timeout=30, isolation_level=None, check_same_thread=False, uri=True)
        try:
            self.is_new = self._check_format()
            if read_only:
                self.query("PRAGMA query_only = ON")
            else:
                self._prepare()
        except BaseException:
            self._connection.close()
            raise

    def query(self, sql: str, *parameters: Any) -> list[Any]:
        with self.changed, self.explained():
            return self._connection.execute(sql, parameters).fetchall()

    def value(self, sql: str, *parameters: Any) -> Any:
        """The first column of the first row, or None."""
        return next((row[0] for row in self.query(sql, *parameters)), None)

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """A transaction, which is on the disk when the block ends."""
        with self.changed, self.explained():
            with self._connection:
                self._connection.execute("BEGIN IMMEDIATE")
                yield self._connection
            self.changed.notify_all()

    @contextmanager
    def reading(self) -> Iterator[None]:
        """The queries in the block see the file at one moment."""
        with self.changed, self.explained(), self._connection:
            self._connection.execute("BEGIN")
            yield

    def used_bytes(self) -> int:
        """In this file. `Journal.size` counts the commits beside it too."""
        with self.changed:
            pages: int = self.value("PRAGMA page_count") - self.value("PRAGMA freelist_count")
        return pages * _PAGE_SIZE

    def shrink(self) -> None:
        """Gives back the space that a backlog took. It copies what is in use, so it waits until that is little."""
        with self.changed:
            if self.value("PRAGMA freelist_count") * _PAGE_SIZE > max(4 * _SPARE_BYTES, 10 * self.used_bytes()):
                self.query("VACUUM")

    def hold_snapshot(self) -> None:
        """Until it is closed, this connection sees the file as it is now. Writers do not wait for it."""
        self.query("BEGIN")
        self.query("SELECT count(*) FROM sqlite_master")

    def copy_to(self, path: Path) -> None:
        """A consistent copy, private to its owner. It fails if the file's structure is damaged."""
        with self.changed, self.explained(written=path):
            os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
            with closing(sqlite3.connect(path)) as copy:
                self._connection.backup(copy)
                if (problem := copy.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                    raise Damaged(problem.splitlines()[-1])

    def close(self) -> None:
        with self.changed:
            self._connection.close()

    @contextmanager
    def explained(self, written: Path | None = None) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError, Damaged) as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if isinstance(error, Damaged) or code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise PointsmithError(
                    f"The journal {self.path} is damaged: {error}. Nothing was deleted. Restore a backup, or move "
                    "the file away, with all beside it that starts with its name, to go on without what it holds."
                ) from error
            if code in _NO_ROOM or getattr(error, "errno", 0) in _NO_ROOM_FOR_FILES:
                raise NoRoom(f"Cannot write to {written or self.path}: {error}. Free some disk space") from error
            raise PointsmithError(f"Cannot use the journal {self.path}: {error}.") from error

    def _check_format(self) -> bool:
        """Whether the file has no tables yet."""
        if not self.value("SELECT count(*) FROM sqlite_master"):
            return True
        if self.value("PRAGMA application_id") != _APPLICATION_ID:
            raise PointsmithError(f"{self.path} is some other database, where a journal belongs. Move it away.")
        if (version := self.value("PRAGMA user_version")) > FORMAT_VERSION:
            raise PointsmithError(
                f"The journal {self.path} has format version {version}, and this release reads up to version "
                f"{FORMAT_VERSION}. Upgrade Pointsmith."
            )
        return False

    def _prepare(self) -> None:
        for setting in (
            f"page_size = {_PAGE_SIZE}",
            "journal_mode = WAL",
            "synchronous = FULL",
            "fullfsync = ON",  # On macOS, a plain fsync stops at the disk's cache.
            "secure_delete = FAST",  # Some builds write zeros over every deleted commit.
            f"journal_size_limit = {_SPARE_BYTES}",
            "temp_store = MEMORY",
        ):
            self.query(f"PRAGMA {setting}")
        if self.is_new:
            with self.writing() as connection:
                for table in _TABLES:
                    connection.execute(f"CREATE TABLE {table}")
                for index in _INDEXES:
                    connection.execute(f"CREATE INDEX {index}")
                connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        elif self.value("PRAGMA user_version") < FORMAT_VERSION:
            self.query(f"PRAGMA user_version = {FORMAT_VERSION}")

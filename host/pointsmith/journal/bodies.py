"""Where a commit's bytes are: in its row, or for a large one in a file beside the journal.

The journal's small pages suit a listener's commits. A bulk load's would take twenty times as long there as in a file.
A file is on the disk before the row that names it, and is removed after it.
"""

import fcntl
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from pointsmith.base.disk import sync_folder
from pointsmith.base.errors import PointsmithError
from pointsmith.journal.database import Damaged, Database

LARGE = 2**18
_private = partial(os.open, mode=0o600)


def bodies_folder(journal: Path) -> Path:
    return journal.with_name(f"{journal.name}-commits")


@contextmanager
def keeping_files(journals: Path) -> Iterator[None]:
    """For a backup: no journal in that folder removes a file until the block ends."""
    with _locked(journals, fcntl.LOCK_SH):
        yield


class Bodies:
    """A row's `body` is the bytes, or else the size of their file."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._folder = bodies_folder(database.path)
        self._unwanted: set[Path] = set()

    def save(self, number: int, pieces: Sequence[Any]) -> bytes | int:
        """Within the transaction that adds its row. Returns the row's `body`."""
        size = sum(map(len, pieces))
        if size < LARGE:
            return b"".join(pieces)
        path = self._path(number)
        self._unwanted.discard(path)  # A commit that failed may have had this number.
        _write(path, pieces)
        self._sizes[number] = size
        return size

    @contextmanager
    def undone_on_failure(self) -> Iterator[None]:
        """Around a transaction. A full disk needs the room, but after a failed sync the row may yet turn up."""
        try:
            yield
        except PointsmithError as error:
            if getattr(error.__cause__, "sqlite_errorname", "") != "SQLITE_IOERR_FSYNC":
                self.remove([max(self._sizes, default=0)])
            raise

    def read(self, number: int) -> bytes:
        body: bytes | int = self._database.value("SELECT body FROM commits WHERE number = ?", number)
        if not isinstance(body, int):
            return body
        with self._database.explained(), _required(self._path(number)) as path:
            return path.read_bytes()

    def size(self) -> int:
        """Of the files."""
        with self._database.changed:
            return sum(self._sizes.values())

    def remove(self, numbers: Iterable[int]) -> None:
        """The files of those commits that are gone. Call it after the transaction, which could else be undone."""
        with self._database.changed:
            for number in self._sizes.keys() & numbers:
                if not self._database.value("SELECT 1 FROM commits WHERE number = ?", number):
                    del self._sizes[number]
                    self._unwanted.add(self._path(number))
            if self._unwanted:
                with suppress(OSError), _locked(self._folder.parent, fcntl.LOCK_EX | fcntl.LOCK_NB):
                    for path in self._unwanted:
                        path.unlink(missing_ok=True)
                    self._unwanted.clear()

    def remove_unnamed(self) -> None:
        """With those that a crash or a backup left. Another journal's stay, as that may be put back."""
        with self._database.changed, self._database.explained():
            last = self._database.value("SELECT value FROM facts WHERE name = 'last'")
            for path in self._folder.glob(f"{self._owner}-*"):
                if not (name := path.name.rpartition("-")[2]).isdecimal():
                    continue
                if int(name) > last:
                    path.unlink()  # Its number will be used again, so this cannot wait for a backup.
                elif int(name) not in self._sizes:
                    self._unwanted.add(path)
            self.remove(list(self._sizes))

    def copy_to(self, journal: Path) -> None:
        """For a copy of the journal at that path."""
        with self._database.explained(written=journal):
            for number in self._sizes:
                with _required(self._path(number)) as path:
                    data = path.read_bytes()
                _write(bodies_folder(journal) / path.name, [data])

    @cached_property
    def _sizes(self) -> dict[int, int]:
        """By the commit's number. Only the job's run writes to a journal, so this is read once."""
        select = "SELECT number, body FROM commits WHERE typeof(body) = 'integer'"
        return dict(self._database.query(select))

    @property
    def _owner(self) -> str:
        return str(self._database.value("SELECT value FROM facts WHERE name = 'id'"))

    def _path(self, number: int) -> Path:
        return self._folder / f"{self._owner}-{number}"


def _write(path: Path, pieces: Iterable[Any]) -> None:
    if not path.parent.exists():
        path.parent.mkdir(mode=0o700)
        sync_folder(path.parent.parent)
    try:
        with open(path, "wb", opener=_private) as file:
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
    except OSError:
        path.unlink(missing_ok=True)  # A full disk needs the room.
        raise
    sync_folder(path.parent)


@contextmanager
def _required(path: Path) -> Iterator[Path]:
    try:
        yield path
    except FileNotFoundError:
        raise Damaged(f"the file {path} is missing") from None


@contextmanager
def _locked(folder: Path, how: int) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, how)
        yield
    finally:
        os.close(descriptor)

"""One way to reach files, wherever they are. A file is named by its absolute path or its URL."""

import os
import re
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from time import time_ns
from typing import Any, BinaryIO, NamedTuple, Protocol

from pointsmith.base.errors import PointsmithError
from pointsmith.kit.files.access import Access

_ROOT = re.compile(r"[A-Za-z][\w+.-]*://[^/]*")
_SECOND = 10**9


class FileError(PointsmithError):
    """A file or folder cannot be reached."""


class Missing(FileError):
    """It does not exist."""


class File(NamedTuple):
    url: str
    kind: str = "file"
    """Or "folder"; "link" for a link to a folder; "other" for a pipe, a device or a broken link."""
    size: int = 0
    modified: str = ""
    version: str = ""
    """Changes with any write: the inode and ctime, or the ETag. Empty if there is no such thing."""
    identity: str = ""
    """Stays with the file when it is renamed. Empty if there is no such thing."""
    is_fresh: bool = False
    """Whether it was written so lately that a second write, in the same tick of the clock, would not show."""

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]


def split_url(url: str) -> tuple[str, str]:
    """The protocol with the host or bucket, which is empty for a local file, and the path after it."""
    root = "" if url.startswith("/") or not (match := _ROOT.match(url)) else match[0]
    return root, url[len(root) :]


class Storage(Protocol):
    def stat(self, url: str) -> File: ...
    def entries(self, folder: str) -> list[File]: ...
    def open(self, url: str) -> BinaryIO: ...
    def write(self, url: str, content: BinaryIO) -> None: ...
    def remove(self, url: str) -> None: ...
    def close(self) -> None: ...


def _is_fresh(changed: int) -> bool:
    tick = _SECOND // 50 if changed % _SECOND else 2 * _SECOND  # Some file systems count whole seconds, or two.
    return abs(time_ns() - changed) < tick


class Local:
    def stat(self, url: str) -> File:
        return self._describe(url, os.stat(url))

    def entries(self, folder: str) -> list[File]:
        found = []
        with os.scandir(folder or "/") as entries:
            for entry in entries:
                try:
                    file = self._describe(entry.path, entry.stat())
                except OSError:  # It has just gone, or it is a broken link.
                    file = File(entry.path, "other")
                found.append(file._replace(kind="link") if file.kind == "folder" and entry.is_symlink() else file)
        return found

    @staticmethod
    def _describe(path: str, status: os.stat_result) -> File:
        if not stat.S_ISREG(status.st_mode):
            return File(path, "folder" if stat.S_ISDIR(status.st_mode) else "other")
        version, is_fresh = f"{status.st_ino}:{status.st_ctime_ns}", _is_fresh(status.st_ctime_ns)
        return File(path, "file", status.st_size, str(status.st_mtime_ns), version, str(status.st_ino), is_fresh)

    def open(self, url: str) -> BinaryIO:
        return open(url, "rb", buffering=0)

    def write(self, url: str, content: BinaryIO) -> None:
        folder, name = os.path.split(url)
        os.makedirs(folder, exist_ok=True)
        draft = f"{folder}/.{name[:100]}.{os.getpid()}.tmp"
        try:
            with open(draft, "wb") as output:
                with suppress(FileNotFoundError):
                    shutil.copymode(url, draft)
                shutil.copyfileobj(content, output)
                output.flush()
                os.fsync(output.fileno())
            os.replace(draft, url)
        finally:
            with suppress(FileNotFoundError):
                os.remove(draft)
        directory = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(directory)
        finally:
            os.close(directory)

    def remove(self, url: str) -> None:
        os.remove(url)

    def close(self) -> None:
        pass


class Files:
    """Connects to a server when it is first needed. Every failure is a `FileError` that names the file."""

    def __init__(self, access: Access | None = None) -> None:
        self._access = access or Access()
        self._storages: dict[str, Storage] = {"": Local()}

    def __reduce__(self) -> Any:
        return Files, (self._access,)

    def stat(self, url: str) -> File | None:
        with suppress(Missing), self._using(url, "read") as storage:
            return storage.stat(url)
        return None

    def entries(self, folder: str) -> list[File]:
        with suppress(Missing), self._using(folder, "list") as storage:
            return storage.entries(folder)
        return []

    @contextmanager
    def open(self, url: str) -> Iterator[BinaryIO]:
        """Whatever the block raises is taken for a failure to read the file."""
        with self._using(url, "read") as storage, storage.open(url) as stream:
            yield stream

    def write(self, url: str, content: BinaryIO) -> None:
        """Others see the old contents or the new, never a part."""
        with self._using(url, "write") as storage:
            storage.write(url, content)

    def remove(self, url: str) -> None:
        with suppress(Missing), self._using(url, "delete") as storage:
            storage.remove(url)

    def close(self) -> None:
        while len(self._storages) > 1:
            self._storages.popitem()[1].close()

    @contextmanager
    def _using(self, url: str, action: str) -> Iterator[Storage]:
        root = split_url(url)[0]
        try:
            if root not in self._storages:
                from pointsmith.kit.files.remote import connect

                self._storages[root] = connect(root, self._access)
            yield self._storages[root]
        except PointsmithError:
            raise
        except (FileNotFoundError, NotADirectoryError) as error:
            raise Missing(f"Cannot {action} {url}: it does not exist.") from error
        except Exception as error:  # Remote file systems share no base class for their errors.
            if not root and not isinstance(error, OSError):
                raise
            reason = getattr(error, "strerror", None) or str(error) or type(error).__name__
            raise FileError(f"Cannot {action} {url}: {reason.splitlines()[0].rstrip('.')}.") from error

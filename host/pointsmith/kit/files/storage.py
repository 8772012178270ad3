"""What every kind of storage offers, and the local disk. A file is named by its absolute path or its URL."""

import os
import re
import shutil
import stat
from contextlib import suppress
from time import time_ns
from typing import BinaryIO, NamedTuple, Protocol

from pointsmith.base.disk import sync_folder
from pointsmith.base.errors import PointsmithError

_ROOT = re.compile(r"[A-Za-z][\w+.-]*://[^/]*")
_SECOND = 10**9


class FileError(PointsmithError):
    """A file or folder cannot be reached."""


class Missing(FileError):
    """The `FileError` for a file that does not exist."""


class File(NamedTuple):
    """A file or folder as it was listed: `url`, `name`, `kind`, `size`, and stamps that show a change."""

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
    written: float = 0
    """When it was last written, in seconds since 1970. 0 in an object store, where files appear whole."""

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
        inode = str(status.st_ino)
        if not stat.S_ISREG(status.st_mode):
            return File(path, "folder" if stat.S_ISDIR(status.st_mode) else "other", identity=inode)
        version, is_fresh = f"{inode}:{status.st_ctime_ns}", _is_fresh(status.st_ctime_ns)
        return File(path, "file", status.st_size, str(status.st_mtime_ns), version, inode, is_fresh, status.st_mtime)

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
        sync_folder(folder)

    def remove(self, url: str) -> None:
        os.remove(url)

    def close(self) -> None:
        pass

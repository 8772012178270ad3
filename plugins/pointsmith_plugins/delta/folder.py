"""A folder, local or in object storage, and what its errors mean."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa
from deltalake.exceptions import CommitFailedError, DeltaError
from deltalake.fs import DeltaStorageHandler
from pyarrow.fs import FileSelector, FileType, PyFileSystem

from pointsmith import JobError, PointsmithError, Unavailable
from pointsmith.kit import redact

_PASSING = re.compile(r"error sending request|timed out|connection|body error|status code: (5\d\d|429)", re.IGNORECASE)
_DISK = re.compile(r"No space left|quota exceeded|Read-only file system", re.IGNORECASE)
_DECORATION = re.compile(r"\x1b\[\d+m|↳")


class LostRace(Unavailable):
    """Another writer took the version that a commit was meant for."""


@dataclass(frozen=True)
class Folder:
    uri: str
    options: dict[str, str] = field(repr=False)

    @classmethod
    def at(cls, path: str, beside: Path, options: dict[str, str]) -> "Folder":
        path = path.removeprefix("file://")
        if "://" not in path:
            path = str((beside / Path(path).expanduser()).resolve())
            if escape := re.search("%[0-9a-fA-F]{2}", path):
                raise JobError(f"deltalake would read the {escape[0]} in {path} as an escape. Choose another folder.")
        return cls(path.rstrip("/"), options)

    def __truediv__(self, name: str) -> "Folder":
        return Folder(f"{self.uri}/{name}", self.options)

    def __reduce__(self) -> tuple[Any, ...]:
        return Folder, (self.uri, self.options)

    @property
    def is_local(self) -> bool:
        return "://" not in self.uri

    @cached_property
    def _system(self) -> PyFileSystem:
        if self.is_local:
            os.makedirs(self.uri, exist_ok=True)
        return PyFileSystem(DeltaStorageHandler(self.uri, self.options))

    def subfolders(self) -> list[str]:
        found = self._system.get_file_info(FileSelector("", allow_not_found=True))
        return sorted(entry.base_name for entry in found if entry.type == FileType.Directory)

    def files(self, subfolder: str) -> list[str]:
        found = self._system.get_file_info(FileSelector(subfolder, allow_not_found=True))
        return [entry.base_name for entry in found if entry.type == FileType.File]

    def open(self, name: str) -> pa.NativeFile:
        return self._system.open_input_file(name)

    @contextmanager
    def create(self, name: str) -> Iterator[pa.NativeFile]:
        """A name that ends in .gz is compressed."""
        with self._system.open_output_stream(name) as file:
            yield file
        self.sync(name)

    def exists(self, name: str) -> bool:
        return bool(self._system.get_file_info(name).type != FileType.NotFound)

    def modified(self, name: str) -> float | None:
        """In seconds since 1970. None if there is no such file."""
        found = self._system.get_file_info(name)
        return None if found.type == FileType.NotFound else float(found.mtime_ns) / 1e9

    def size(self, name: str) -> int:
        return int(self._system.get_file_info(name).size)

    def sync(self, name: str) -> None:
        """Makes a local file outlast a power cut, which deltalake does not."""
        for path in (Path(self.uri, name), Path(self.uri, name).parent) if self.is_local else ():
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    def discard(self, name: str) -> None:
        """Deletes a file that nothing refers to. If that fails, it only takes up room."""
        with suppress(OSError, DeltaError):
            self._system.delete_file(name)

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, DeltaError, pa.ArrowInvalid) as error:
            text = redact(f"Delta Lake at {self.uri}: {' '.join(_DECORATION.sub('', str(error)).split())}")
            raced = isinstance(error, CommitFailedError) and "Failed to commit transaction" in text
            if raced or "table already exists" in text:
                raise LostRace(f"another writer changed a table under {self.uri} first") from error
            passing = (_DISK if self.is_local else _PASSING).search(text)
            raise (Unavailable if passing else PointsmithError)(text) from error

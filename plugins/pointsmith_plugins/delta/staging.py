"""Where a cluster's workers leave records until the tables have them."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import pyarrow as pa

from pointsmith.api.cluster import Staging
from pointsmith_plugins.delta.folder import Folder

_STAGING = ".staging"
"""Beside the tables. No table's folder has a dot in its name."""


@dataclass(frozen=True)
class DeltaStaging(Staging):
    root: Folder
    name: str

    def __str__(self) -> str:
        return f"{self.root.uri}/{self._path()}"

    def write(self, name: str, data: bytes) -> None:
        # Without a buffer in between, pyarrow hands deltalake an object that it refuses.
        with (
            self.root.explained(),
            self.root.create(self._path(name)) as file,
            pa.BufferedOutputStream(file, len(data) + 1) as buffered,
        ):
            buffered.write(data)

    def read(self, name: str) -> bytes:
        with self.root.explained(), self.root.open(self._path(name)) as file:
            return bytes(file.read())

    def exists(self, name: str) -> bool:
        with self.root.explained():
            return self.root.exists(self._path(name))

    def delete(self, names: Sequence[str] | None = None) -> None:
        with self.root.explained():
            for name in self.root.files(self._path()) if names is None else names:
                self.root.discard(self._path(name))
        if names is None and self.root.is_local:
            with suppress(OSError):  # Another job may be using the outer one.
                os.rmdir(str(self))
                os.rmdir(f"{self.root.uri}/{_STAGING}")

    def _path(self, name: str = "") -> str:
        return f"{_STAGING}/{self.name}/{name}".rstrip("/")

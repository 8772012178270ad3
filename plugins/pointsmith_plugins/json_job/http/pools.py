"""Pools: connection settings that several jobs share by name, and whose connection limit they share too."""

import threading
from functools import cache
from pathlib import Path
from typing import Annotated, ClassVar

from pydantic import Discriminator, Field, Tag

from pointsmith import JobError
from pointsmith.kit import Document, did_you_mean
from pointsmith.kit.http import Connection, HttpUrl

POOLS_FILE = "pools.yaml"


class Pool(Connection):
    """A server, and how to reach it."""

    template_settings: ClassVar = ("headers",)

    base_url: HttpUrl = Field(description="What a source's `url` is appended to.")

    def overridden_by(self, own: Connection) -> Connection:
        return self.model_copy(
            update={name: getattr(own, name) for name in own.model_fields_set & set(Pool.model_fields)}
        )

    def slots(self) -> threading.Semaphore:
        """One for each connection, the same for every job of this process."""
        return _slots(self.base_url, self.max_connections)


PoolOrName = Annotated[
    Annotated[str, Tag("<name>")] | Annotated[Pool, Tag("<settings>")],
    Discriminator(lambda value: "<name>" if isinstance(value, str) else "<settings>"),
]


@cache
def _slots(base_url: str, count: int) -> threading.Semaphore:
    return threading.Semaphore(count)


def find_pool(name: str, folder: Path) -> tuple[Pool, Path]:
    """The pool and its file: pools.yaml in the job's folder, or else in the folder above."""
    known: list[str] = []
    for file in (folder / POOLS_FILE, folder.parent / POOLS_FILE):
        if file.is_file():
            document = Document.read(file, what="file of pools")
            if name in document.values:
                return document.validate(Pool, document.values[name], (name,)), file
            known += map(str, document.values)
    hint = did_you_mean(name, known) or f" Define it in {POOLS_FILE}, in the job's folder or the one above."
    raise JobError(f"there is no pool {name!r}.{hint}")

"""Waits for a save. It compares a few files' stamps, so a save during a run counts, as does one on a network drive."""

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

_POLL_SECONDS = 0.1

Stamps = dict[Path, tuple[int, int, int]]


class Watcher:
    def __init__(self, target: Path, others: Iterable[Path]) -> None:
        """`target` is a job, its folder or a script."""
        self._folder = target.absolute() if target.is_dir() else target.absolute().parent
        self._patterns = {(self._folder, "*.py"), (self._folder, "*.y*ml"), (self._folder.parent / "lib", "*.py")}
        self._paths: set[Path] = set()
        self._stamps: Stamps = {}
        self.add(*others)

    def add(self, *paths: Path) -> None:
        """Files, which need not exist, and folders."""
        self._paths.update(path.absolute() for path in paths)
        self._stamps = self._look() | self._stamps

    def add_neighbours(self) -> None:
        """For a job that did not load, so that its schemas and lookups are not known."""
        self._patterns |= {(self._folder, "*.json"), (self._folder, "*.csv")}
        self.add()

    def wait(self) -> None:
        """Returns when something has changed since the last return, and the editor has finished with it."""
        before = self._stamps
        while (now := self._look()) == self._stamps or now != before:
            before = now
            time.sleep(_POLL_SECONDS)
        self._stamps = now

    def _look(self) -> Stamps:
        stamps = {}
        for file in self._files():
            with suppress(OSError):
                status = file.stat()
                stamps[file] = status.st_ctime_ns, status.st_size, status.st_ino
        return stamps

    def _files(self) -> Iterator[Path]:
        for folder, pattern in self._patterns:
            yield from folder.glob(pattern)
        for path in self._paths:
            yield from (file for file in path.rglob("[!.]*") if file.is_file()) if path.is_dir() else [path]

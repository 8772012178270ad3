"""Finds the jobs under a folder, and tells when the files of one have changed."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from pointsmith.engine.trial import start_up
from pointsmith.jobs.job import JobDescription
from pointsmith.jobs.loader import describe_job

_SWEEP_SECONDS = 5
"""File events miss what lies outside the folder or on a network drive, so it is also looked at this often."""
_QUIET_MS = 200
"""An editor saves in several steps, which are awaited."""

Stamp = tuple[int, int, int] | None


@dataclass
class Loaded:
    """A job, and its files as they were when it was read."""

    job: JobDescription
    stamps: dict[Path, Stamp]

    @classmethod
    def read(cls, path: Path) -> "Loaded":
        began = time.time_ns()
        job = describe_job(path)
        stamps = _stamps(job.files)
        # A file that was saved meanwhile may have been read before that: it counts as changed.
        now = time.time_ns()
        return cls(job, {file: None if stamp and began <= stamp[0] <= now else stamp for file, stamp in stamps.items()})

    @property
    def changed(self) -> bool:
        return _stamps(self.stamps) != self.stamps

    def prove(self) -> None:
        """Runs its start-up code, which may fail though the syntax is right."""
        start_up(self.job.build())


def changes(folder: Path, is_source: Callable[[Path], bool], stop: threading.Event) -> Iterator[None]:
    """Yields whenever a job may have changed, until `stop` is set."""
    from watchfiles import watch

    def matters(path: Path) -> bool:
        """Inboxes and stores may be in the folder too, and change all the time."""
        return path.suffix in (".py", ".yaml", ".yml") or is_source(path) or path.is_dir()

    events = watch(
        folder,
        watch_filter=None,
        step=_QUIET_MS,
        stop_event=stop,
        rust_timeout=1000,
        yield_on_timeout=True,
        ignore_permission_denied=True,
    )
    looked = time.monotonic()
    try:
        for batch in events:
            if time.monotonic() - looked > _SWEEP_SECONDS or any(matters(Path(name)) for _, name in batch):
                yield
                looked = time.monotonic()
    except (OSError, RuntimeError):  # The system has no file watches to spare.
        while not stop.wait(_SWEEP_SECONDS):
            yield


def _stamps(files: Iterable[Path]) -> dict[Path, Stamp]:
    return {file: _stamp(file) for file in files}


def _stamp(file: Path) -> Stamp:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_ctime_ns, status.st_size, status.st_ino

"""Every job of the folder and of the store, and how it is doing. All open pages share one look at them."""

import os
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from threading import Lock
from typing import Generic, NamedTuple, TypeVar

from pointsmith import PointsmithError
from pointsmith.library import JobStatus, find_jobs, status
from pointsmith.library.browsing import count_rejects, reading, store_stamp
from pointsmith.library.editing import EditedJob
from pointsmith_plugins.playground.model.files import ProjectFolder
from pointsmith_plugins.playground.model.store import ProjectStore, name_of

T = TypeVar("T")

_REST = 8
"""A look is followed by a pause this many times as long, so that many jobs do not keep `serve` busy answering."""
_LONGEST_REST_SECONDS = 5
_TONES = ("bad", "warn", "good", "")
_CAUSES = {"source": "Disconnected", "run": "Failed", "rejects": "Rejecting", "inbox": "Behind"}


class State(NamedTuple):
    word: str
    tone: str


@dataclass(frozen=True)
class JobEntry:
    label: str
    """Its folder, or else its name. No two have the same."""
    name: str
    path: Path | None = None
    """Its job file, if that is in the folder."""
    status: JobStatus | None = None
    rejects: int = 0
    clash: str | None = None
    broken: str | None = None
    """Why its files do not load."""
    was_served: bool = False

    @property
    def problems(self) -> list[str]:
        known = self.status.problems if self.status else {}
        return list(dict.fromkeys(filter(None, (self.clash, *({"files": self.broken} | known).values()))))

    @property
    def state(self) -> State:
        now = self.status
        if self.clash:
            return State("Name clash", "bad")
        if self.broken or (now and "files" in now.problems):
            return State("Broken", "bad")
        if now is None:
            return State("Not running", "")
        cause = next(iter(now.problems), "")
        if now.pid is None:
            if "run" in now.problems or "rejects" in now.problems:
                return State("Failed", "bad")
            tone = "bad" if cause else "warn" if self.was_served else ""
            return State("Stopped" if tone else "Not running", tone)
        if now.paused:
            return State("Paused", "bad" if cause else "warn")
        if cause:
            is_down = any(sink.error for sink in now.sinks)
            word = ("Sink down" if is_down else "Sink failing") if cause.startswith("sink ") else _CAUSES.get(cause)
            return State(word or "Failing", "bad")
        if now.connected is not None:
            return State("Listening", "good") if now.connected else State("Connecting", "warn")
        return {"running": State("Running", "good"), "waiting": State("Scheduled", "good")}.get(
            now.state, State("On demand", "")
        )


@dataclass(frozen=True)
class Snapshot:
    jobs: list[JobEntry] = field(default_factory=list)
    """Failing ones first."""
    is_served: bool = False
    was_served: bool = False
    trouble: str | None = None
    """Why the jobs' states are not known."""

    def find(self, label: str) -> JobEntry | None:
        by_name = {job.name: job for job in reversed(self.jobs)}
        return (by_name | {job.label: job for job in self.jobs}).get(label)


class _Kept(Generic[T]):
    """A value that is read again when it is old."""

    def __init__(self, read: Callable[[], T], value: T, seconds: float) -> None:
        self._read, self.value, self._seconds = read, value, seconds
        self.due = 0.0

    def get(self) -> T:
        if (started := time.monotonic()) >= self.due:
            self.value = self._read()
            now = time.monotonic()
            self.due = now + min(max(self._seconds, _REST * (now - started)), _LONGEST_REST_SECONDS)
        return self.value


@dataclass(frozen=True)
class _JobFile:
    stamp: object
    name: str
    broken: str | None


class Overview:
    def __init__(self, folder: ProjectFolder, store: ProjectStore) -> None:
        self.folder, self.store = folder, store
        self._files: _Kept[dict[Path, _JobFile]] = _Kept(self._read_files, {}, 3)
        self._rejects: _Kept[dict[str, int]] = _Kept(self._count_rejects, {}, 2)
        self._snapshot = _Kept(self._look, Snapshot(), 0.9)
        self._labels: dict[Path, str] = {}
        self._counted: object = None
        self._served: set[str] = set()
        self._is_expired = False
        self._looking = Lock()

    @property
    def snapshot(self) -> Snapshot:
        return self._snapshot.value

    def refresh(self, *, fresh: bool = False) -> Snapshot:
        """It may block, so call it on a thread."""
        with self._looking:
            if fresh or self._is_expired:
                self._is_expired = False
                self._files.due = self._rejects.due = self._snapshot.due = 0
            return self._snapshot.get()

    def expire(self) -> None:
        """Something has changed, and the next `refresh` is to see it."""
        self._is_expired = True

    def label(self, job_file: Path) -> str:
        return self._labels.get(job_file) or self._short_label(job_file)

    def _short_label(self, job_file: Path) -> str:
        inside = job_file.parent.relative_to(self.folder.path)
        return inside.as_posix().removeprefix("user_scripts/") if inside.parts else job_file.parent.name

    def _labels_of(self, files: Iterable[Path]) -> dict[Path, str]:
        """Jobs whose short labels are the same, as in `oven` and `user_scripts/oven`, go by their whole folders."""
        short = {path: self._short_label(path) for path in files}
        uses = Counter(short.values())
        return {
            path: label if uses[label] == 1 else path.parent.relative_to(self.folder.path).as_posix()
            for path, label in short.items()
        }

    def _look(self) -> Snapshot:
        files, by_name, trouble = self._files.get(), defaultdict(list), None
        self._labels = self._labels_of(files)
        for path, file in files.items():
            by_name[file.name].append(path)
        is_announced, statuses = self.store.look_for_serve(list(by_name)), {}
        try:
            if is_announced or self.store.exists:
                # `serve` lists the loser of a clash under its path.
                found = status(store=self.store.path)
                statuses = {each.name: each for each in found if not os.path.isabs(each.name)}
        except PointsmithError as error:
            trouble = str(error) if self.store.exists else None
        self._served |= {name for name, each in statuses.items() if each.served}
        rejects = self._rejects.get()

        def entry(label: str, name: str, path: Path | None = None) -> JobEntry:
            now = statuses.get(name)
            clash = self.store.clash(path, by_name[name], now) if path else None
            broken = files[path].broken if path and not (now and now.served) else None
            return JobEntry(label, name, path, now, rejects.get(name, 0), clash, broken, name in self._served)

        jobs = [entry(self.label(path), file.name, path) for path, file in files.items()]
        labels = {job.label for job in jobs}
        for name in {*statuses, *rejects} - by_name.keys():
            jobs.append(entry(name + " (in the store)" * (name in labels), name))
        jobs.sort(key=lambda job: (_TONES.index(job.state.tone), job.label))
        is_served = any(each.served for each in statuses.values()) or (is_announced and not self._served)
        return Snapshot(jobs, is_served, bool(self._served), trouble)

    def _read_files(self) -> dict[Path, _JobFile]:
        """A job is loaded again when a file beside it has changed, and while it is broken."""
        found = {}
        for path in find_jobs(self.folder.path):
            stamp, known = _stamp(path), self._files.value.get(path)
            is_current = known and known.stamp == stamp and not known.broken
            found[path] = known if known and is_current else _JobFile(stamp, name_of(path), self._why_broken(path))
        return found

    def _why_broken(self, path: Path) -> str | None:
        try:
            EditedJob(path, {})
        except PointsmithError as error:
            return self.folder.shown(str(error))
        except Exception as error:  # One plugin's fault must not hide every job.
            return f"{type(error).__name__}: {error}"
        return None

    def _count_rejects(self) -> dict[str, int]:
        """While the store is held, the counts from before have to do."""
        if not self.store.exists:
            return {}
        if (stamp := store_stamp(self.store.path)) != self._counted:
            with suppress(PointsmithError), reading(self.store.path, patience=1) as reader:
                counts, self._counted = count_rejects(reader), stamp
                return counts
        return self._rejects.value


def _stamp(job_file: Path) -> object:
    with suppress(OSError):
        beside = (file for pattern in ("*.py", "*.y*ml", "*schema*") for file in job_file.parent.glob(pattern))
        return sorted((file.name, file.stat().st_ctime_ns) for file in beside)
    return None

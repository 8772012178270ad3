"""What the store holds: jobs with their last run, series to chart, and rejects to replay."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pointsmith import PointsmithError
from pointsmith.library import (
    DEFAULT_STORE,
    Rejected,
    RunFailed,
    Selection,
    Series,
    Summary,
    find_jobs,
    job_name,
    last_runs,
    query,
    read_rejects,
    read_series,
    replay_rejects,
)
from pointsmith_plugins.playground.model.files import ProjectFolder

MOST_LINES = 12
MOST_REJECTS = 200
_MOST_NAMES = 5000
_STEPS = 300


@dataclass
class JobStatus:
    name: str
    path: Path | None = None
    """Its job file, if that is in the folder."""
    last_run: dict[str, Any] | None = None
    """`ended`, `status`, and the fields of its summary."""
    points: int = 0
    rejects: int = 0


class ProjectStore:
    def __init__(self, folder: ProjectFolder, path: Path | None) -> None:
        """Without a `path` it is the folder's store, unless only the current folder has one."""
        self._folder = folder
        self._named = path is not None
        self._candidates = [path] if path else [folder.path / DEFAULT_STORE, DEFAULT_STORE]

    @property
    def path(self) -> Path:
        return next((path for path in self._candidates if _is_store(path)), self._candidates[0]).resolve()

    @property
    def exists(self) -> bool:
        return _is_store(self.path)

    def jobs(self) -> list[JobStatus]:
        """Those of the folder, and any others that have run on this store."""
        found: dict[str, JobStatus] = {}
        for path in find_jobs(self._folder.path):
            try:
                name = job_name(path)
            except PointsmithError:
                name = path.parent.name
            found.setdefault(name, JobStatus(name, path))
        runs = last_runs(store=self.path) if self.exists else {}
        for name, run in runs.items():
            found.setdefault(name, JobStatus(name)).last_run = run
        for table in "points", "rejects":
            for row in self._rows(f"SELECT job, count(*) AS n FROM {table} GROUP BY job"):
                setattr(found.setdefault(row["job"], JobStatus(row["job"])), table, row["n"])
        return sorted(found.values(), key=lambda job: job.name)

    def series_names(self, job: str) -> list[str]:
        """Those with numbers, the most often written first."""
        sql = "SELECT name FROM points WHERE job = ? AND value IS NOT NULL GROUP BY name ORDER BY count(*) DESC, name"
        return [row["name"] for row in self._rows(f"{sql} LIMIT {_MOST_NAMES}", [job])]

    def series(self, job: str, name: str) -> tuple[list[Series], int]:
        """The first ones, thinned for a chart, and how many there are."""
        return read_series(Selection(name, job=job), most=MOST_LINES, steps=_STEPS, store=self.path)

    def rejects(self, job: str) -> list[dict[str, Any]]:
        """The latest, without their messages."""
        sql = f"SELECT id, time, origin, stage, reason FROM rejects WHERE job = ? ORDER BY id DESC LIMIT {MOST_REJECTS}"
        return self._rows(sql, [job])

    def reject(self, job_file: Path, number: int) -> Rejected:
        return read_rejects(job_file, [number], store=self.path)[0][0]

    def replay(self, job_file: Path, numbers: Sequence[int]) -> Summary:
        """As `rejects replay` does: through the saved files, into the job's sinks. No numbers stands for all."""
        try:
            return replay_rejects(job_file, numbers, store=self.for_writing(job_file))
        except RunFailed as failure:
            return failure.summary

    def for_writing(self, job_file: Path) -> Path:
        """The store's path, if the page may replay or reprocess that job into it."""
        if not (self._named or self._folder.holds(self.path)):
            raise PointsmithError(
                f"The store {self.path} is outside the playground's folder. To write to it, name it with --store."
            )
        return self.path

    def _rows(self, sql: str, parameters: Sequence[Any] = ()) -> list[dict[str, Any]]:
        return query(sql, parameters, store=self.path).to_pylist() if self.exists else []


def _is_store(path: Path) -> bool:
    return path.is_file() and path.stat().st_size > 0

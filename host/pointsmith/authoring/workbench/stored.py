"""What the store holds: jobs with their last run, series to chart, and rejects to replay."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event
from typing import Any

from pointsmith.authoring.workbench.folder import Folder
from pointsmith.base.errors import PointsmithError
from pointsmith.cli.options import DEFAULT_STORE
from pointsmith.engine.replay import replay
from pointsmith.engine.report import Reporter, Summary
from pointsmith.jobs.loader import describe_job, job_name
from pointsmith.journal.rejects import Rejected
from pointsmith.store import memory, rejects
from pointsmith.store.database import Store

MOST_LINES = 12
MOST_REJECTS = 200
_MOST_NAMES = 5000
_BUCKETS = 600
"""A line keeps the lowest and highest point of each, so that no spike is lost however many points there are."""

_LINES = f"""
WITH chosen AS (
    SELECT entity, coalesce(tags::VARCHAR, '{{}}') AS tags, epoch_ms(time) AS ms, value
    FROM points WHERE job = ? AND name = ? AND value IS NOT NULL
), lines AS (
    SELECT entity, tags, min(ms) AS first, count(*) AS points, count(*) OVER () AS lines,
        CASE WHEN count(*) > 2 * {_BUCKETS} THEN (max(ms) - min(ms)) // {_BUCKETS} ELSE 0 END + 1 AS width
    FROM chosen GROUP BY entity, tags ORDER BY points DESC, entity, tags LIMIT {MOST_LINES}
)
SELECT entity, tags, points, lines, arg_min(ms, value), min(value), arg_max(ms, value), max(value)
FROM chosen JOIN lines USING (entity, tags) GROUP BY entity, tags, points, lines, (ms - first) // width
ORDER BY entity, tags
"""


@dataclass
class JobStanding:
    name: str
    path: Path | None = None
    """Its job file, if that is in the folder."""
    last_run: dict[str, Any] | None = None
    """`ended`, `status`, and the fields of its summary."""
    points: int = 0
    rejects: int = 0


@dataclass
class Chart:
    lines: dict[str, list[tuple[int, float]]] = field(default_factory=dict)
    """Milliseconds and values, by entity and tags."""
    points: int = 0
    """How many the lines stand for."""
    lines_left_out: int = 0


class Stored:
    def __init__(self, folder: Folder, path: Path | None) -> None:
        """Without a `path` it is the folder's store, unless only the current folder has one."""
        self._folder = folder
        self._named = path is not None
        self._candidates = [path] if path else [folder.path / DEFAULT_STORE, DEFAULT_STORE]

    @property
    def store(self) -> Store:
        stores = [Store(path) for path in self._candidates]
        return next((store for store in stores if store.exists), stores[0])

    def jobs(self) -> list[JobStanding]:
        """Those of the folder, and any others that have run on this store."""
        found: dict[str, JobStanding] = {}
        for path in self._folder.jobs():
            try:
                name = job_name(path)
            except PointsmithError:
                name = path.parent.name
            found.setdefault(name, JobStanding(name, path))
        if self.store.exists:
            runs = "SELECT job, value FROM _pointsmith.memory WHERE kind = ? AND key = 'last_run'"
            with self.store.reading() as connection:
                for name, run in connection.execute(runs, [memory.JOB]).fetchall():
                    found.setdefault(name, JobStanding(name)).last_run = json.loads(run)
                for table in "points", "rejects":
                    for name, count in connection.execute(f"SELECT job, count(*) FROM {table} GROUP BY job").fetchall():
                        setattr(found.setdefault(name, JobStanding(name)), table, count)
        return sorted(found.values(), key=lambda job: job.name)

    def series_names(self, job: str) -> list[str]:
        """Those with numbers, the most often written first."""
        sql = "SELECT name FROM points WHERE job = ? AND value IS NOT NULL GROUP BY name ORDER BY count(*) DESC, name"
        return [name for (name,) in self._rows(f"{sql} LIMIT {_MOST_NAMES}", [job])]

    def chart(self, job: str, name: str) -> Chart:
        found: dict[tuple[str, str], set[tuple[int, float]]] = {}
        chart = Chart()
        for entity, tags, points, lines, low_at, low, high_at, high in self._rows(_LINES, [job, name]):
            chart.points += points * ((entity, tags) not in found)
            chart.lines_left_out = max(lines - MOST_LINES, 0)
            found.setdefault((entity, tags), set()).update([(low_at, low), (high_at, high)])
        for (entity, tags), pairs in found.items():
            label = " ".join([entity, *(f"{key}={value}" for key, value in json.loads(tags).items())])
            chart.lines[label] = sorted(pairs)
        return chart

    def rejects(self, job: str) -> list[dict[str, Any]]:
        """The latest, without their messages."""
        names = ("id", "time", "origin", "stage", "reason")
        sql = f"SELECT {', '.join(names)} FROM rejects WHERE job = ? ORDER BY id DESC LIMIT {MOST_REJECTS}"
        return [dict(zip(names, row, strict=True)) for row in self._rows(sql, [job])]

    def reject(self, job: str, number: int) -> Rejected:
        with self.store.reading() as connection:
            found = rejects.fetch(connection, job, [number])
        if not found:
            raise PointsmithError(f"The job {job!r} no longer has the reject {number}. It may have been replayed.")
        return found[0]

    def replay(self, job_file: Path, numbers: Sequence[int]) -> Summary:
        """As `rejects replay` does: through the saved files, into the job's sinks. No numbers stands for all."""
        store = self.store
        if not (self._named or self._folder.holds(store.path)):
            raise PointsmithError(
                f"The store {store.path} is outside the playground's folder. To replay into it, name it with --store."
            )
        return replay(describe_job(job_file), store, numbers, Reporter(), Event())

    def _rows(self, sql: str, parameters: Sequence[Any]) -> list[tuple[Any, ...]]:
        return self.store.query(sql, parameters)[1] if self.store.exists else []

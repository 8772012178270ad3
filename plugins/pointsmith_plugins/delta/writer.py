"""The sink's commits. Delta Lake has no transaction across tables, so each table keeps marks of its own."""

import uuid

import pyarrow.compute as pc

from pointsmith import JobContext, JobError, PointsmithError, Records, Refusal
from pointsmith.toolkit.spread import Cluster, HeldRecords
from pointsmith.toolkit.tables.land import Plan, declare
from pointsmith.toolkit.tables.names import Names
from pointsmith.toolkit.tables.series import SERIES, holds_series, series_of
from pointsmith.toolkit.tables.targets import replaced_tables
from pointsmith_plugins.delta.draft import Draft
from pointsmith_plugins.delta.folder import Folder
from pointsmith_plugins.delta.landing import Landed, Landing, rewrite_on
from pointsmith_plugins.delta.log import Log

_FOLDER_NAMES = Names(forbidden=r"\x00-\x2c./:-@\[-^`{-\x7f", longest=128, ignores_case=False)


class Writer:
    def __init__(self, root: Folder, job: JobContext, cluster: Cluster | None = None) -> None:
        self._root = root
        self._job = job
        self._cluster = cluster
        self._replaced = replaced_tables(job.targets)
        self._loads: dict[str, Draft] = {}
        """A full load's files so far. No log names them until `finish`."""
        self._unflushed_loads: dict[str, Draft] = {}
        self._unflushed: dict[str, tuple[Log, Draft, dict[str, int]]] = {}
        self._next_batch()

    def begin(self) -> None:
        with self._root.explained():
            self._root.subfolders()  # Finds a wrong bucket or key before anything is read.
            for name in dict.fromkeys([*self._job.columns, *self._job.targets]):
                self._log(name).draft(empty=True)

    def write(self, records: Records) -> list[Refusal]:
        self._unflushed, self._unflushed_loads = {}, {}
        series, tables = _names(records)
        if taken := next((name for name in tables if name in series), None):
            raise PointsmithError(f"The Delta table {taken!r} holds the job's {taken}. Give the rows another.")
        with self._root.explained():
            for name in series:
                self._write(name, None, records)
            for name in tables:
                if name in self._replaced:
                    draft = self._unflushed_loads[name] = self._load(name).fork()
                    self._land(Landing(self._job.name, name, Plan.of(self._job, name), {}), draft, records)
                else:
                    self._write(name, Plan.of(self._job, name), records)
        return [refusal for refusals in self._refused.values() for refusal in refusals]

    def flush(self) -> None:
        unflushed, self._unflushed = self._unflushed, {}
        with self._root.explained():
            for log, draft, marks in unflushed.values():
                self._commit(log, draft, marks)
        self._loads |= self._unflushed_loads
        self._next_batch()

    def finish(self) -> None:
        """Swaps in the full load, and makes the declared tables that got no row."""
        with self._root.explained():
            for name in dict.fromkeys([*self._job.columns, *self._replaced]):
                if (log := self._log(name)).holds(self._job.name, self._batch):
                    continue
                draft = self._load(name).fork() if name in self._replaced else log.draft()
                before = draft.fields
                declare(draft, Plan.of(self._job, name))
                if draft.fields is not None and (name in self._replaced or draft.fields != before):
                    self._swapping.add(name)
                    self._commit(log, draft, {})

    def abort(self) -> None:
        """Deletes the files that no commit was tried for. Not in object storage, which may be what has failed."""
        drafts = {name: draft for name, (_, draft, _) in self._unflushed.items()} | self._loads
        for name in drafts.keys() - self._swapping if self._root.is_local else ():
            for path in drafts[name].written:
                drafts[name].folder.discard(path)

    def reset(self) -> None:
        job = self._job.name
        with self._root.explained():
            logs = {name: Log(self._root / name) for name in self._root.subfolders()}
            drafts = {name: log.draft() for name, log in logs.items() if job in log.jobs}
            for name, draft in drafts.items():
                if not holds_series(draft, name) and (others := logs[name].jobs.keys() - {job}):
                    raise JobError(
                        f"--full-refresh would also remove the rows that the job {min(others)!r} wrote to "
                        f"{draft.folder.uri}. If that is meant, delete that folder first."
                    )
            for name, draft in drafts.items():
                if holds_series(draft, name):
                    draft.rewrite(draft.files, lambda rows: rows.filter(pc.not_equal(rows["job"], job).fill_null(True)))
                else:
                    draft = Draft(draft.folder, []) if logs[name].made else logs[name].draft(empty=True)
                logs[name].commit(draft, job, self._batch, None)

    def _write(self, name: str, plan: Plan | None, records: Records) -> None:
        log = self._log(name)
        if not log.holds(self._job.name, self._batch):
            draft = log.draft()
            landed = self._land(Landing(self._job.name, name, plan, log.marks(self._job.name)), draft, records)
            if landed.fresh and draft.fields is not None:
                self._unflushed[name] = log, draft, landed.marks

    def _land(self, landing: Landing, draft: Draft, records: Records) -> Landed:
        if self._cluster and isinstance(records, HeldRecords):
            landed = landing.on(self._cluster, draft, records)
        else:
            landed = landing.here(draft, records)
        if landed.fresh:
            self._refused[landing.table] = landed.refusals
        return landed

    def _commit(self, log: Log, draft: Draft, marks: dict[str, int]) -> None:
        if self._cluster:
            rewrite_on(self._cluster, draft, log.outdated(draft))
        log.commit(draft, self._job.name, self._batch, marks)

    def _next_batch(self) -> None:
        self._batch = uuid.uuid4().hex
        """Stays the same while the host sends the same records again."""
        self._refused: dict[str, list[Refusal]] = {}
        self._swapping: set[str] = set()

    def _log(self, name: str) -> Log:
        return Log(self._root / _FOLDER_NAMES.choose(name))

    def _load(self, name: str) -> Draft:
        if name not in self._loads:
            self._loads[name] = self._log(name).draft(empty=True)
        return self._loads[name]


def _names(records: Records) -> tuple[list[str], list[str]]:
    """Which of points, properties and events there are, and the rows' tables in the order of their first rows."""
    if not isinstance(records, HeldRecords):
        return [name for name, _ in series_of(records)], records.rows["table"].unique().to_pylist()
    series = [name for number, name in enumerate(SERIES) if any(part.counts[number] for part in records.parts)]
    return series, list(dict.fromkeys(name for part in records.parts for name in part.rows))

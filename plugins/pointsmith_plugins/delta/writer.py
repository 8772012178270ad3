"""The sink's commits. Delta Lake has no transaction across tables, so each table keeps marks of its own."""

import json
import uuid
from dataclasses import dataclass, field, replace
from functools import partial

import pyarrow.compute as pc

from pointsmith import JobContext, JobError, PointsmithError, Records, Refusal, SinkRun
from pointsmith.api.cluster import Cluster, HeldRecords
from pointsmith.tables.delivered import COMMITS, check_marks, next_commit
from pointsmith.tables.family import RowLander, lineage, links_of
from pointsmith.tables.landing import TableSpec, declare
from pointsmith.tables.names import Names
from pointsmith.tables.series import SERIES, holds_series, series_of
from pointsmith.tables.targets import replaced_tables
from pointsmith_plugins.delta.draft import Draft
from pointsmith_plugins.delta.folder import Folder
from pointsmith_plugins.delta.landing import Landed, Landing, rewrite_on
from pointsmith_plugins.delta.log import Log

_MARKS_NOTED = 20  # The newest show a restore, and a commit may have thousands.
_FOLDER_NAMES = Names(forbidden=r"\x00-\x2c./:-@\[-^`{-\x7f", longest=128, ignores_case=False)


@dataclass(frozen=True)
class _Load:
    """What a full load or a refresh has written for a table. No log names its files until `finish`."""

    draft: Draft
    marks: dict[str, int] = field(default_factory=dict)


class Writer:
    def __init__(self, root: Folder, job: JobContext, run: SinkRun, cluster: Cluster | None = None) -> None:
        self._root = root
        self._job = job
        self._run = run
        self._cluster = cluster
        self._replaced = replaced_tables(job.targets)
        self._loads: dict[str, _Load] = {}
        self._unflushed_loads: dict[str, _Load] = {}
        self._unflushed: dict[str, tuple[Log, Draft, dict[str, int]]] = {}
        self._delivered: dict[str, dict[str, int]] = {}
        """The marks of each table's last commit. It has lost records if its own are lower."""
        self._next_batch()

    @property
    def note(self) -> str | None:
        """What the store is to keep for the next run."""
        return json.dumps({"place": self._root.uri, "delivered": self._delivered}) if self._delivered else None

    def begin(self, note: str | None) -> None:
        noted = json.loads(note or "{}")
        if noted.get("place") == self._root.uri and not (self._replaced or self._run.accept_loss):
            self._delivered = noted["delivered"]
        with self._root.explained():
            self._root.subfolders()  # Finds a wrong bucket or key before anything is read.
            for name in dict.fromkeys([*self._job.columns, *self._job.targets, *self._delivered]):
                self._log(name).draft(empty=True)
            if self._run.full_refresh:
                self._refuse_shared()

    def write(self, records: Records) -> list[Refusal]:
        self._unflushed, self._unflushed_loads = {}, {}
        series, tables = _names(records)
        if taken := next((name for name in tables if name in series), None):
            raise PointsmithError(f"The Delta table {taken!r} holds the job's {taken}. Give the rows another.")
        with self._root.explained():
            for name in series:
                self._write(name, None, records)
            links = links_of(self._job)
            for root in dict.fromkeys(lineage(links, name)[-1] for name in tables):
                if children := [name for name in links if lineage(links, name)[-1] == root]:
                    children.sort(key=lambda name: -len(lineage(links, name)))
                    self._write_family([*children, root], records)
                else:
                    self._write(root, TableSpec.of(self._job, root), records)
        return [refusal for refusals in self._refused.values() for refusal in refusals]

    def flush(self) -> None:
        unflushed, self._unflushed = self._unflushed, {}
        with self._root.explained():
            for name, (log, draft, marks) in unflushed.items():
                self._commit(name, log, draft, marks or next_commit(log.marks(self._job.name)))
        self._loads |= self._unflushed_loads
        self._next_batch()

    def finish(self) -> None:
        """Swaps in a full load or a refresh, and makes the declared tables that got no row."""
        with self._root.explained():
            names = dict.fromkeys([*self._job.columns, *self._replaced, *self._loads])
            if self._run.full_refresh:
                self._refuse_shared()
                folders = set(map(_FOLDER_NAMES.choose, names))
                names |= dict.fromkeys(name for name in self._written() if name not in folders)
            for name in names:
                if not (log := self._log(name)).holds(self._job.name, self._batch):
                    self._finish(name, log)

    def count(self) -> dict[str, int]:
        with self._root.explained():
            drafts = {name: log.draft() for name, log in self._written().items()}
            return {
                name: draft.count(self._job.name if holds_series(draft, name) else None)
                for name, draft in drafts.items()
            }

    def abort(self) -> None:
        """Deletes the files that no commit was tried for. Not in object storage, which may be what has failed."""
        drafts = {name: draft for name, (_, draft, _) in self._unflushed.items()}
        drafts |= {name: load.draft for name, load in self._loads.items()}
        for name in drafts.keys() - self._swapping if self._root.is_local else ():
            for path in drafts[name].written:
                drafts[name].folder.discard(path)

    def _is_staged(self, name: str) -> bool:
        return self._run.full_refresh or name in self._replaced

    def _finish(self, name: str, log: Log) -> None:
        load = self._load(name) if self._is_staged(name) else _Load(log.draft())
        draft, before = load.draft.fork(), load.draft.fields
        if name in self._job.columns:
            declare(draft, TableSpec.of(self._job, name))
        if self._run.full_refresh and holds_series(stored := log.draft(), name):
            stored.remove_job(self._job.name)
            draft.settle()
            stored.files += draft.files
            stored.written += draft.written
            draft = stored
        elif draft.fields is None and self._job.name in log.jobs:
            draft = log.draft(empty=True)  # No row came to type it afresh.
        if draft.fields is not None and (self._is_staged(name) or draft.fields != before):
            self._swapping.add(name)
            self._commit(name, log, draft, load.marks)

    def _written(self) -> dict[str, Log]:
        """The tables that the job has written to, by their folders."""
        logs = {name: Log(self._root / name) for name in self._root.subfolders()}
        return {name: log for name, log in logs.items() if self._job.name in log.jobs}

    def _refuse_shared(self) -> None:
        named = {name: self._log(name) for name in (*self._job.columns, *self._job.targets, *self._loads)}
        for name, log in (named | self._written()).items():
            if (others := log.jobs.keys() - {self._job.name}) and not holds_series(log.draft(empty=True), name):
                raise JobError(
                    f"--full-refresh would also remove the rows that the job {min(others)!r} wrote to "
                    f"{log.folder.uri}. If that is meant, delete that folder first."
                )

    def _write(self, name: str, plan: TableSpec | None, records: Records) -> None:
        landing = partial(Landing, self._job.name, name, plan, replaces_duplicates=self._run.replace_duplicates)
        if self._is_staged(name):
            load = self._load(name)
            landed = self._land(landing({}), draft := load.draft.fork(), records)
            self._unflushed_loads[name] = _Load(draft, load.marks | landed.marks if self._run.full_refresh else {})
        elif not (log := self._log(name)).holds(self._job.name, self._batch):
            draft = log.draft(with_times=plan is None and self._run.replace_duplicates)
            landed = self._land(landing(self._stream_marks(log)), draft, records)
            if landed.fresh and draft.fields is not None:
                self._unflushed[name] = log, draft, landed.marks

    def _write_family(self, names: list[str], records: Records) -> None:
        """A parent and the tables that follow it. They commit in this order, with the parent last.

        After a crash between two, the parent decides the same again, and the children get the same rows again.
        """
        logs = {name: self._log(name) for name in names}
        if logs[names[-1]].holds(self._job.name, self._batch):
            return
        own = replace(Records.concat([]), rows=records.rows.filter(pc.field("table").isin(names)))
        marks = own.marks()
        if self._run.full_refresh:
            rows, drafts = own.rows, {name: self._load(name).draft.fork() for name in names}
        else:
            saved = [self._stream_marks(log) for log in logs.values()]
            rows = own.after({stream: min(each.get(stream, -1) for each in saved) for stream in marks}).rows
            drafts = {name: log.draft() for name, log in logs.items()}
        if not len(rows):
            return
        self._refused[names[-1]] = RowLander(self._job, rows, drafts.__getitem__).land(rows)
        for name, draft in drafts.items():
            if self._run.full_refresh:
                self._unflushed_loads[name] = _Load(draft, self._load(name).marks | marks)
            elif draft.fields is not None:
                self._unflushed[name] = logs[name], draft, marks

    def _stream_marks(self, log: Log) -> dict[str, int]:
        return {stream: mark for stream, mark in log.marks(self._job.name).items() if stream != COMMITS}

    def _land(self, landing: Landing, draft: Draft, records: Records) -> Landed:
        if self._cluster and isinstance(records, HeldRecords):
            landed = landing.on(self._cluster, draft, records)
        else:
            landed = landing.here(draft, records)
        if landed.fresh:
            self._refused[landing.table] = landed.refusals
        return landed

    def _commit(self, name: str, log: Log, draft: Draft, marks: dict[str, int]) -> None:
        if self._cluster:
            rewrite_on(self._cluster, draft, log.outdated(draft))
        log.commit(draft, self._job.name, self._batch, marks, afresh=self._run.full_refresh)
        if marks:
            self._delivered[name] = dict(list(marks.items())[-_MARKS_NOTED:])

    def _next_batch(self) -> None:
        self._batch = uuid.uuid4().hex
        """Stays the same while the host sends the same records again."""
        self._refused: dict[str, list[Refusal]] = {}
        self._swapping: set[str] = set()

    def _log(self, name: str) -> Log:
        log = Log(self._root / _FOLDER_NAMES.choose(name))
        check_marks(f"The Delta table {log.folder.uri}", log.marks(self._job.name), self._delivered.get(name, {}))
        return log

    def _load(self, name: str) -> _Load:
        if name not in self._loads:
            draft = (log := self._log(name)).draft(empty=True)
            typed_afresh = self._run.full_refresh and log.made and not holds_series(draft, name)
            self._loads[name] = _Load(Draft(log.folder, None) if typed_afresh else draft)
        return self._loads[name]


def _names(records: Records) -> tuple[list[str], list[str]]:
    """Which of points, properties and events there are, and the rows' tables in the order of their first rows."""
    if not isinstance(records, HeldRecords):
        return [name for name, _ in series_of(records)], records.rows["table"].unique().to_pylist()
    series = [name for number, name in enumerate(SERIES) if any(part.counts[number] for part in records.parts)]
    return series, list(dict.fromkeys(name for part in records.parts for name in part.rows))

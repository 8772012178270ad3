"""The sink's commits. Delta Lake has no transaction across tables, so each table keeps marks of its own."""

import uuid
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from pointsmith import JobContext, JobError, PointsmithError, Records, Refusal
from pointsmith.toolkit.tables.land import Plan, by_table, declare, land
from pointsmith.toolkit.tables.names import Names
from pointsmith.toolkit.tables.series import holds_series, series_columns, series_of
from pointsmith.toolkit.tables.targets import replaced_tables
from pointsmith_plugins.delta.draft import Draft
from pointsmith_plugins.delta.folder import Folder
from pointsmith_plugins.delta.log import Log

_FOLDER_NAMES = Names(forbidden=r"\x00-\x2c./:-@\[-^`{-\x7f", longest=128, ignores_case=False)


class Writer:
    def __init__(self, root: Folder, job: JobContext) -> None:
        self._root = root
        self._job = job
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
        series = dict(series_of(records))
        with self._root.explained():
            for name, part in *series.items(), *by_table(records.rows):
                if part is series.get(name):
                    self._write(name, part, is_series=True)
                elif name in series:
                    raise PointsmithError(f"The Delta table {name!r} holds the job's {name}. Give the rows another.")
                elif name in self._replaced:
                    draft = self._unflushed_loads[name] = self._load(name).fork()
                    self._refused[name] = land(draft, Plan.of(self._job, name), part)
                else:
                    self._write(name, part, is_series=False)
        return [refusal for refusals in self._refused.values() for refusal in refusals]

    def flush(self) -> None:
        unflushed, self._unflushed = self._unflushed, {}
        with self._root.explained():
            for log, draft, marks in unflushed.values():
                log.commit(draft, self._job.name, self._batch, marks)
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
                    log.commit(draft, self._job.name, self._batch, {})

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

    def _write(self, name: str, part: pa.Table, *, is_series: bool) -> None:
        log = self._log(name)
        if log.holds(self._job.name, self._batch):
            return
        records = replace(Records.concat([]), rows=part)  # Marks need only the streams and sequences.
        if len(fresh := records.after(log.marks(self._job.name)).rows):
            draft = log.draft()
            if is_series:
                draft.add(series_columns(draft, name, fresh, self._job.name))
            else:
                self._refused[name] = land(draft, Plan.of(self._job, name), fresh)
            if draft.fields is not None:
                self._unflushed[name] = log, draft, records.marks()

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

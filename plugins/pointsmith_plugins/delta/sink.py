"""The `delta` sink. Delta Lake has no transaction across tables, so each table keeps marks of its own."""

import json
import os
import uuid
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import pyarrow.compute as pc

from pointsmith import JobContext, JobError, PointsmithError, Records, Refusal, Replacement
from pointsmith.api.cluster import ClusterSink, StagedRecords, Staging
from pointsmith.kit import counted, require
from pointsmith.tables import (
    SERIES,
    NameRules,
    Origins,
    RowLander,
    TableSink,
    TableSpec,
    UnusableTable,
    has_revisions,
    holds_series,
)

require("deltalake", "delta")

# ruff: noqa: E402
from pointsmith_plugins.delta.folder import Folder, LostRace
from pointsmith_plugins.delta.landing import Landed, Landing, rewrite_on
from pointsmith_plugins.delta.log import Log
from pointsmith_plugins.delta.settings import DeltaSettings
from pointsmith_plugins.delta.staging import DeltaStaging
from pointsmith_plugins.delta.upkeep import keep_up
from pointsmith_plugins.delta.version import NextVersion

_COMMIT_TRIES = 20
_MARKS_NOTED = 20  # The newest show a restore, and a commit may have thousands.
_FOLDER_NAMES = NameRules(forbidden=r"\x00-\x2c./:-@\[-^`{-\x7f", longest=128, ignores_case=False)


@dataclass(frozen=True)
class _Load:
    """What a full load, a refresh or a replacement has written for a table. No log names its files until `finish`."""

    version: NextVersion
    marks: dict[str, int] = field(default_factory=dict)
    base: NextVersion | None = None
    """For a replacement, the table as it found it."""


class DeltaSink(TableSink[DeltaSettings], ClusterSink):
    stages_replacement = True

    def __init__(self, settings: DeltaSettings, job: JobContext) -> None:
        super().__init__(settings, job)
        self._root = Folder.at(settings.path, job.folder, settings.options())
        self._start_run()

    def staging(self, name: str) -> Staging:
        return DeltaStaging(self._root, name)

    def _start_run(self) -> None:
        self._origins = Origins(self.job.name, self.run.replacement)
        self._loads: dict[str, _Load] = {}
        self._unflushed_loads: dict[str, _Load] = {}
        self._unflushed: dict[str, tuple[Log, NextVersion, dict[str, int]]] = {}
        self._delivered: dict[str, dict[str, int]] = {}
        """The marks of each table's last commit. It has lost records if its own are lower."""
        self._next_batch()

    def begin(self) -> None:
        self._start_run()
        noted = json.loads(self.checkpoint or "{}")
        starts_anew = self.tables.replaced or self.run.accept_loss or self.run.replacement
        if noted.get("place") == self._root.uri and not starts_anew:
            self._delivered = noted["delivered"]
        with self._root.explained():
            self._root.subfolders()  # Finds a wrong bucket or key before anything is read.
            for name in dict.fromkeys([*self.tables.declared, *self._delivered]):
                self._log(name).next_version(empty=True)
            if self.run.full_refresh:
                self._refuse_shared()
        self._save_checkpoint()

    def write(self, records: Records) -> list[Refusal]:
        self._unflushed, self._unflushed_loads = {}, {}
        series, tables = _names(records)
        with self._root.explained():
            for name in series:
                try:
                    self._write(name, None, records)
                except UnusableTable as error:
                    self._refused[name, SERIES[name].kind] = error.refusals(SERIES[name].kind, getattr(records, name))
            lineage = self.tables.lineage
            for root in dict.fromkeys(lineage(name)[-1] for name in tables):
                if children := [name for name in self.tables.links if lineage(name)[-1] == root]:
                    children.sort(key=lambda name: -len(lineage(name)))
                    self._write_with_children([*children, root], records)
                else:
                    self._write_rows(root, records)
        return [refusal for refusals in self._refused.values() for refusal in refusals]

    def flush(self) -> None:
        unflushed, self._unflushed = self._unflushed, {}
        with self._root.explained():
            for name, (log, version, marks) in unflushed.items():
                self._commit_among_others(name, log, version, marks)
        self._save_checkpoint()
        self._loads |= self._unflushed_loads
        self._next_batch()

    def finish(self) -> None:
        """Swaps in a full load or a refresh, and makes the declared tables that got no row."""
        with self._root.explained():
            names = dict.fromkeys([*self.job.columns, *self.tables.replaced, *self._loads])
            if self.run.full_refresh:
                self._refuse_shared()
            if self.starts_over:
                folders = set(map(_FOLDER_NAMES.choose, names))
                names |= dict.fromkeys(name for name in self._written() if name not in folders)
            for name in names:
                if not (log := self._log(name)).holds(self.job.name, self._batch):
                    self._finish(name, log)
        self._save_checkpoint()

    def holds(self, records: Records) -> bool:
        series, tables = _names(records)
        roots = [self.tables.lineage(name)[-1] for name in tables]  # Children land again until their parent commits.
        with self._root.explained():
            for name in (name for name in (*series, *roots) if not self._is_staged(name)):
                with suppress(UnusableTable):
                    if len(records.after(self._log(name).marks(self.job.name))) < len(records):
                        return True
        return False

    def cannot_replace(self, replacement: Replacement) -> str | None:
        if reason := self.why_not_replace(records_origins=self.settings.origins):
            return reason
        origins = Origins(self.job.name, replacement)
        with self._root.explained():
            for name, log in ({name: self._log(name) for name in self.tables.declared} | self._written()).items():
                where, version = f"the Delta table {log.folder.uri}", self._version(name, log, empty=True)
                if reason := _lacks_origins(version) or origins.why_not_after(log.unrecorded(self.job.name), where):
                    return reason
        return None

    def check(self) -> str:
        root = self._root
        if root.is_local:
            nearest = next(path for path in (Path(root.uri), *Path(root.uri).parents) if path.exists())
            if not nearest.is_dir() or not os.access(nearest, os.W_OK):
                raise PointsmithError(
                    f"Delta Lake at {root.uri}: {nearest} is not a folder that this user may write to."
                )
            if nearest != Path(root.uri):
                return f"{root.uri} will be made"
        with root.explained():
            folders = root.subfolders()
            for name in set(map(_FOLDER_NAMES.choose, self.tables.declared)).intersection(folders):
                Log(root / name).next_version(empty=True)
        return f"{root.uri} can be read, and has {counted(len(folders), 'folder')}"

    def count(self) -> dict[str, int]:
        with self._root.explained():
            versions = {name: log.next_version() for name, log in self._written().items()}
            return {
                name: version.count(self.job.name if holds_series(version, name) else None)
                for name, version in versions.items()
            }

    def abort(self) -> None:
        """Deletes the files that no commit was tried for. Not in object storage, which may be what has failed."""
        versions = {name: version for name, (_, version, _) in self._unflushed.items()}
        versions |= {name: load.version for name, load in self._loads.items()}
        for name in versions.keys() - self._swapping if self._root.is_local else ():
            for path in versions[name].written:
                versions[name].folder.discard(path)

    def _save_checkpoint(self) -> None:
        self.checkpoint = (
            json.dumps({"place": self._root.uri, "delivered": self._delivered}) if self._delivered else None
        )

    def _is_staged(self, name: str) -> bool:
        return self.starts_over or name in self.tables.replaced

    def _finish(self, name: str, log: Log) -> None:
        load = self._load(name) if self._is_staged(name) else _Load(self._version(name, log))
        version, before = load.version.fork(), load.version.fields
        if name in self.job.columns:
            self.tables.spec(name).declare(version)
        if load.base and not self._rebase(name, version, load.base, self._version(name, log)):
            raise PointsmithError(
                f"Another writer changed the Delta table {log.folder.uri} during --reprocess, so the table is as it "
                "was. The job's next run tries again."
            )
        if self.run.full_refresh and holds_series(stored := self._version(name, log), name):
            stored.remove_job(self.job.name)
            version.settle()
            stored.files += version.files
            stored.written += version.written
            version = stored
        elif version.fields is None and self.job.name in log.jobs:
            version = self._version(name, log, empty=True)  # No row came to type it afresh.
        if version.fields is not None and (self._is_staged(name) or version.fields != before):
            self._swapping.add(name)
            self._commit(name, log, version, load.marks)

    def _rebase(self, name: str, version: NextVersion, base: NextVersion, now: NextVersion) -> bool:
        """Takes in what others have committed since `base`, if that has no bearing on this version's changes."""
        before, ours, theirs = ({file.path for file in each.files} for each in (base, version, now))
        target, gone = self.job.targets.get(name), before - theirs
        reads_table = (target and target.mode == "merge") or name in self.tables.links or self.tables.children(name)
        clash = theirs != before if reads_table else gone - ours
        if clash or (now.fields, now.schema, now.tombstone_file) != (base.fields, base.schema, base.tombstone_file):
            return False
        version.files = [file for file in version.files if file.path not in gone]
        version.files += [file for file in now.files if file.path not in before]
        return True

    def _commit_among_others(self, name: str, log: Log, version: NextVersion, marks: dict[str, int]) -> None:
        """Tries again at once with the same files, since jobs that write everything anew would starve each other."""
        for tries_left in reversed(range(_COMMIT_TRIES)):
            try:
                with log.folder.explained():
                    self._commit(name, log, version, marks)
                break
            except LostRace:
                lost, log = log, self._log(name)
                lost.give_way(log)
                job = self.job.name
                may_go_on = tries_left and lost.version >= 0 and lost.jobs.get(job) == log.jobs.get(job)
                if not (may_go_on and self._rebase(name, version, self._version(name, lost), self._version(name, log))):
                    raise

    def _written(self) -> dict[str, Log]:
        """The tables that the job has written to, by their folders."""
        logs = {name: Log(self._root / name) for name in self._root.subfolders()}
        return {name: log for name, log in logs.items() if self.job.name in log.jobs}

    def _refuse_shared(self) -> None:
        named = {name: self._log(name) for name in (*self.tables.declared, *self._loads)}
        for name, log in (named | self._written()).items():
            if (others := log.jobs.keys() - {self.job.name}) and not holds_series(log.next_version(empty=True), name):
                raise JobError(
                    f"--full-refresh would also remove the rows that the job {min(others)!r} wrote to "
                    f"{log.folder.uri}. If that is meant, delete that folder first."
                )

    def _write_rows(self, name: str, records: Records) -> None:
        try:
            if name in SERIES and self._holds_series(name):
                raise UnusableTable(f"The Delta table {name!r} holds {name}. Give the rows another.")
            self._write(name, self.tables.spec(name), records)
        except UnusableTable as error:
            if name in self.tables.declared:
                raise
            self._refused[name, "row"] = error.refusals("row", records.rows.filter(pc.field("table") == name))

    def _holds_series(self, name: str) -> bool:
        """Whether the table is one for points, properties or events, or this commit makes it one."""
        if name in self._unflushed or name in self._unflushed_loads:
            return True
        version = self._loads[name].version if name in self._loads else self._log(name).next_version(empty=True)
        return holds_series(version, name) and name not in self.tables.declared

    def _write(self, name: str, spec: TableSpec | None, records: Records) -> None:
        landing = partial(Landing, self.job.name, name, spec, replaces_duplicates=self.replaces_duplicates)
        if self._is_staged(name):
            load = self._load(name)
            landed = self._land(landing({}), version := load.version.fork(), records)
            marks = load.marks | landed.marks if self.starts_over else {}
            self._unflushed_loads[name] = replace(load, version=version, marks=marks)
        elif not (log := self._log(name)).holds(self.job.name, self._batch):
            # Staging files hold no revisions, and reading them here would fetch them.
            revises = name == "points" and not isinstance(records, StagedRecords) and has_revisions(records.points)
            version = self._version(name, log, with_times=spec is None and (self.replaces_duplicates or revises))
            landed = self._land(landing(log.marks(self.job.name)), version, records)
            if landed.fresh and version.fields is not None:
                self._unflushed[name] = log, version, landed.marks

    def _write_with_children(self, names: list[str], records: Records) -> None:
        """A parent and the tables that follow it. They commit in this order, with the parent last.

        After a crash between two, the parent decides the same again, and the children get the same rows again.
        """
        logs = {name: self._log(name) for name in names}
        if logs[names[-1]].holds(self.job.name, self._batch):
            return
        own = replace(Records.concat([]), rows=records.rows.filter(pc.field("table").isin(names)))
        marks = own.marks()
        if self.starts_over:
            rows, versions = own.rows, {name: self._load(name).version.fork() for name in names}
        else:
            saved = [log.marks(self.job.name) for log in logs.values()]
            rows = own.after({stream: min(each.get(stream, -1) for each in saved) for stream in marks}).rows
            versions = {name: self._version(name, log) for name, log in logs.items()}
        if not len(rows):
            return
        self._refused[names[-1], "row"] = RowLander(self.tables, rows, versions.__getitem__).land(rows)
        for name, version in versions.items():
            if self.starts_over:
                load = self._load(name)
                self._unflushed_loads[name] = replace(load, version=version, marks=load.marks | marks)
            elif version.fields is not None:
                self._unflushed[name] = logs[name], version, marks

    def _land(self, landing: Landing, version: NextVersion, records: Records) -> Landed:
        landed = landing.on(self.cluster, version, records) if self.cluster else landing.here(version, records)
        if landed.fresh and landing.spec:
            self._refused[landing.table, "row"] = landed.refusals
        return landed

    def _commit(self, name: str, log: Log, version: NextVersion, marks: dict[str, int]) -> None:
        if self.cluster:
            rewrite_on(self.cluster, version, log.outdated(version))
        before = log.version
        log.commit(version, self.job.name, self._batch, marks, afresh=self.run.full_refresh)
        if marks:
            self._delivered[name] = dict(list(marks.items())[-_MARKS_NOTED:])
        if log.made:
            keep_up(log.folder, version.files, before, log.version)

    def _next_batch(self) -> None:
        self._batch = uuid.uuid4().hex
        """Stays the same while the host sends the same records again."""
        self._refused: dict[tuple[str, str], list[Refusal]] = {}
        """By table and kind of record."""
        self._swapping: set[str] = set()

    def _log(self, name: str) -> Log:
        log = Log(self._root / _FOLDER_NAMES.choose(name))
        self.check_marks(f"The Delta table {log.folder.uri}", log.marks(self.job.name), self._delivered.get(name, {}))
        return log

    def _version(self, name: str, log: Log, *, empty: bool = False, with_times: bool = False) -> NextVersion:
        return self._with_origins(name, log, log.next_version(empty=empty, with_times=with_times))

    def _with_origins(self, name: str, log: Log, version: NextVersion) -> NextVersion:
        may_add = self.settings.origins and log.made and name not in self.tables.replaced
        version.record_origins(self._origins, may_add=may_add)
        return version

    def _load(self, name: str) -> _Load:
        if name in self._loads:
            return self._loads[name]
        log, is_replacement = self._log(name), self.run.replacement is not None
        version = self._version(name, log, empty=not is_replacement, with_times=name in SERIES)
        if self.run.full_refresh and log.made and not holds_series(version, name):
            version = self._with_origins(name, log, NextVersion(log.folder, None))  # It is typed afresh.
        version.prefix, base = "load", version.fork() if is_replacement else None
        if is_replacement:
            if reason := _lacks_origins(version):
                raise UnusableTable(reason)
            version.remove_replaced()
        self._loads[name] = _Load(version, base=base)
        return self._loads[name]


def _lacks_origins(version: NextVersion) -> str | None:
    if version.fields is None or version.has_origins:
        return None
    return (
        f"the Delta table {version.folder.uri} does not say which message each row came from. Give it the long "
        f"columns {' and '.join(Origins.COLUMNS)} for the future, and load it again with --full-refresh."
    )


def _names(records: Records) -> tuple[list[str], list[str]]:
    """Which of points, properties and events there are, and the rows' tables in the order of their first rows."""
    if not isinstance(records, StagedRecords):
        return [name for name in SERIES if len(getattr(records, name))], records.rows["table"].unique().to_pylist()
    series = [name for number, name in enumerate(SERIES) if any(file.counts[number] for file in records.files)]
    return series, list(dict.fromkeys(name for file in records.files for name in file.rows))

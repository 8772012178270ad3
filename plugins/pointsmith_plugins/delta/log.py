"""Reads a table's log, and commits a version's files to it together with the marks.

What Pointsmith knows of a table is in one gzipped JSON file. Each commit names a new one, by its transaction version.
"""

import gzip
import json
import os
import re
import secrets
from collections.abc import Mapping
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from deltalake import CommitProperties, DeltaTable, Schema, Transaction
from deltalake.exceptions import TableNotFoundError
from deltalake.transaction import AddAction, RemoveAction, create_table_with_add_actions

from pointsmith import PointsmithError
from pointsmith.kit import clock
from pointsmith.tables import (
    Origins,
    UnusableTable,
    to_notes,
    with_notes,
)
from pointsmith_plugins.delta.folder import Folder, LostRace
from pointsmith_plugins.delta.types import foreign_field, native_type, type_text
from pointsmith_plugins.delta.version import OWN_FOLDER, PLACEHOLDER, DataFile, NextVersion, has_origins

APPLICATION = "pointsmith"
FORMAT = 1

_EXPIRY = "delta.setTransactionRetentionDuration"
_STATE_NAME = r"state-(\d+)\.json\.gz"
_PLAIN_FEATURES = {"appendOnly", "invariants", "timestampNtz"}


class Log:
    """A table as it is now. It commits once, and only if nobody else has since."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self._table = self._open()
        self.version = self._table.version() if self._table else -1
        self._number = self._state_number(self._table) if self._table else None
        self._state: dict[str, Any] = self._read_state()
        self._columns = list(pa.schema(self._table.schema().to_arrow())) if self._table else []

    @property
    def made(self) -> bool:
        """Whether Pointsmith made the table."""
        return bool(self._state["made"])

    @property
    def jobs(self) -> Mapping[str, Any]:
        return dict(self._state["jobs"])

    def marks(self, job: str) -> dict[str, int]:
        return dict(self.jobs.get(job, {}).get("marks", {}))

    def unrecorded(self, job: str) -> dict[str, int]:
        """The marks up to which the job's rows have no origin."""
        noted = self._state.get("unrecorded") if has_origins(self._columns) else None
        return self.marks(job) if noted is None else dict(noted.get(job, {}))

    def holds(self, job: str, batch: str) -> bool:
        """Whether the job's last commit here was of this batch, which settles one whose answer was lost."""
        return bool(self.jobs.get(job, {}).get("batch") == batch)

    def next_version(self, *, empty: bool = False, with_times: bool = False) -> NextVersion:
        if self._table is None:
            return NextVersion(self.folder, None)
        self._check_plain(self._table)
        hidden = PLACEHOLDER.name, *(Origins.COLUMNS if has_origins(self._columns) else ())
        stored = [foreign_field(column) for column in self._columns if column.name not in hidden]
        fields = with_notes(stored, json.dumps(self._state["columns"]), native_type)
        version = NextVersion(self.folder, fields, self._columns)
        if not empty:
            times = self._times() if with_times else {}
            version.files = [DataFile(path, size, None, fields, times.get(path)) for path, size in self._files.items()]
            version.tombstone_file = self._state["tombstones"]
        return version

    def outdated(self, version: NextVersion) -> list[DataFile]:
        """The files to write again before a commit. Only an overwrite changes a type, and it cannot keep a file."""
        stored = self._files if self._is_retyped(version) else {}
        return [file for file in version.files if file.path in stored or version.has_outgrown(file)]

    def commit(
        self, version: NextVersion, job: str, batch: str, marks: Mapping[str, int], *, afresh: bool = False
    ) -> None:
        """Makes the version's files the table, and moves the job's marks up to these. `afresh` forgets its old ones."""
        saved = {} if afresh else self.marks(job)
        saved |= version.origins.rewound(saved) if version.origins else {}
        moved = {stream: max(mark, saved.get(stream, mark)) for stream, mark in marks.items()}
        jobs = {**self.jobs, job: {"batch": batch, "marks": saved | moved}}
        if afresh and not marks and not version.files:
            del jobs[job]
        unrecorded = {each: old for each in self.jobs if (old := self.unrecorded(each))}
        noted = self._state | {"columns": json.loads(to_notes(version.fields or ()))}
        noted["unrecorded"] = unrecorded if version.has_origins else None
        old_number, old_tombstones, stored = self._number, self._state["tombstones"], self._files
        version.rewrite(self.outdated(version))
        version.settle()
        kept = {file.path for file in version.files}
        adds = [_add(file) for file in version.files if file.path not in stored]
        state = noted | {"jobs": jobs, "tombstones": version.tombstone_file}
        if afresh and version.has_origins:
            state["unrecorded"] = {each: old for each, old in unrecorded.items() if each != job}
        replaced = [old_tombstones, _state_file(old_number)] if old_number else []

        if self._table is None:
            schema, options = Schema.from_arrow(version.schema), self.folder.options
            create_table_with_add_actions(
                self.folder.uri, schema, adds, storage_options=options, commit_properties=self._saved(state)
            )
        elif kept.isdisjoint(stored) and (stored or self._is_retyped(version)):
            self._table.create_write_transaction(
                [*adds], "overwrite", version.schema, commit_properties=self._saved(state)
            )
        else:
            if late := list(version.schema)[len(self._columns) :]:
                columns = Schema.from_arrow(pa.schema(late)).fields
                self._table.alter.add_columns(columns, commit_properties=self._saved(noted))
                self._committed()
                replaced.append(_state_file(self._number or 0))
            removes = [RemoveAction(path, True, clock() // 1000, stored[path], {}) for path in stored.keys() - kept]
            actions: list[AddAction | RemoveAction] = [*adds, *removes]
            self._table.create_write_transaction(
                actions, "append", version.schema, commit_properties=self._saved(state)
            )

        self._committed()
        for path in {*version.written, *replaced} - kept - {version.tombstone_file}:
            if path:
                self.folder.discard(path)

    def give_way(self, newer: "Log") -> None:
        """After a lost race, deletes the state file that was written for it."""
        if self._number and self._number != newer._number:
            self.folder.discard(_state_file(self._number))

    def commit_compaction(self, version: NextVersion) -> int:
        """Swaps files for others with the same rows. The marks stay, and a streaming reader passes over the commit."""
        assert self._table
        stored, kept = self._files, {file.path for file in version.files}
        actions: list[AddAction | RemoveAction] = [
            *(_add(file, is_change=False) for file in version.files if file.path not in stored),
            *(RemoveAction(path, False, clock() // 1000, stored[path], {}) for path in stored.keys() - kept),
        ]
        properties = CommitProperties(max_commit_retries=0)
        self._table.create_write_transaction(actions, "append", version.schema, commit_properties=properties)
        self._committed()
        return self.version

    def _committed(self) -> None:
        """With no retries, a commit takes the very next version."""
        self.version += 1
        self.folder.sync(log_file(self.version))

    def _is_retyped(self, version: NextVersion) -> bool:
        """Whether the version's columns are anything but the table's, with new ones at the end."""
        old, new = ([(one.name, type_text(one.type)) for one in some] for some in (self._columns, version.schema))
        return old != new[: len(old)]

    def _state_number(self, table: DeltaTable) -> int | None:
        number = table.transaction_version(APPLICATION)
        if number is not None or _EXPIRY not in table.metadata().configuration:
            return number
        # The transaction action may have expired. Each commit deletes the state file before its own.
        found = [match[1] for name in self.folder.files(OWN_FOLDER) if (match := re.fullmatch(_STATE_NAME, name))]
        if len(found) > 1:
            raise PointsmithError(
                f"{_EXPIRY} has made the Delta table {self.folder.uri} forget which file in {OWN_FOLDER}/ says what "
                "was loaded. Delete the state files there, and run the job with --full-refresh."
            )
        return int(found[0]) if found else None

    def _times(self) -> dict[str, tuple[datetime, datetime]]:
        """The bounds on each file's `time`. Writers cut them to milliseconds."""
        actions = pa.table(self._table.get_add_actions(flatten=True)) if self._table else pa.table({})
        if "max.time" not in actions.column_names or actions["max.time"].type != pa.timestamp("us", "UTC"):
            return {}
        bounds = zip(*(actions[name].to_pylist() for name in ("path", "min.time", "max.time")), strict=True)
        return {unquote(path): (low, high.replace(microsecond=999_999)) for path, low, high in bounds if low and high}

    def _open(self) -> DeltaTable | None:
        if os.path.isfile(self.folder.uri):
            raise UnusableTable(f"{self.folder.uri} is a file, so it cannot be a Delta table. Choose another name.")
        try:
            return DeltaTable(self.folder.uri, storage_options=self.folder.options)
        except TableNotFoundError:
            return None

    @cached_property
    def _files(self) -> dict[str, int]:
        files = (
            pa.table(self._table.get_add_actions()).select(["path", "size_bytes"]).to_pylist() if self._table else []
        )
        return {unquote(file["path"]): file["size_bytes"] for file in files}

    def _read_state(self) -> dict[str, Any]:
        if self._number is None:
            return {"format": FORMAT, "made": self._table is None, "columns": [], "jobs": {}, "tombstones": None}
        try:
            with self.folder.open(_state_file(self._number)) as file:
                state: dict[str, Any] = json.loads(gzip.decompress(file.read()))
        except FileNotFoundError:
            if (newer := self._open()) and self._state_number(newer) != self._number:
                raise LostRace(f"another writer changed {self.folder.uri} first") from None
            raise PointsmithError(
                f"The Delta table {self.folder.uri} has lost {_state_file(self._number)}, which says what was "
                "loaded. Put it back, or delete the table's folder and run the job with --full-refresh."
            ) from None
        if state["format"] != FORMAT:
            raise PointsmithError(f"A later release wrote the Delta table {self.folder.uri}. Upgrade Pointsmith.")
        return state

    def _saved(self, state: dict[str, Any]) -> CommitProperties:
        """Writes a state file. It counts once a commit with these properties is in the log."""
        # The step is random, so that two writers that race do not write the same file.
        self._number = (self._number or 0) + 1 + secrets.randbelow(2**32)
        with self.folder.create(_state_file(self._number)) as file:
            file.write(json.dumps(state).encode())
        transaction = Transaction(APPLICATION, self._number, last_updated=clock() // 1000)
        return CommitProperties(max_commit_retries=0, app_transactions=[transaction])

    def _check_plain(self, table: DeltaTable) -> None:
        protocol = table.protocol()
        features = sorted(set(protocol.writer_features or ()) - _PLAIN_FEATURES)
        if 2 < protocol.min_writer_version < 7:
            features.append(f"writer version {protocol.min_writer_version}")
        if table.metadata().partition_columns:
            features.append("partitions")
        if any(b"delta.invariants" in (column.metadata or ()) for column in self._columns):
            features.append("invariants")
        if features:
            raise UnusableTable(
                f"The Delta table {self.folder.uri} uses {', '.join(features)}, which Pointsmith cannot write. "
                "Load into a table that Pointsmith makes, and copy from there."
            )


def _state_file(number: int) -> str:
    return f"{OWN_FOLDER}/state-{number}.json.gz"


def log_file(version: int) -> str:
    return f"_delta_log/{version:020}.json"


def _add(file: DataFile, *, is_change: bool = True) -> AddAction:
    stats: dict[str, Any] = {"numRecords": file.rows}
    if file.times and file.times[1].year < 9999:
        # Statistics have milliseconds, and readers skip a file by them: the upper bound is rounded up.
        bounds = file.times[0], file.times[1] + timedelta(microseconds=999)
        low, high = (bound.isoformat(timespec="milliseconds").replace("+00:00", "Z") for bound in bounds)
        stats |= {"minValues": {"time": low}, "maxValues": {"time": high}}
    return AddAction(file.path, file.size, {}, clock() // 1000, is_change, json.dumps(stats))

"""Staging files: a cluster's workers write them, and a commit names them in place of holding the records.

Each is a commit of its own in the journal's format, with the raw messages, for a sink that refuses a record. Each sink
has a copy in its own storage, under a name that no other try at the same messages gets.
"""

import uuid
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from pointsmith.api.cluster import Cluster, ClusterSink, StagedFile, StagedRecords, Staging
from pointsmith.api.sink import Refusal
from pointsmith.base.errors import PointsmithError
from pointsmith.engine.refusals import as_rejects
from pointsmith.engine.tasks import Outcome
from pointsmith.journal.commits import Commit, pack_commit, unpack_commit
from pointsmith.journal.database import Damaged
from pointsmith.journal.journal import Journal
from pointsmith.journal.messages import pack_messages
from pointsmith.journal.rejects import Rejected
from pointsmith.records import grouped
from pointsmith.records.batch import Records


def stage(outcome: Outcome, origins: Sequence[str], folders: Sequence[Staging]) -> StagedFile:
    """On a worker. `origins` are those of the task's spans, without the secrets that only the coordinator knows."""
    task, records = outcome.task, outcome.records
    batches = [replace(span.messages(), origin=origins[at], faults={}) for at, span in enumerate(task.spans)]
    data = pack_commit(Commit(records=records, messages=pack_messages(batches), first_message=task.first))
    name = uuid.uuid4().hex
    for folder in folders:
        folder.write(name, data)
    rows = {each["values"]: each["counts"] for each in records.rows["table"].value_counts().to_pylist()}
    return StagedFile(name, task.first, len(task), outcome.counts(), rows)


class StagedFileLost(PointsmithError):
    """No other try can help."""


@dataclass(frozen=True)
class SinkFiles:
    """One sink's staging files. For a sink that has no staging, only commits that hold their records can be read."""

    sink: str
    folder: Staging | None = None
    cluster: Cluster | None = None

    @classmethod
    def of(cls, journal: Journal, sink_id: int, name: str, sink: object) -> "SinkFiles":
        if not isinstance(sink, ClusterSink):
            return cls(name)
        return cls(name, sink.staging(f"{journal.fact('id')}-{sink_id}"), sink.cluster)

    def records(self, commits: Sequence[Commit]) -> Records:
        """Of commits that all name files, or all hold their records."""
        files = [file for commit in commits for file in commit.files]
        if not files:
            return grouped.concat([commit.records for commit in commits])
        return StagedRecords(files, partial(_records, self.sink, self.folder))

    def rejects(self, refusals: Iterable[Refusal], commits: Sequence[Commit]) -> list[Rejected]:
        """As `as_rejects`. A worker picks the refused messages out of their files."""
        refusals = list(refusals)
        calls = []
        for commit in commits if refusals else ():
            for file in commit.files:
                messages = range(file.first_message, file.first_message + file.messages)
                if own := [refusal for refusal in refusals if refusal.record.message in messages]:
                    call = partial(_rejects, self.sink, self.folder, own, file, commit.revision)
                    calls.append(self.cluster.submit(call).result if self.cluster else call)
        return as_rejects(self.sink, refusals, commits) + [reject.redacted() for call in calls for reject in call()]

    def delete(self, commits: Sequence[Commit] | None = None) -> None:
        """Those of delivered commits, or else all. What stays behind only takes up room, until a later run's end."""
        names = None if commits is None else [file.name for commit in commits for file in commit.files]
        if self.folder and names != []:
            with suppress(PointsmithError):
                self.folder.delete(names)


def _records(sink: str, folder: Staging | None, file: StagedFile) -> Records:
    return _read(sink, folder, file).records


def _rejects(
    sink: str, folder: Staging | None, refusals: list[Refusal], file: StagedFile, revision: str
) -> list[Rejected]:
    return as_rejects(sink, refusals, [replace(_read(sink, folder, file), revision=revision)])


def _read(sink: str, folder: Staging | None, file: StagedFile) -> Commit:
    if folder is None:
        raise PointsmithError(
            f"A cluster staged records in the storage of the sink {sink!r}. Give the job that sink again."
        )
    if folder.exists(file.name):
        with suppress(Damaged):
            return unpack_commit(folder.read(file.name), 0, by_store=False)
    raise StagedFileLost(
        f"The file {file.name}, which a cluster staged for the sink {sink!r}, is missing from {folder} or is "
        f"damaged. Put it back, or go on without its commit: run --reject-waiting {sink}"
    )

"""`rejects replay`: the stored rejects are the source of a run that moves no position and keeps no state."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from threading import Event
from typing import TYPE_CHECKING

from pointsmith.api.message import Batch
from pointsmith.api.settings import Settings
from pointsmith.api.source import Run, Source
from pointsmith.base.errors import JobError
from pointsmith.engine.ledger import Ledger
from pointsmith.engine.refusals import owed
from pointsmith.engine.report import Reporter, Summary
from pointsmith.engine.retry import Retry
from pointsmith.engine.run import RunOptions, drive, retry_for
from pointsmith.engine.tasks import Outcome
from pointsmith.jobs.job import Job, JobDescription
from pointsmith.journal.rejects import REPLAY_MARK, Rejected
from pointsmith.reading.framing import Framing, Packing, unpack_batch, was_left_packed
from pointsmith.records.batch import Records
from pointsmith.store import memory, rejects
from pointsmith.store.database import Store
from pointsmith.worker.plan import STATE_STAGE
from pointsmith.worker.wire import StateChanges

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_PAGE_REJECTS, _PAGE_BYTES = 5_000, 2**25
_NEEDS_STATE = (
    "not replayed, since it uses the job's state (app.State or app.ReadPoint), which later messages have changed. "
    "`pointsmith run --reprocess` runs it in its place among them"
)


def replay(described: JobDescription, store: Store, ids: Sequence[int], reporter: Reporter, stop: Event) -> Summary:
    """Replays those rejects, or all of the job's. The ones that pass are removed, and the rest get their new reason."""
    job = described.build()
    if job.full_load:
        raise JobError("This job's next run reads everything again (`mode: replace`), so run it instead of a replay.")
    summary = Summary()
    with store.locked(job.name):
        with store.reading() as connection:
            listed = rejects.listing(connection, job.name)
        if unknown := set(ids) - {reject_id for reject_id, *_ in listed}:
            raise JobError(f"The job {job.name!r} has no reject {min(unknown)}. `rejects list` shows its rejects.")
        by_sink: dict[str | None, dict[int, int]] = defaultdict(dict, {None: {}})
        for reject_id, stage, sink, size in listed:
            if ids and reject_id not in ids:
                continue
            if stage == "read" and not _packing(job):
                summary.skipped["rejects that were never read whole (mend their cause, and run --reprocess)"] += 1
            elif sink and sink not in job.sinks:
                summary.skipped[f"rejects of the sink {sink!r}, which the job no longer has"] += 1
            else:
                by_sink[sink][reject_id] = size
        summary.rejected = summary.skipped.total()
        # All sinks come first, so that a cut-short --reprocess is settled with all of them.
        for sink, sizes in by_sink.items():
            job = described.build() if sink else job  # A sink serves one run.
            sinks = {sink: job.sinks[sink]} if sink else job.sinks
            again = replace(job, source=_StoredRejects(job, store, sizes), sinks=sinks, replay=True)
            drive(
                _ReplayLedger(again, store, retry_for(again, reporter, stop), sink),
                RunOptions(workers=1),
                reporter,
                summary,
            )
    return summary


def _packing(job: Job) -> Packing | None:
    """The settings of a source whose messages arrive one by one, so that its rejects hold them whole."""
    settings = job.source.settings
    return settings if isinstance(settings, Packing) and not isinstance(settings, Framing) else None


class _StoredRejects(Source[Settings]):
    def __init__(self, job: Job, store: Store, sizes: dict[int, int]) -> None:
        super().__init__(Settings(), job.context)
        self.overlaps = job.source.overlaps
        self._packing = _packing(job)
        self._store = store
        self._sizes = sizes

    def read(self, run: Run) -> Iterator[Batch]:
        for page in self._pages():
            with self._store.reading() as connection:
                fetched = rejects.fetch(connection, self.job.name, page)
            for reject in fetched:
                batch = reject.as_batch(_stream_for(reject))
                if self._packing and batch.unit in ("message", "offset") and was_left_packed(reject.stage, reject.raw):
                    reads_bytes = run.reads_bytes(batch.topic)
                    yield from unpack_batch(batch, self._packing, self.job.limits, reads_bytes=reads_bytes)
                else:
                    # One that `--input` could not read holds only an excerpt.
                    yield replace(batch, faults={0: reject.reason}) if reject.stage == "read" else batch

    def _pages(self) -> Iterator[list[int]]:
        page: list[int] = []
        total = 0
        for reject_id, size in self._sizes.items():
            page.append(reject_id)
            total += size
            if len(page) >= _PAGE_REJECTS or total >= _PAGE_BYTES:
                yield page
                page, total = [], 0
        yield page


def _stream_for(reject: Rejected) -> str:
    """A transactional sink is past the message's own sequence. This name is new, yet the same after a crash."""
    attempt = hashlib.sha256(repr((reject.stream, reject.id, reject.time, reject.origin)).encode()).hexdigest()[:16]
    return reject.stream.partition(REPLAY_MARK)[0] + REPLAY_MARK + attempt


class _ReplayLedger(Ledger):
    def __init__(self, job: Job, store: Store, retry: Retry, sink: str | None) -> None:
        super().__init__(job, store, retry)
        self.max_rejects = None
        self._sink = sink

    def records_for_sinks(self, outcomes: Sequence[Outcome]) -> Records:
        if self._sink is None:
            return super().records_for_sinks(outcomes)
        records = Records.concat([owed(outcome, self.job.revision) for outcome in outcomes])
        for outcome in outcomes:
            # Those that use state have not failed: the sink is sent the records that it refused.
            outcome.rejects = [reject for reject in outcome.rejects if reject.stage != STATE_STAGE]
        return records

    def save_rejects(
        self, connection: "DuckDBPyConnection", outcomes: Sequence[Outcome], refused: list[Rejected]
    ) -> None:
        stored: list[Outcome] = []
        for outcome in outcomes:
            renewed = []
            for reject in outcome.rejects:
                before: Rejected = outcome.task.locate(reject.message - outcome.task.first)[0].batch.receipt
                if reject.stage == STATE_STAGE:
                    # The user is told why it is left, and the store keeps the reason that it was rejected for.
                    reject.reason, reject.file, reject.line = _NEEDS_STATE, None, None
                    renewed.append(before)
                else:
                    renewed.append(
                        replace(reject, id=before.id, sink=before.sink, refused=before.refused, stream=before.stream)
                    )
            stored.append(replace(outcome, rejects=renewed))
        rejects.remove(
            connection, self.job.name, [span.batch.receipt.id for each in outcomes for span in each.task.spans]
        )
        super().save_rejects(connection, stored, refused)

    def memory_changes(self, outcomes: Sequence[Outcome]) -> StateChanges:
        streams = {span.batch.stream for outcome in outcomes for span in outcome.task.spans}
        return {memory.REPLAYED: {stream: "true" for stream in streams if not stream.startswith(REPLAY_MARK)}}

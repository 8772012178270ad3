"""`rejects replay`: the stored rejects are the source of a run that moves no position and keeps no state."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from threading import Event
from typing import TYPE_CHECKING

from pointsmith.engine.ledger import Ledger
from pointsmith.engine.refusals import owed
from pointsmith.engine.rejects import REPLAY_MARK, Rejected
from pointsmith.engine.report import Reporter, Summary
from pointsmith.engine.retry import Retry
from pointsmith.engine.run import RunOptions, drive, retry_for
from pointsmith.engine.tasks import Outcome
from pointsmith.errors import JobError
from pointsmith.jobs.job import Job
from pointsmith.plugins.message import Batch
from pointsmith.plugins.settings import Settings
from pointsmith.plugins.source import Run, Source
from pointsmith.records.batch import Records
from pointsmith.store import memory, rejects
from pointsmith.store.database import Store
from pointsmith.worker.wire import StateChanges

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_PAGE_REJECTS, _PAGE_BYTES = 5_000, 2**25


def replay(job: Job, store: Store, ids: Sequence[int], reporter: Reporter, stop: Event) -> Summary:
    """Replays those rejects, or all of the job's. The ones that pass are removed, and the rest get their new reason."""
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
            if stage == "read":
                summary.skipped["rejects that were never read whole (mend their cause, and run --reprocess)"] += 1
            elif sink and sink not in job.sinks:
                summary.skipped[f"rejects of the sink {sink!r}, which the job no longer has"] += 1
            else:
                by_sink[sink][reject_id] = size
        summary.rejected = summary.skipped.total()
        # All sinks come first, so that a cut-short --reprocess is settled with all of them.
        for sink, sizes in by_sink.items():
            sinks = {sink: job.sinks[sink]} if sink else job.sinks
            again = replace(job, source=_StoredRejects(job, store, sizes), sinks=sinks)
            drive(
                _ReplayLedger(again, store, retry_for(again, reporter, stop), sink),
                RunOptions(workers=1),
                reporter,
                summary,
            )
    return summary


class _StoredRejects(Source[Settings]):
    def __init__(self, job: Job, store: Store, sizes: dict[int, int]) -> None:
        super().__init__(Settings(), job.context)
        self.overlaps = job.source.overlaps
        self._store = store
        self._sizes = sizes

    def read(self, run: Run) -> Iterator[Batch]:
        for page in self._pages():
            with self._store.reading() as connection:
                fetched = rejects.fetch(connection, self.job.name, page)
            for reject in fetched:
                yield reject.as_batch(_stream_for(reject))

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
        return Records.concat([owed(outcome, self.job.revision) for outcome in outcomes])

    def save_rejects(
        self, connection: "DuckDBPyConnection", outcomes: Sequence[Outcome], refused: list[Rejected]
    ) -> None:
        for outcome in outcomes:
            for reject in outcome.rejects:
                before: Rejected = outcome.task.locate(reject.message - outcome.task.first)[0].batch.receipt
                reject.id, reject.sink, reject.refused, reject.stream = (
                    before.id,
                    before.sink,
                    before.refused,
                    before.stream,
                )
        rejects.remove(
            connection, self.job.name, [span.batch.receipt.id for each in outcomes for span in each.task.spans]
        )
        super().save_rejects(connection, outcomes, refused)

    def memory_changes(self, outcomes: Sequence[Outcome]) -> StateChanges:
        streams = {span.batch.stream for outcome in outcomes for span in outcome.task.spans}
        return {memory.REPLAYED: {stream: "true" for stream in streams if not stream.startswith(REPLAY_MARK)}}

"""`rejects replay`: the stored rejects are the source of a run that moves no position and keeps no state."""

import hashlib
import json
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import groupby
from threading import Event

from pointsmith.api.message import Batch
from pointsmith.api.settings import Settings
from pointsmith.api.source import Run, Source
from pointsmith.base.errors import JobError, PointsmithError
from pointsmith.engine.commit import Committer
from pointsmith.engine.ending import ending
from pointsmith.engine.health import Health
from pointsmith.engine.loop import Loop
from pointsmith.engine.pool import Pool
from pointsmith.engine.refresh import was_cut_short
from pointsmith.engine.refusals import records_to_resend
from pointsmith.engine.report import Reporter, Summary
from pointsmith.engine.retry import retry_for
from pointsmith.engine.runtime import JobRuntime
from pointsmith.engine.tasks import Outcome
from pointsmith.jobs.job import Job
from pointsmith.journal import memory
from pointsmith.journal.commits import Commit
from pointsmith.journal.rejects import REPLAY_MARK, Rejected
from pointsmith.reading.framing import Framing, Packing, unpack_batch, was_left_packed
from pointsmith.records.batch import Records
from pointsmith.store import rejects
from pointsmith.store.database import Store
from pointsmith.worker.plan import STATE_STAGE, TIMER_STAGE

_PAGE_REJECTS, _PAGE_BYTES = 5_000, 2**25
_NEEDS_STATE = (
    "not replayed, since it uses the job's state (app.State or app.ReadPoint), which later messages have changed. "
    "`pointsmith run --reprocess` runs it in its place among them"
)


def replay_in(runtime: JobRuntime, job: Job, ids: Sequence[int], reporter: Reporter, stop: Event) -> Summary:
    """Replays those rejects, or all of the job's. The ones that pass are removed, and the rest get their new reason.

    Any thread of the process that holds the job may call it. Beside a run, it uses that run's sinks.
    """
    if job.full_load:
        raise JobError("This job's next run reads everything again (`mode: replace`), so run it instead of a replay.")
    job = replace(job, source=_StoredRejects(job, runtime.store), replay=True)
    summary, started = Summary(), time.monotonic()
    with runtime.replaying, closing(job.source):
        runtime.open(retry_for(job, reporter, stop), reporter)
        while not _replay_if_ready(runtime, job, ids, reporter, summary, stop):
            if stop.wait(0.05):
                raise PointsmithError("Stopped before anything was replayed.")
    summary.seconds = time.monotonic() - started
    return summary


def _replay_if_ready(
    runtime: JobRuntime, job: Job, ids: Sequence[int], reporter: Reporter, summary: Summary, stop: Event
) -> bool:
    """False while a finite run is under way, or a listener is starting or ending."""
    assert runtime.journal
    with runtime.delivering(wait=False) as alone:
        deliveries = runtime.deliveries
        if not (alone or (deliveries and deliveries.for_listener)):
            return False
        if was_cut_short(runtime.journal.memory([memory.JOB])):
            raise JobError("A --full-refresh of this job was cut short. Finish it first, with a plain `run`.")
        if deliveries and deliveries.session.full_refresh:
            raise JobError("A --full-refresh of this job is under way, which replaces its rejects.")
        committer = _ReplayCommitter(
            job, runtime, deliveries or runtime.start_deliveries(job, reporter), reporter, stop
        )
        pool = partial(Pool, job.plan(), size=1)
        loop = Loop(committer, runtime.store, Health(), pool, reporter, summary, stop)
        if alone:
            with ending(loop, committer):
                committer.begin()
                _replay_all(loop, committer, ids)
            return True
        committer.deliveries.claim_refusals(committer.author)
        with loop.reporting_errors(), closing(loop):
            _replay_all(loop, committer, ids)
            for delivery in committer.deliveries.all:
                if delivery.error and summary.read:
                    loop.run.fail(f"{delivery.error} What was replayed waits for it in the journal.")
    return True


def _replay_all(loop: Loop, committer: "_ReplayCommitter", ids: Sequence[int]) -> None:
    job, summary, source = committer.job, loop.run.summary, committer.job.source
    assert isinstance(source, _StoredRejects)
    committer.wait(through_outages=True)
    if committer.deliveries.store.error or committer.deliveries.store.ended:
        # It may still list rejects that an earlier replay has dealt with.
        raise PointsmithError(f"Nothing was replayed. {committer.deliveries.store.error or 'The job has just ended.'}")
    with source.store.reading() as connection:
        listed = rejects.listing(connection, job.name)
    if unknown := set(ids) - {reject_id for reject_id, *_ in listed}:
        raise JobError(f"The job {job.name!r} has no reject {min(unknown)}. `rejects list` shows its rejects.")
    sinks, wanted = {*committer.deliveries.ids, committer.deliveries.store_sink}, set(ids)
    by_sink: dict[str | None, dict[int, int]] = defaultdict(dict)
    for reject_id, _, sink, size in listed:
        if wanted and reject_id not in wanted:
            continue
        if sink and sink not in sinks:
            summary.skipped[f"rejects of the sink {sink!r}, which the job no longer has"] += 1
            summary.rejected += 1
        else:
            by_sink[sink][reject_id] = size
    for committer.sink, source.sizes in by_sink.items():
        if not loop.read(source):
            raise PointsmithError("Stopped before the end. The other rejects stay as they were.")
    summary.rejected += source.unread


class _StoredRejects(Source[Settings]):
    def __init__(self, job: Job, store: Store) -> None:
        super().__init__(Settings(), job.context)
        settings = job.source.settings
        self.overlaps, self.uses_inbox = job.source.overlaps, job.source.uses_inbox
        self.packing = settings if isinstance(settings, Packing) and not isinstance(settings, Framing) else None
        """The settings of a source whose messages arrive one by one, so that its rejects hold them whole."""
        self._source = job.source
        self.unread = 0
        self.store = store
        self.sizes: dict[int, int] = {}
        """Of the rejects to read, by id."""

    def read(self, run: Run) -> Iterator[Batch]:
        for page in self._pages():
            with self.store.reading() as connection:
                fetched = rejects.fetch(connection, self.job.name, page)
            unread = [
                replace(reject.as_batch(reject.stream), faults={0: reject.reason})
                for reject in fetched
                if reject.stage == "read" and not self.packing
            ]
            again = {old.receipt.id: new for old, new in self._source.read_again(run, unread)} if unread else {}
            for reject in fetched:
                yield from self._batches(run, reject, again.get(reject.id))

    def close(self) -> None:
        self._source.close()

    def _batches(self, run: Run, reject: Rejected, read_again: Batch | None) -> Iterator[Batch]:
        batch = reject.as_batch(_stream_for(reject))
        if read_again:
            count = len(read_again)  # With `each`, a line holds several.
            yield replace(
                batch,
                payloads=read_again.payloads,
                faults=read_again.faults,
                envelope=read_again.envelope,
                keys=(),
                headers=(),
                sequences=range(reject.sequence, reject.sequence + count),
                places=[*batch.places] * count,
                times=[reject.time] * count,
            )
        elif self.packing and batch.unit in ("message", "offset") and was_left_packed(reject.stage, reject.raw):
            yield from unpack_batch(batch, self.packing, self.job.limits, reads_bytes=run.reads_bytes(batch.topic))
        elif reject.stage == TIMER_STAGE:
            run.skip("rejects of timers, which fire once (mend their cause, and dismiss them or --reprocess)")
            self.unread += 1
        elif reject.stage == "read":
            run.skip("rejects that were never read whole (mend their cause, and run the job or --reprocess)")
            self.unread += 1
        else:
            yield batch

    def _pages(self) -> Iterator[list[int]]:
        page: list[int] = []
        total = 0
        for reject_id, size in self.sizes.items():
            page.append(reject_id)
            total += size
            if len(page) >= _PAGE_REJECTS or total >= _PAGE_BYTES:
                yield page
                page, total = [], 0
        yield page


def _stream_for(reject: Rejected) -> str:
    """A transactional sink is past the message's own sequence, so it gets a stream of its own."""
    attempt = hashlib.sha256(repr((reject.stream, reject.id, reject.time, reject.origin)).encode()).hexdigest()[:16]
    return reject.stream.partition(REPLAY_MARK)[0] + REPLAY_MARK + attempt


class _ReplayCommitter(Committer):
    sink: str | None = None
    """The one whose refusals are being replayed, and which alone gets the records."""

    def note(self, key: str, text: str | None) -> None:
        """A replay leaves the job's notes as they are."""

    def expire(self, *, now: bool = False) -> None:
        """That is left to the job's runs."""

    def record(self, commit: Commit, outcomes: Sequence[Outcome]) -> None:
        """History has the messages already."""

    def build(self, outcomes: Sequence[Outcome]) -> Commit:
        commit = super().build(outcomes)
        if self.sink:
            # What transforms and timers made cannot be made again from the message alone.
            revision = None if self.job.acts_on_time else self.job.revision
            commit.records = Records.concat([records_to_resend(outcome, revision) for outcome in outcomes])
            commit.for_store = self.sink == self.deliveries.store_sink
            for outcome in outcomes:
                # Those that use state have not failed: the sink is sent the records that it refused.
                outcome.rejects = [reject for reject in outcome.rejects if reject.stage != STATE_STAGE]
        spans = [span for outcome in outcomes for span in outcome.task.spans]
        places = {span.batch.stream: json.dumps([span.batch.sequences[0], span.batch.times[0]]) for span in spans}
        commit.memory = {memory.REPLAYED: {**places}}
        commit.replayed, commit.read_from = [span.batch.receipt.id for span in spans], {}
        commit.rejects = [_renewed(reject, outcome) for outcome in outcomes for reject in outcome.rejects]
        # A line that was read again may hold several messages, of which only the first keeps its id.
        for _, (_, *others) in groupby(commit.rejects, lambda reject: reject.id):
            for reject in others:
                reject.id = None
        return commit

    def sinks_for(self, commit: Commit) -> dict[int, int]:
        wanted = {sink for name, sink in self.deliveries.ids.items() if self.sink in (None, name)}
        return {sink: count for sink, count in super().sinks_for(commit).items() if sink in wanted}


def _renewed(reject: Rejected, outcome: Outcome) -> Rejected:
    """What the store keeps of a message that was rejected again."""
    before: Rejected = outcome.task.locate(reject.message - outcome.task.first)[0].batch.receipt
    if reject.stage != STATE_STAGE:
        return replace(reject, id=before.id, sink=before.sink, refused=before.refused, stream=before.stream)
    # The user is told why it is left, and the store keeps the reason that it was rejected for.
    reject.reason, reject.file, reject.line = _NEEDS_STATE, None, None
    return before

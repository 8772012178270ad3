"""The one loop: batches from the source, tasks to the workers, outcomes to the commit."""

import time
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager, suppress
from threading import Event
from typing import Any

from pointsmith.api.message import Batch
from pointsmith.api.source import Source
from pointsmith.base.errors import JobError, PointsmithError
from pointsmith.base.times import EARLIEST, clock
from pointsmith.engine.arrivals import Arrivals
from pointsmith.engine.commit import DryCommitter, Stopped
from pointsmith.engine.fetching import Fetcher
from pointsmith.engine.forming import FormingTask
from pointsmith.engine.health import Health
from pointsmith.engine.history.past import PastBatch
from pointsmith.engine.pool import Pool, Ticket
from pointsmith.engine.receiver import InboxSource
from pointsmith.engine.report import Reporter, Summary
from pointsmith.engine.reprocess import Scope
from pointsmith.engine.retry import retry_for
from pointsmith.engine.source_run import SourceRun
from pointsmith.engine.tasks import Outcome, Span, Task
from pointsmith.engine.ticks import Watermark, is_tick, tick
from pointsmith.engine.transforms import Transformer
from pointsmith.engine.unsent import Unsent
from pointsmith.journal import memory
from pointsmith.journal.rejects import Rejected
from pointsmith.store.database import Store
from pointsmith.worker.wire import SavedState

_COMMIT_RECORDS = 370_000
"""Enough that the store's overhead is small. It also bounds the host's memory."""
_TRICKLE = 20
_DUE = 0.8
"""Of `commit_interval`. The loop looks only now and then, and messages that come at that interval would pile up."""
_STOP_SECONDS = 3.0
"""How long a stop waits for messages that are in flight, if the next run can read them again."""
_MOST_REFUSALS_REMEMBERED = 100_000

StartPool = Callable[[SavedState], Pool]


class Loop:
    def __init__(
        self,
        committer: DryCommitter,
        store: Store,
        health: Health,
        start_pool: StartPool,
        reporter: Reporter,
        summary: Summary,
        stop: Event,
    ) -> None:
        self._committer = committer
        self._job = job = committer.job
        self._source = job.source
        self._start_pool = start_pool
        self._reporter = reporter
        self._summary = summary
        self._stop = stop
        self._stop_seen: float | None = None
        self._batch_size = job.source.batch_size or job.settings.batch_size
        self._max_rejects = None if job.replay else job.max_rejects
        self._pool: Pool | None = None
        self._next_message = self._next_sequence = self._rejects = 0
        self._forming = FormingTask(self._batch_size, has_transforms=bool(job.transforms))
        self._in_flight: deque[Ticket] = deque()
        self._finished: list[Outcome] = []
        self._last_commit = time.monotonic()
        self._arrivals = Arrivals(job.context.now)
        self._watermarks = Watermark(job.context.now, health, listens=job.source.listens)
        self._transformer: Transformer
        self._scope: Scope | None = None
        self._last_tick = EARLIEST
        self._refusals: Counter[Any] = Counter()
        self._unsent = Unsent(job, summary, reporter)
        self._failure: BaseException | None = None
        """Once the host's side has failed, nothing more may be committed, whatever the source does with the error."""
        self.run = SourceRun(
            job=job,
            store=store,
            reporter=reporter,
            summary=summary,
            health=health,
            positions=committer.positions,
            commit=self.commit,
            dry=committer.dry,
        )

    def read(self, source: Source[Any], scope: Scope | None = None) -> bool:
        """Returns whether the source came to its end. With a `scope`, its messages are past ones."""
        self._source, notes = source, self._committer.saved[memory.JOB]
        self._arrivals = (scope and scope.arrivals) or Arrivals(self._job.context.now, notes)
        self._next_sequence = int(notes.get(memory.NEXT_SEQUENCE, 0))
        self._scope, self._last_tick = scope, int(notes.get(memory.LAST_TICK, EARLIEST))
        self._transformer = Transformer(
            self._job, self._committer.state, warn=self._reporter.warning, replay=self._job.replay
        )
        batches = source.read(self.run)
        ended = True
        try:
            for batch in batches:
                with self._host_side():
                    self._step(batch)
                # The inbox ends by itself after a stop, once it is empty.
                if self._stop.is_set() and (not self._reads_inbox or self._stopped_for() > _STOP_SECONDS):
                    ended = False
                    break
            if ended and self._job.acts_on_time and not (source.listens or self._summary.errors):
                with self._host_side():
                    self._tick_at_end()
        except PointsmithError as error:
            if self._failure is None:
                self.run.fail(str(error))
        except BaseException as error:
            self._failure = self._failure or error
        try:
            with suppress(PointsmithError, Stopped):  # It is in `_failure`.
                self.commit(through_outages=True)
        finally:
            if isinstance(batches, Generator):
                batches.close()
        if isinstance(self._failure, Stopped):
            self._drop_in_flight()
            self._failure, self._finished, ended = None, [], False
        if self._failure:
            raise self._failure
        return ended

    def commit(self, *, through_outages: bool = False) -> None:
        """Of all that has been read. It waits for the sinks, so that the source is acknowledged."""
        if self._failure is None:
            with self._host_side():
                self._submit(self._forming.take())
                self._collect(leaving=0)
                self._commit_finished()
                self._committer.wait(through_outages=through_outages)
                self._poll()

    def report_refusals(self) -> list[Rejected]:
        if refused := self._committer.refusals():
            if len(self._refusals) > _MOST_REFUSALS_REMEMBERED:
                self._refusals.clear()
            self._summary.add_refused(refused, self._refusals, self._unsent.takers)
            for reject in refused:
                self._reporter.rejected(reject)
            self._reporter.committed(self._summary)
        return refused

    @contextmanager
    def reporting_errors(self) -> Iterator[None]:
        """Puts an error in the summary, unless it is one of the job's file or options."""
        try:
            yield
        except JobError:
            raise
        except PointsmithError as error:
            self.run.fail(str(error))

    @property
    def _reads_inbox(self) -> bool:
        return isinstance(self._source, InboxSource)

    def close(self) -> None:
        if self._pool:
            self._pool.close()
            self._pool = None

    def _step(self, batch: Batch | None) -> None:
        watermark = self._watermark(batch)
        if batch is not None:
            self._add(batch)
        elif not (self._forming.spans or self._in_flight or self._scope):
            self._tick_if_due(watermark)
        if batch is None or self._forming.is_overdue:
            self._submit(self._forming.take())
        elif len(self._forming.spans) > _TRICKLE and len(self._forming.spans) % _TRICKLE:
            return  # To look round after each of many tiny batches would cost as much as they do.
        self._collect(leaving=len(self._in_flight))
        self._commit_if_due()
        self._poll()

    def _watermark(self, batch: Batch | None) -> int:
        stated = self._source.watermark(self.run)
        if not self._reads_inbox:
            return self._watermarks.after(batch, stated)
        if batch and batch.watermark is not None:
            # So that these messages, run again with no ticks, first fire all that had fired before them.
            batch.watermark = max(batch.watermark, self._last_tick)
        return EARLIEST if stated is None else stated

    def _tick_if_due(self, watermark: int) -> None:
        if (due := self._transformer.due) is not None and due <= watermark:
            self._tick(tick(watermark))

    def _tick_at_end(self) -> None:
        self._submit(self._forming.take())
        self._collect(leaving=0)
        if self._transformer.due is not None:
            last = tick(self._watermark(None), end=self._job.context.now())
            self._tick(self._scope.last_tick(last, self._last_tick) if self._scope else last)

    def _tick(self, batch: Batch) -> None:
        self._last_tick = batch.times[0]
        self._add(batch)
        self._submit(self._forming.take())
        self._collect(leaving=0)  # A silent source may not yield again for a while.

    def _poll(self) -> None:
        self._committer.poll(self._source, self.run)
        refused = self.report_refusals()
        self._rejects += len(refused)
        if refused and self._max_rejects is not None and self._rejects > self._max_rejects:
            raise PointsmithError(f"Stopped after {refused[-1].origin}: {refused[-1].reason}\n{self._too_many()}")

    def _commit_if_due(self) -> None:
        waited = time.monotonic() - self._last_commit >= _DUE * self._job.settings.commit_interval
        if waited and (self._finished or self.run.positions.changes):
            self._commit_finished()

    def _add(self, batch: Batch) -> None:
        first_sequence = None
        is_past = isinstance(batch.receipt, PastBatch)
        times = batch.times if self._reads_inbox or is_past or is_tick(batch) else self._arrivals.times(batch)
        if is_past:
            first_sequence = batch.receipt.first_sequence
        elif not batch.stream and self._committer.stream:
            # From the clock, so that a journal which is restored from a backup gives no number twice.
            # The inbox's ids are the clock's too. What waits there gets the same numbers again, and sinks drop it.
            now = clock() if not self._reads_inbox else times[0] if is_tick(batch) else sum(batch.receipt)
            first_sequence = max(self._next_sequence, now)
            self._next_sequence = first_sequence + len(batch)
        for spans in self._forming.add(batch, times, first_sequence):
            self._submit(spans)

    def _submit(self, spans: list[Span]) -> None:
        if not spans:
            return
        # A tap also gets the messages that were under way when it opened. In a trickle, decoding them for it is cheap.
        shows_decoded = self._committer.is_tapped or (self._source.listens and sum(map(len, spans)) <= _TRICKLE)
        task = Task(spans, self._next_message, self._committer.stream, shows_decoded)
        self._next_message += len(task)
        self._pool = self._pool or self._new_pool()
        self._in_flight.append(self._pool.submit(task))
        crowded = sum(ticket.task.size for ticket in self._in_flight) > self._pool.most_bytes
        self._collect(leaving=self._pool.size * (1 if crowded else self._forming.limits.in_flight))

    def _new_pool(self) -> Pool:
        pool, retry = self._start_pool(self._committer.state), retry_for(self._job, self._reporter, self._stop)
        kept = self._committer.saved[memory.FETCHED]
        pool.fetcher = Fetcher(kept, retry=retry, health=self.run.health, is_live=self._is_live)
        return pool

    @property
    def _is_live(self) -> bool:
        return not (self._scope or self._job.replay)

    def _collect(self, leaving: int) -> None:
        """Takes the outcomes that are ready, in order, and waits for more while over `leaving` tasks are in flight."""
        while self._in_flight:
            ticket, wait = self._in_flight[0], len(self._in_flight) > leaving
            if outcome := next(ticket.outcomes(wait=wait), None):
                self._accept(outcome)
            if ticket.finished:
                self._in_flight.popleft()
            elif wait:
                self._commit_if_due()
                self._drop_if_stopped()
            elif outcome is None:
                return

    def _drop_if_stopped(self) -> None:
        """A slow script may need minutes for what has been read. What no run could read again is waited for."""
        if not self._stop.is_set() or self._stopped_for() < _STOP_SECONDS:
            return
        spans = (span for ticket in self._in_flight for span in ticket.task.spans)
        may_never_end = self.run.health.decoder_error
        if (
            may_never_end
            or self._reads_inbox
            or self._source.overlaps
            or all(span.batch.stream or not len(span) for span in spans)
        ):
            self._drop_in_flight()
            self._commit_finished()
            raise Stopped

    def _stopped_for(self) -> float:
        self._stop_seen = self._stop_seen or time.monotonic()
        return time.monotonic() - self._stop_seen

    def _drop_in_flight(self) -> None:
        self.close()
        self._in_flight.clear()
        self._forming.take()

    def _accept(self, outcome: Outcome) -> None:
        assert self._pool
        together = *self._finished, outcome
        # A commit holds its records or names their staging files, and never both.
        is_mixed = len({not each.files for each in together if len(each.records)}) > 1
        if is_mixed or sum(len(each.task) for each in together) > self._batch_size:
            self._commit_finished()
        rejects = outcome.rejects
        if self._max_rejects is not None and self._rejects + len(rejects) > self._max_rejects:
            self._stop_at(outcome.task, rejects[self._max_rejects - self._rejects])
        self._rejects += len(rejects)
        self._keep(outcome)
        if (
            sum(len(each.records) for each in self._finished) >= _COMMIT_RECORDS
            or sum(each.task.size for each in self._finished) >= self._pool.commit_bytes
            or sum(len(each.task) for each in self._finished) >= self._batch_size
        ):
            self._commit_finished()

    def _keep(self, outcome: Outcome) -> None:
        self._finished.append(self._transformer.apply_unsaved(outcome))
        self._reporter.processed(outcome)

    def _stop_at(self, task: Task, reject: Rejected) -> None:
        """Commits up to the reject that is one too many. The messages before it run again, for their state."""
        self.close()
        self._commit_finished()
        head = task.split(reject.message - task.first)[0]
        if head.spans:
            with closing(self._new_pool()) as pool:
                ticket = pool.submit(head)
                while not ticket.finished:
                    for outcome in ticket.outcomes(wait=True):
                        self._keep(outcome)
            self._commit_finished()
        standing = "All before that message is committed, and the next run starts with it"
        if self.run.dry:
            standing = "All before that message is shown"
        elif self._job.full_load:
            standing = "The replaced tables keep their old rows"
        raise PointsmithError(f"Stopped at {reject.origin}: {reject.reason}\n{self._too_many()} {standing}.")

    def _too_many(self) -> str:
        if self._job.source.max_rejects == 0:
            return "The source is set to stop at a bad message."
        return f"That is more than max_rejects ({self._max_rejects}). Mend the cause, or raise the limit."

    def _commit_finished(self) -> None:
        if not (self._finished or self.run.positions.changes):
            return
        outcomes, self._finished = self._finished, []
        if outcomes:
            self._transformer.save(outcomes[-1])
        if backfill := self._committer.backfill:
            for outcome in outcomes:
                backfill.set_apart(outcome)
        self._note_messages([span for outcome in outcomes for span in outcome.task.spans if len(span)])
        withheld = self._committer.withheld  # A listener's refresh may end with this commit.
        self._committer.commit(self._source, self.run, outcomes)
        self._last_commit = time.monotonic()
        for outcome in outcomes:
            self._summary.add(outcome)
            self._unsent.count(outcome, withheld)
            if self._is_live and not self.run.dry:
                for topic, payload in outcome.replies:
                    self._source.reply(topic, payload)
            self.run.health.count_messages(outcome.task.messages, [reject.reason for reject in outcome.rejects])
            for reject in outcome.rejects:
                self._reporter.rejected(reject)
        self._reporter.committed(self._summary)

    def _note_messages(self, spans: list[Span]) -> None:
        for span in spans:
            if is_tick(span.batch) and not self._committer.backfill:
                self._committer.note(memory.LAST_TICK, str(span.times[0]))
        if numbered := [span for span in spans if span.first_sequence is not None]:
            self._committer.note(memory.NEXT_SEQUENCE, str(numbered[-1].sequence(numbered[-1].stop)))
        if ends := [span.sequence(span.stop) for span in numbered if not is_tick(span.batch)]:
            self._committer.note(memory.ONLY_TICKS_FROM, str(ends[-1]))
        if not (spans := [span for span in spans if not is_tick(span.batch)]):
            return
        if not self._reads_inbox:
            self.run.health.last_message = clock()
        self._committer.note(memory.LAST_MESSAGE, str(self.run.health.last_message or spans[-1].times[-1]))
        for key, text in self._arrivals.committed(spans).items():
            self._committer.note(key, text)

    @contextmanager
    def _host_side(self) -> Iterator[None]:
        if self._failure:
            raise self._failure
        try:
            yield
        except BaseException as error:
            self._failure = error
            if isinstance(error, PointsmithError | Stopped):  # What was committed before it stands.
                self._committer.wait(through_outages=False)
                self._committer.acknowledge(self._source, self.run)
            raise

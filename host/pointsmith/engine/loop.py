"""The one loop: batches from the source, tasks to the workers, outcomes to the ledger. It is the source's `Run`."""

import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager, suppress
from threading import Event
from typing import Any

from pointsmith.api.message import Batch
from pointsmith.base.errors import PointsmithError
from pointsmith.engine.arrivals import Arrivals
from pointsmith.engine.ledger import Ledger
from pointsmith.engine.pool import Pool, Ticket
from pointsmith.engine.positions import Positions
from pointsmith.engine.remote import RemotePool, RemoteTicket
from pointsmith.engine.report import Reporter, Summary
from pointsmith.engine.tasks import Outcome, Span, Task
from pointsmith.journal.rejects import Rejected, printable
from pointsmith.store import memory
from pointsmith.worker.wire import SavedState

# A task is large enough that its overhead is small, and a commit that the store's is. Together with the number
# of tasks in flight, which keeps the workers busy through a commit, these bound the host's memory.
_TASK_MESSAGES, _TASK_BYTES, _TASK_SECONDS = 5_000, 2**20, 0.05
_COMMIT_RECORDS, _COMMIT_BYTES = 310_000, 2**25
_TASKS_IN_FLIGHT = 8
_STOP_SECONDS = 3.0
"""How long a stop waits for messages that are in flight, if the next run can read them again."""
_ARRIVALS = "arrivals"

StartPool = Callable[[SavedState], Pool | RemotePool]


class _Stopped(BaseException):
    """Messages in flight were dropped. It passes through the source, which must not take them for committed."""


class Loop:
    def __init__(self, ledger: Ledger, start_pool: StartPool, reporter: Reporter, summary: Summary) -> None:
        self._ledger = ledger
        self._job = job = ledger.job
        self._start_pool = start_pool
        self._reporter = reporter
        self._summary = summary
        self._batch_size = job.source.batch_size or job.settings.batch_size
        self._max_rejects = ledger.max_rejects
        self._pool: Pool | RemotePool | None = None
        self._next_message = self._rejects = 0
        self._forming: list[Span] = []
        self._forming_messages = self._forming_bytes = 0
        self._in_flight: deque[Ticket | RemoteTicket] = deque()
        self._finished: list[Outcome] = []
        self._forming_since = self._last_commit = time.monotonic()
        self._arrivals = Arrivals(job.context.now)
        self._stop = Event()
        self._stop_seen: float | None = None
        self._failure: BaseException | None = None
        """Once the host's side has failed, nothing more may be committed, whatever the source does with the error."""

        self.dry = ledger.dry
        self.from_start = job.full_load
        self.reads_json = job.reads_json
        self.reads_bytes = job.reads_bytes
        self.revision = job.revision

    def run(self, stop: Event) -> bool:
        """Returns whether the source came to its end."""
        self._stop = stop
        self._arrivals = Arrivals(self._job.context.now, self._ledger.saved[memory.JOB].get(_ARRIVALS))
        batches = self._job.source.read(self)
        ended = True
        try:
            for batch in batches:
                with self._host_side():
                    self._step(batch)
                if stop.is_set():
                    ended = False
                    break
        except PointsmithError as error:
            if self._failure is None:
                self.fail(str(error))
        except BaseException as error:
            self._failure = self._failure or error
        try:
            with suppress(_Stopped):
                self.commit()
        finally:
            if isinstance(batches, Generator):
                batches.close()
        if isinstance(self._failure, _Stopped):
            self._failure, ended = None, False
        if self._failure:
            raise self._failure
        return ended

    def close(self) -> None:
        if self._pool:
            self._pool.close()
            self._pool = None

    def _step(self, batch: Batch | None) -> None:
        if batch is not None:
            self._add(batch)
        if batch is None or time.monotonic() - self._forming_since > _TASK_SECONDS:
            self._submit()
        self._collect(leaving=len(self._in_flight))
        self._commit_if_due()

    def _commit_if_due(self) -> None:
        waited = time.monotonic() - self._last_commit >= self._job.settings.commit_interval
        if waited and (self._finished or self.positions.changes):
            self._commit_finished()

    def _add(self, batch: Batch) -> None:
        most, times, start = min(_TASK_MESSAGES, self._batch_size), self._arrivals.times(batch), 0
        # A batch a little over the size stays whole: its sliver would cost a task of its own.
        most_at_once = min(2 * most, self._batch_size)
        while True:
            stop = min(len(batch), start + most_at_once - self._forming_messages)
            if not self._forming:
                self._forming_since = time.monotonic()
            span = Span(batch, start, stop, times, self._ledger.ahead.rejects.get(batch.stream))
            self._forming.append(span)
            self._forming_messages += len(span)
            self._forming_bytes += span.size
            if self._forming_messages >= most or self._forming_bytes >= _TASK_BYTES // 2:
                self._submit()
            if (start := stop) == len(batch):
                return

    def _submit(self) -> None:
        if not self._forming:
            return
        task = Task(self._forming, self._next_message)
        self._next_message += len(task)
        self._forming, self._forming_messages, self._forming_bytes = [], 0, 0
        self._pool = self._pool or self._start_pool(self._ledger.state)
        self._in_flight.append(self._pool.submit(task))
        crowded = sum(ticket.task.size for ticket in self._in_flight) > self._pool.most_bytes
        self._collect(leaving=self._pool.size * (1 if crowded else _TASKS_IN_FLIGHT))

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
        if not self._stop.is_set():
            return
        self._stop_seen = self._stop_seen or time.monotonic()
        if time.monotonic() - self._stop_seen < _STOP_SECONDS:
            return
        spans = (span for ticket in self._in_flight for span in ticket.task.spans)
        if self._job.source.overlaps or all(span.batch.stream or not len(span) for span in spans):
            self.close()
            self._in_flight.clear()
            self._commit_finished()
            raise _Stopped

    def _accept(self, outcome: Outcome) -> None:
        if sum(len(each.task) for each in (*self._finished, outcome)) > self._batch_size:
            self._commit_finished()
        # What an interrupted run rejected was within its limit, and no mending would make it pass now.
        remembered = self._ledger.ahead.rejects
        rejects = [each for each in outcome.rejects if each.sequence not in remembered.get(each.stream, ())]
        if self._max_rejects is not None and self._rejects + len(rejects) > self._max_rejects:
            self._stop_at(outcome.task, rejects[self._max_rejects - self._rejects])
        self._rejects += len(rejects)
        self._keep(outcome)
        if (
            sum(len(each.records) for each in self._finished) >= _COMMIT_RECORDS
            or sum(each.task.size for each in self._finished) >= _COMMIT_BYTES
            or sum(len(each.task) for each in self._finished) >= self._batch_size
        ):
            self._commit_finished()

    def _keep(self, outcome: Outcome) -> None:
        self._finished.append(outcome)
        self._reporter.processed(outcome)

    def _stop_at(self, task: Task, reject: Rejected) -> None:
        """Commits up to the reject that is one too many. The messages before it run again, for their state."""
        self.close()
        self._commit_finished()
        head = task.split(reject.message - task.first)[0]
        if head.spans:
            with closing(self._start_pool(self._ledger.state)) as pool:
                ticket = pool.submit(head)
                while not ticket.finished:
                    for outcome in ticket.outcomes(wait=True):
                        self._keep(outcome)
            self._commit_finished()
        standing = "All before that message is committed, and the next run starts with it"
        if self.dry:
            standing = "All before that message is shown"
        elif self._job.full_load:
            standing = "The replaced tables keep their old rows"
        raise PointsmithError(f"Stopped at {reject.origin}: {reject.reason}\n{self._too_many()} {standing}.")

    def _too_many(self) -> str:
        if self._job.source.max_rejects == 0:
            return "The source is set to stop at a bad message."
        return f"That is more than max_rejects ({self._max_rejects}). Mend the cause, or raise the limit."

    def _commit_finished(self) -> None:
        if not (self._finished or self.positions.changes):
            return
        outcomes, self._finished = self._finished, []
        if arrivals := self._arrivals.committed(span for outcome in outcomes for span in outcome.task.spans):
            outcomes[-1].state[memory.JOB] = {_ARRIVALS: arrivals}
        refused = self._ledger.commit(self, outcomes)
        self._last_commit = time.monotonic()
        for outcome in outcomes:
            self._summary.add(outcome)
        self._summary.add_refused(refused, sinks=len(self._job.sinks))
        for reject in [each for outcome in outcomes for each in outcome.rejects] + refused:
            self._reporter.rejected(reject)
        self._reporter.committed(self._summary)
        self._rejects += len(refused)
        if refused and self._max_rejects is not None and self._rejects > self._max_rejects:
            raise PointsmithError(f"Stopped after {refused[-1].origin}: {refused[-1].reason}\n{self._too_many()}")

    @contextmanager
    def _host_side(self) -> Iterator[None]:
        if self._failure:
            raise self._failure
        try:
            yield
        except BaseException as error:
            self._failure = error
            raise

    # What the source may call: see `Run`.

    @property
    def positions(self) -> Positions:
        return self._ledger.positions

    def commit(self) -> None:
        if self._failure is None:
            with self._host_side():
                self._submit()
                self._collect(leaving=0)
                self._commit_finished()

    def query(self, sql: str) -> list[tuple[Any, ...]]:
        return self._ledger.store.query(sql)[1]

    def skip(self, reason: str, count: int = 1) -> None:
        self._summary.skipped[reason] += count

    def notice(self, text: str) -> None:
        self._reporter.notice(printable(text))

    def fail(self, text: str) -> None:
        # A cluster that is lost fails the source and the commit alike.
        if (text := printable(text)) not in self._summary.errors[-1:]:
            self._summary.errors.append(text)
            self._reporter.error(text)

    def progress(self, done: int, total: int | None) -> None:
        self._reporter.progress(done, total)

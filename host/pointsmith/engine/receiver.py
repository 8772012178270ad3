"""A source with no position runs on a thread of its own, apart from scripts and sinks, and fills the inbox."""

import json
import time
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from functools import partial
from threading import Event, Thread

from pointsmith.api.message import Batch
from pointsmith.api.settings import Settings
from pointsmith.api.source import Progress, Run, Source
from pointsmith.base.times import EARLIEST, clock
from pointsmith.engine.arrivals import Arrivals
from pointsmith.engine.capacity import INBOX_SHARE, full_message, write_patiently
from pointsmith.engine.health import Health
from pointsmith.engine.report import Reporter, Summary
from pointsmith.engine.source_run import SourceRun
from pointsmith.engine.ticks import Watermark
from pointsmith.jobs.job import Job
from pointsmith.journal import memory
from pointsmith.journal.journal import Journal
from pointsmith.journal.memory import Positions
from pointsmith.journal.rejects import printable
from pointsmith.store.database import Store

_WRITE_SECONDS, _WRITE_BYTES, _WRITE_MESSAGES = 0.1, 2**20, 5_000
_POLL_SECONDS, _STOP_SECONDS = 0.1, 1.0
_IDLE_POLL_SECONDS = 0.5
"""With nothing left to commit, a run looks less often for a stop or a timer. A message wakes it at once."""


class Receiver:
    def __init__(
        self, job: Job, store: Store, journal: Journal, health: Health, reporter: Reporter, stop: Event
    ) -> None:
        self._source = job.source
        self._journal = journal
        self._stop, self._closed = stop, Event()
        self._arrivals = Arrivals(job.context.now)
        self._watermarks = Watermark(job.context.now, health, listens=True)
        self.watermark = EARLIEST
        """All messages that arrived before this are in the inbox."""
        self._taken: list[Batch] = []
        self._taken_bytes = self._taken_messages = 0
        self._taken_since = self._write_took = 0.0
        self._skips_told: Counter[str] = Counter()
        self.failure: BaseException | None = None
        self._run = SourceRun(
            job=job,
            store=store,
            reporter=reporter,
            summary=Summary(),
            health=health,
            positions=Positions(journal.memory([memory.POSITION])[memory.POSITION]),
            commit=self._write,
        )
        self._thread = Thread(target=self._work, name=f"inbox of {job.name}", daemon=True)
        self._thread.start()

    @property
    def ended(self) -> bool:
        return not self._thread.is_alive()

    @property
    def stopping(self) -> bool:
        return self._stop.is_set() or self._closed.is_set()

    def can_serve(self, job: Job) -> bool:
        old, new = self._source, job.source
        is_same = (type(old), old.settings, old.job.limits) == (type(new), new.settings, new.job.limits)
        return is_same and self._run.job.presence == job.presence and not self.ended and not self.stopping

    def serve(self, job: Job) -> None:
        """Goes on with a newer version of the job."""
        self._run.job = job

    def reply(self, topic: str, payload: bytes) -> None:
        self._source.reply(topic, payload)

    def hand_over(self, summary: Summary) -> None:
        """Adds what the source has skipped, and its errors, since the last call."""
        skipped = Counter(dict(self._run.summary.skipped))
        summary.skipped += skipped - self._skips_told
        self._skips_told = skipped
        while self._run.summary.errors:
            summary.errors.append(self._run.summary.errors.pop(0))

    def close(self) -> None:
        self._closed.set()
        self._thread.join()

    def _work(self) -> None:
        try:
            with closing(self._source):
                self._receive()
        except BaseException as error:
            self.failure = error
            self._run.health.source_error = printable(str(error))

    def _receive(self) -> None:
        batches, stop_by = self._source.read(self._run), 0.0
        try:
            for batch in batches:
                watermark = self._watermarks.after(batch, self._source.watermark(self._run))
                if batch is not None:
                    self._take(batch)
                    if self._source.commits_itself:
                        continue
                # Where writes are slow, larger ones leave the source the time to keep up.
                patience = _WRITE_SECONDS if batch is None else max(_WRITE_SECONDS, 5 * self._write_took)
                is_due = time.monotonic() - self._taken_since >= patience
                if is_due or self._taken_bytes >= _WRITE_BYTES or self._taken_messages >= _WRITE_MESSAGES:
                    self._write()
                if batch is None and not self._taken:
                    self.watermark = watermark
                # What the source has in hand may not come again, so a stop waits a little for it to run dry.
                if self.stopping:
                    stop_by = stop_by or time.monotonic() + _STOP_SECONDS
                    if batch is None or time.monotonic() > stop_by:
                        break
        finally:
            try:
                self._write()
            finally:
                if isinstance(batches, Generator):
                    batches.close()

    def _take(self, batch: Batch) -> None:
        if not self._taken:
            self._taken_since = time.monotonic()
        batch.times = self._arrivals.times(batch)
        self._taken.append(batch)
        self._taken_bytes += sum(map(len, batch.payloads))
        self._taken_messages += len(batch)

    def _write(self) -> None:
        """The source is acknowledged once its messages are on the disk. What is in hand is written, room or not."""
        taken, self._taken, self._taken_bytes, self._taken_messages = self._taken, [], 0, 0
        done, positions = [Progress(batch, 0, len(batch), 0, 0) for batch in taken], self._run.positions
        try:
            if done:
                self._source.advance(self._run, done)
        finally:
            # After a failure, a later write must not save these without their messages.
            changes, positions.changes = positions.changes, {}
        messages, started = [batch for batch in taken if len(batch)], time.monotonic()
        if messages or changes:
            self._patiently(partial(self._journal.receive, messages, changes))
        if messages:
            self._write_took = min(time.monotonic() - started, 1)
            self._run.health.last_message = clock()
        if done:
            self._source.acknowledge(self._run, done)
            self._wait_for_room()

    def _patiently(self, write: Callable[[], None]) -> None:
        write_patiently(write, self._blocked, lambda: not self.stopping)

    def _wait_for_room(self) -> None:
        while not self.stopping:
            size = self._run.job.settings.journal.size
            if self._journal.has_room(INBOX_SHARE * size) or not self._journal.holds_data():
                break
            self._blocked(full_message(size))
            time.sleep(_POLL_SECONDS)
        self._blocked(None)

    def _blocked(self, reason: str | None) -> None:
        if reason and reason != self._run.health.inbox_blocked:
            self._run.reporter.warning(reason)
        self._run.health.inbox_blocked = reason
        if reason:
            self._source.keep_alive(self._run)


class InboxSource(Source[Settings]):
    """What the job's run reads in the place of such a source. Each commit moves the inbox's position."""

    listens = True

    def __init__(
        self, job: Job, journal: Journal, receiver: Receiver, stop: Event, note: Callable[[str, str], None]
    ) -> None:
        super().__init__(Settings(), job.context)
        self.overlaps, self.max_rejects = job.source.overlaps, job.source.max_rejects
        self.batch_size = job.source.batch_size
        self._inbox, self._receiver, self._stop, self._note = journal.inbox, receiver, stop, note
        self._watermark, self._acts_on_time = EARLIEST, job.acts_on_time
        self._last_read = self._last_committed = (0, 0)

    def read(self, run: Run) -> Iterator[Batch | None]:
        """After a stop, it ends when the inbox is empty."""
        first, done = self._inbox.position()
        while True:
            receiver = self._receiver
            is_last_look = receiver.ended or (self._stop.is_set() and not receiver.stopping)
            is_idle = self._last_read == self._last_committed and not self._stop.is_set()
            rows = self._inbox.rows_from(first, 0 if is_last_look else _IDLE_POLL_SECONDS if is_idle else _POLL_SECONDS)
            if self._acts_on_time:
                watermark = receiver.watermark  # After the wait, to be fresh, and before a last look, to be true.
                rows = rows or self._inbox.rows_from(first, 0)
                self._watermark = EARLIEST if rows else watermark
            for row in rows:
                yield from self._batches(row, done if row == first else 0)
                first, done = row + 1, 0
            if is_last_look and not rows:
                if receiver.failure:
                    raise receiver.failure
                return
            yield None

    def watermark(self, run: Run) -> int:
        """For ticks. Each batch has its own already."""
        return self._watermark

    def advance(self, run: Run, done: Sequence[Progress]) -> None:
        if done:
            row, offset = done[-1].batch.receipt
            self._last_committed = row, offset + done[-1].stop
            self._note(memory.INBOX, json.dumps(self._last_committed))

    def reply(self, topic: str, payload: bytes) -> None:
        self._receiver.reply(topic, payload)

    def _batches(self, row: int, done: int) -> Iterator[Batch]:
        offset = 0
        for batch in self._inbox.read(row):
            if (start := max(done - offset, 0)) < len(batch):
                rest = batch.slice(start, len(batch)) if start else batch
                rest.receipt = row, offset + start
                self._last_read = row, offset + len(batch)
                yield rest
            offset += len(batch)

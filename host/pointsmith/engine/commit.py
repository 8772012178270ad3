"""The commit: the one moment that decides. All that comes after it can be repeated."""

import json
import time
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from threading import Event
from typing import Any

from pointsmith.api.sink import Sink
from pointsmith.api.source import Progress, Run, Source
from pointsmith.base.errors import PointsmithError, Unavailable
from pointsmith.engine.acknowledgements import Acknowledgements
from pointsmith.engine.backfill import Backfill
from pointsmith.engine.capacity import full_message, write_patiently
from pointsmith.engine.delivery import Deliveries, Delivery
from pointsmith.engine.history.recorder import Recorder
from pointsmith.engine.report import Reporter
from pointsmith.engine.retention import Retainer
from pointsmith.engine.runtime import JobRuntime
from pointsmith.engine.tasks import Outcome, spans_of
from pointsmith.engine.ticks import is_tick
from pointsmith.jobs.job import Job
from pointsmith.journal import memory
from pointsmith.journal.commits import Commit, Ending, new_id
from pointsmith.journal.memory import Changes, Memory, Positions, apply_changes
from pointsmith.journal.messages import pack_messages
from pointsmith.journal.rejects import Rejected
from pointsmith.records import grouped
from pointsmith.records.batch import Records

_POLL_SECONDS = 0.05
_SPARE_STREAMS = 1000
_STOP_SECONDS = 5.0
"""How long a stop waits for sinks that are working. What they have not taken by then stays in the journal."""


class DryCommitter:
    """For `--dry-run`: it starts where a real run would, and keeps its changes to itself."""

    dry = True
    stream = ""
    """The one in which messages are numbered that have none of their own, so that sinks can drop their repeats."""
    withheld: Collection[str] = ()
    """The sinks that publish, if these messages are from the past."""
    backfill: Backfill | None = None

    def __init__(self, job: Job, saved: Memory) -> None:
        self.job = job
        self.saved = saved
        self.positions = Positions(saved[memory.POSITION])
        saved[memory.POSITION] = {}
        self._notes: dict[str, str | None] = {}

    @property
    def state(self) -> Memory:
        state = {kind: self.saved[kind] for kind in memory.COMPUTED}
        return state | self.backfill.state(self.saved) if self.backfill else state

    def begin_backfill(self, backfill: Backfill) -> None:
        self.backfill = backfill
        if self.stream:  # A `--reprocess` of the live job replaces all that time has caused in the journal's own.
            self.stream += "-backfill"
        if not backfill.resumes(self.saved):
            self.write(Commit(memory=backfill.deletion(self.saved)))

    @property
    def is_tapped(self) -> bool:
        return False

    def note(self, key: str, text: str | None) -> None:
        """Saves one of the host's notes on the job, with the next commit."""
        self._notes[key] = text

    def commit(self, source: Source[Any], run: Run, outcomes: Sequence[Outcome]) -> None:
        self.positions.changes = {}
        for outcome in outcomes:
            apply_changes(self.saved, outcome.state)

    def write(self, commit: Commit) -> None:
        """With the positions and notes that have changed."""
        apply_changes(self.saved, commit.memory)

    def poll(self, source: Source[Any], run: Run) -> None:
        """Raises the error of a sink that ends the run, or else acknowledges."""

    def acknowledge(self, source: Source[Any], run: Run) -> None:
        """Tells the source of what every sink now has."""

    def refusals(self) -> list[Rejected]:
        """The rejects for what the sinks have refused since the last call."""
        return []

    def wait(self, *, through_outages: bool) -> None:
        """Until the sinks have all that is committed."""


class Committer(DryCommitter):
    dry = False

    def __init__(self, job: Job, runtime: JobRuntime, deliveries: Deliveries, reporter: Reporter, stop: Event) -> None:
        assert runtime.journal
        self.journal = runtime.journal
        super().__init__(job, self.journal.memory())
        self.deliveries = deliveries
        self.is_staged = self.deliveries.session.full_refresh
        """In a full refresh, until its swap."""
        self._unattended = bool(runtime.unattended)
        self._retainer = Retainer(job)
        self.author = new_id()
        self.stream = self.journal.stream
        self.recorder = Recorder(job, self.journal)
        self._health, self._taps = runtime.health, runtime.taps
        self._reporter = reporter
        self._stop = stop
        self._stop_seen: float | None = None
        self._acknowledgements = Acknowledgements()
        self._version = -1
        self._last: int = self.journal.fact("last")
        """The number of the latest commit that this run waits for."""

    @property
    def is_tapped(self) -> bool:
        return bool(self._taps)

    def begin(self) -> None:
        """A person is told of a sink's wrong settings before anything is read. One that is down holds up nothing."""
        self.write(Commit())
        if not self._unattended:
            self.wait_until(lambda: all(delivery.tried.is_set() for delivery in self.deliveries.all))
            self.deliveries.raise_failure(outages=self.is_load)
        if self.job.full_load:
            self.expire()

    def commit(self, source: Source[Any], run: Run, outcomes: Sequence[Outcome]) -> None:
        self._wait_for_room()
        done = _progress(outcomes)

        # 1. The source says where a next run would go on.
        source.advance(run, done)

        # 2. Records, rejects, state and position go to the journal together. The sinks take them from there.
        commit = self.build(outcomes)
        self.record(commit, outcomes)
        self.write(commit)
        self._retainer.count(commit.rejects)
        if not (self.job.replay or self.job.in_the_past):
            self._taps.offer(outcomes)

        # 3. Only when every sink has them may the source let go of the messages: see `acknowledge`.
        if done and source.needs_acknowledgements():
            self._acknowledgements.add(commit.number, sum(outcome.task.size for outcome in outcomes), done)

    def poll(self, source: Source[Any], run: Run) -> None:
        if not self._unattended or self.is_load or self.deliveries.store.failure:
            self.deliveries.raise_failure(outages=self.is_load)
        if source.listens:
            self.expire()
        self.acknowledge(source, run)

    def acknowledge(self, source: Source[Any], run: Run) -> None:
        if self._acknowledgements and self._version != self.journal.version and not self.is_staged:
            self._version = self.journal.version
            for done in self._acknowledgements.take_before(self.deliveries.oldest_pending()):
                source.acknowledge(run, done)

    def refusals(self) -> list[Rejected]:
        refused = list(self.deliveries.refusals(self.author))
        self._retainer.count(refused)
        return refused

    def wait(self, *, through_outages: bool) -> None:
        def is_worth_it(delivery: Delivery) -> bool:
            return not delivery.error or (through_outages and not self._stop.is_set() and not self.job.source.listens)

        for deliveries in self.deliveries.sinks, [self.deliveries.store]:
            self.wait_until(lambda: not any(is_worth_it(each) and self.awaits(each) for each in deliveries))  # noqa: B023
            self._last = self.journal.fact("last")  # What the sinks refused goes to the store in later commits.

    def awaits(self, delivery: Delivery) -> bool:
        """Whether it is at work on what this run has committed."""
        return delivery.has_work and (self.journal.oldest_pending([delivery.id]) or 0) <= self._last

    def finish_sinks(self) -> None:
        """Has each sink that lacks nothing call its `finish`."""
        ready = [sink for sink in self.deliveries.sinks if not sink.error and not self.awaits(sink)]
        for sink in ready:
            sink.ask_to_finish()
        self.wait_until(lambda: all(sink.ended or (sink.error and self._stop.is_set()) for sink in ready))

    def end(self, *, finished: bool, notes: Callable[[], dict[str, str | None]]) -> None:
        """Closes the session, the store's last. `notes` is asked once the other sinks are closed."""
        if finished and not self.is_staged and not self.job.full_load:
            self.expire(now=True)
        self.wait(through_outages=True)
        # A load is swapped in everywhere or nowhere, as far as that can be known beforehand.
        is_whole = not any(delivery.error or self.awaits(delivery) for delivery in self.deliveries.all)
        finished = finished and not self.is_staged and (is_whole or not self.is_load)
        if finished:
            self.finish_sinks()
        self.deliveries.close(self.deliveries.sinks)
        if self.is_load and any(sink.failure for sink in self.deliveries.sinks):
            finished = False
        was_swapped = self.deliveries.session.full_refresh and not self.is_staged
        session = None if was_swapped else self.deliveries.session
        ending: Ending = "finished" if finished else "failed"
        self.write_to_journal(Commit(session=session, ending=ending, memory={memory.JOB: notes()}))
        self._stop_seen = None  # The store gets its own time, though another sink has used up theirs.
        self.wait(through_outages=True)
        self.deliveries.close()

    def wait_until(self, is_done: Callable[[], bool]) -> bool:
        """False if the run is stopped first."""
        changed = self.journal.database.changed
        with changed:
            while not changed.wait_for(is_done, _POLL_SECONDS):
                if self._stop.is_set():
                    self._stop_seen = self._stop_seen or time.monotonic()
                    if time.monotonic() - self._stop_seen > _STOP_SECONDS:
                        return False
        return True

    def build(self, outcomes: Sequence[Outcome]) -> Commit:
        spans = spans_of(outcomes)
        records = grouped.concat([outcome.records for outcome in outcomes if not outcome.files])
        changes: Changes = {}
        for outcome in outcomes:
            for kind, texts in outcome.state.items():
                changes.setdefault(kind, {}).update(texts)
        # With far more streams than positions, some are gone for good, which is all that `--reprocess` asks.
        is_useful = len(self.saved[memory.STATE_SOURCE]) < 2 * len(self.positions) + _SPARE_STREAMS
        for span in spans if self.job.keeps_state and is_useful else ():
            if span.batch.stream not in self.saved[memory.STATE_SOURCE] and not is_tick(span.batch):
                origin = json.dumps(Rejected.place(span.batch, span.start))
                changes.setdefault(memory.STATE_SOURCE, {}).setdefault(span.batch.stream, origin)
        return Commit(
            memory=changes,
            records=records,
            files=[file for outcome in outcomes for file in outcome.files],
            for_store=bool(self.deliveries.store_sink),
            rejects=[reject for outcome in outcomes for reject in outcome.rejects],
            messages=pack_messages([span.messages() for span in spans]) if self._may_be_refused(records) else b"",
            first_message=outcomes[0].task.first if outcomes else 0,
            read_from={
                span.batch.stream: span.batch.sequences[span.start] for span in reversed(spans) if span.batch.stream
            },
        )

    def _may_be_refused(self, records: Records) -> bool:
        """A refused record's reject needs its message. The store takes every point."""
        return bool(self.job.replay) or len(records) > (0 if self.deliveries.ids else records.counts()[0])

    def record(self, commit: Commit, outcomes: Sequence[Outcome]) -> None:
        """Has the commit add its messages to the job's history."""
        self.recorder.staged = self.is_load
        # A backfill's messages must not run again with the live job's timers and transforms.
        commit.history = self.recorder.addition(outcomes, commit.messages, self.saved, with_messages=not self.backfill)

    def sinks_for(self, commit: Commit) -> dict[int, int]:
        """Those that have to take it, beside the store, and how many of its records each gets."""
        shares = {}
        for name, sink_id in self.deliveries.ids.items():
            is_routed = not (commit.files or commit.replaced)
            count = self.job.route(name).count(commit.records) if is_routed else commit.record_count
            expires = commit.expiry and commit.expiry.records_before and _expires(self.job.sinks.get(name))
            if name not in self.withheld and (count or commit.replaced or expires):
                shares[sink_id] = count
        return shares

    def write(self, commit: Commit) -> None:
        commit.author, commit.revision, commit.staged = self.author, self.job.revision, self.is_staged
        if self.is_staged or not self.deliveries.session.full_refresh:
            commit.session = self.deliveries.session
        commit.memory[memory.JOB], self._notes = self._notes, {}
        apply_changes(self.saved, commit.memory)
        commit.memory[memory.POSITION], self.positions.changes = self.positions.changes, {}
        if self.is_staged:
            commit.memory = {}
        self.write_to_journal(commit, self.sinks_for(commit))

    def write_to_journal(self, commit: Commit, sinks: Mapping[int, int] | None = None) -> None:
        """Unlike `write`, it adds no session, positions or notes."""
        write = partial(self.journal.commit, commit, sinks)
        write_patiently(write, self._blocked, lambda: self.job.source.listens and not self._stop.is_set())
        self._last = commit.number

    @property
    def is_load(self) -> bool:
        """Whether what the sinks take counts only if the run finishes."""
        return self.is_staged or self.job.full_load

    def expire(self, *, now: bool = False) -> None:
        if not self.deliveries.session.full_refresh and (expiry := self._retainer.take_due(now=now)):
            self.write(Commit(expiry=expiry))
        with suppress(Unavailable):  # The disk is full.
            self.recorder.trim()

    def _wait_for_room(self) -> None:
        """A commit that nothing is waiting ahead of is always written, so that the inbox can empty."""
        size = self.job.settings.journal.size
        while not self.journal.has_room(size):
            self.deliveries.raise_failure(outages=True)
            if not any(delivery.has_work for delivery in self.deliveries.all):
                if self.is_staged and self.deliveries.oldest_pending():
                    raise PointsmithError(
                        "The journal is full, since a sink gets this refresh only when it is whole. Raise journal.size."
                    )
                break
            if self._stop.is_set():
                raise Stopped
            if any(delivery.error for delivery in self.deliveries.all):
                self._blocked(full_message(size))
            time.sleep(_POLL_SECONDS)

    def _blocked(self, reason: str | None) -> None:
        if reason and reason != self._health.commits_blocked:
            self._reporter.warning(reason)
        self._health.commits_blocked = reason


class Stopped(BaseException):
    """Messages in flight were dropped. It passes through the source, which must not take them for committed."""


def _expires(sink: Sink[Any] | None) -> bool:
    return sink is not None and type(sink).expire is not Sink.expire


def _progress(outcomes: Sequence[Outcome]) -> list[Progress]:
    """One for each batch, however many tasks it was spread over."""
    done: list[Progress] = []
    for outcome in outcomes:
        task, written = outcome.task, outcome.records_by_span()
        failed = Counter(task.span_number(reject.message - task.first) for reject in outcome.rejects)
        for number, span in enumerate(task.spans):
            if is_tick(span.batch):
                continue
            new = Progress(span.batch, span.start, span.stop, written[number], failed[number])
            if done and done[-1].batch is span.batch:
                old = done.pop()
                new = Progress(new.batch, old.start, new.stop, old.records + new.records, old.rejects + new.rejects)
            done.append(new)
    return done

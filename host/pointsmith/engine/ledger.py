"""A job's standing in the store and its sinks, and the commit that moves it on."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from pointsmith.api.sink import Sink, SinkRun
from pointsmith.api.source import Progress, Run
from pointsmith.base.errors import PointsmithError
from pointsmith.base.times import clock, iso, to_datetime
from pointsmith.engine.ahead import Ahead
from pointsmith.engine.positions import Positions
from pointsmith.engine.refresh import OWED, Refresh
from pointsmith.engine.refusals import as_rejects
from pointsmith.engine.report import Summary
from pointsmith.engine.retry import Retry
from pointsmith.engine.supervisor import apply_changes
from pointsmith.engine.tasks import Outcome
from pointsmith.jobs.job import Job
from pointsmith.journal.rejects import Rejected
from pointsmith.records.batch import Records
from pointsmith.store import memory, records, rejects, staging
from pointsmith.store.database import Store
from pointsmith.store.sink import StoreSink
from pointsmith.worker.wire import SavedState, StateChanges

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

REDONE = "redone"
"""A note of the streams that `--reprocess` took back. It lasts until a run finishes."""


class Ledger:
    dry = False

    def __init__(self, job: Job, store: Store, retry: Retry) -> None:
        self.job = job
        self.store = store
        self.retry = retry
        self.max_rejects = job.max_rejects
        self.inside = {name: sink for name, sink in job.sinks.items() if isinstance(sink, StoreSink)}
        self.outside = {name: sink for name, sink in job.sinks.items() if name not in self.inside}
        self.saved: SavedState = {kind: {} for kind in memory.KINDS}
        self.positions = Positions({})
        self.ahead = Ahead(job, {})
        self.saved_as = job.name
        """The name under which the store keeps this run's memory and rejects."""
        self.refresh: Refresh | None = None
        """A full refresh that has not been swapped in."""
        self._finished: set[str] = set()
        self._begun: dict[str, Sink[Any]] = {}
        self._has_unread = False

    @property
    def state(self) -> SavedState:
        return {kind: self.saved.get(kind, {}) for kind in (memory.STATE, memory.LAST_POINT)}

    def commit(self, run: Run, outcomes: Sequence[Outcome]) -> list[Rejected]:
        """The order that loses nothing, wherever a crash comes. Returns the rejects for what the sinks refused."""
        batch = self.records_for_sinks(outcomes)

        # 1. The sinks hold the records. After a crash here they get them again, and a transactional one drops them.
        ready = {name: sink for name, sink in self.outside.items() if sink.stages_refresh or not self.refresh}
        refused = self.send(ready, batch, outcomes) if len(batch) else []

        # 2. The store takes records, rejects, state and position together. That decides where a next run resumes.
        with self.transaction() as connection:
            for name, sink in self.inside.items():
                refused += as_rejects(name, sink.write(batch), outcomes, self.job.revision)
            done = _progress(outcomes, refused)
            self.job.source.advance(run, done)
            self.save_rejects(connection, outcomes, self.unsaved(refused))
            self.ahead.with_position(done)
            self.save_memory(connection, self.memory_changes(outcomes) | self.notes(*self.outside))

        # 3. Only now may the source let go of the messages.
        if not self.refresh:
            self.job.source.acknowledge(run, done)
            return refused
        self.refresh.hold(outcomes, done)
        if self.job.source.listens and outcomes and self.job.source.caught_up(run):
            refused += self.refresh.swap(run)
        return refused

    def send(self, sinks: Mapping[str, Sink[Any]], batch: Records, outcomes: Sequence[Outcome]) -> list[Rejected]:
        refused = []
        for name, sink in sinks.items():
            refused += self.retry(f"The sink {name!r}", partial(self.deliver, name, sink, batch, outcomes))
        return refused

    def unsaved(self, refused: list[Rejected]) -> list[Rejected]:
        """A transactional sink's refusals are saved before it flushes."""
        return [reject for reject in refused if not self.job.sinks[str(reject.sink)].transactional]

    def deliver(self, name: str, sink: Sink[Any], batch: Records, outcomes: Sequence[Outcome]) -> list[Rejected]:
        with _blamed(name):
            refused = as_rejects(name, sink.write(batch) or (), outcomes, self.job.revision)
            if sink.transactional:
                self._write_ahead(name, outcomes, refused)
            sink.flush()
        return refused

    def _write_ahead(self, sink: str, outcomes: Sequence[Outcome], refused: list[Rejected]) -> None:
        """Once the sink has flushed, it drops these messages unseen. So it could never refuse them again."""
        if not (self.job.full_load or self.refresh):
            self.ahead.before_flush(outcomes, _progress(outcomes, []))
        notes = self.notes(sink)
        if refused or notes[memory.AHEAD]:
            with self.transaction() as connection:
                rejects.add(connection, self.saved_as, refused)
                memory.save(connection, self.saved_as, notes)  # Not `save_memory`: the positions have to wait.
            apply_changes(self.saved, notes)

    def notes(self, *sinks: str) -> StateChanges:
        return {memory.AHEAD: self.ahead.changes(self.saved[memory.AHEAD], sinks)}

    def records_for_sinks(self, outcomes: Sequence[Outcome]) -> Records:
        return Records.concat([outcome.records for outcome in outcomes])

    def save_rejects(
        self, connection: "DuckDBPyConnection", outcomes: Sequence[Outcome], refused: list[Rejected]
    ) -> None:
        if self._has_unread:
            spans = [span for outcome in outcomes for span in outcome.task.spans if span.batch.stream and len(span)]
            if read_from := {span.batch.stream: span.batch.sequences[span.start] for span in reversed(spans)}:
                rejects.remove_reread(connection, self.saved_as, read_from)
        rejects.add(connection, self.saved_as, [each for outcome in outcomes for each in outcome.rejects] + refused)

    def memory_changes(self, outcomes: Sequence[Outcome]) -> StateChanges:
        changes: StateChanges = {memory.STATE_SOURCE: {}}
        for outcome in outcomes:
            for kind, texts in outcome.state.items():
                changes.setdefault(kind, {}).update(texts)
            for span in outcome.task.spans if self.job.stateful else ():
                if len(span) and span.batch.stream not in self.saved[memory.STATE_SOURCE]:
                    changes[memory.STATE_SOURCE][span.batch.stream] = json.dumps(Rejected.place(span.batch, span.start))
        return changes

    def save_memory(self, connection: "DuckDBPyConnection", changes: StateChanges) -> None:
        """With the positions that have changed. A failed transaction ends the run, so nothing need be taken back."""
        memory.save(connection, self.saved_as, changes | {memory.POSITION: self.positions.changes})
        apply_changes(self.saved, changes)
        self.positions.changes = {}

    @contextmanager
    def transaction(self) -> Iterator["DuckDBPyConnection"]:
        with ExitStack() as opened:
            connection = self.retry("The store", lambda: opened.enter_context(self.store.transaction()))
            for sink in self.inside.values():
                sink.connection = connection
            yield connection

    def on_sinks(self, sinks: Mapping[str, Sink[Any]], action: Callable[[str, Sink[Any]], None]) -> None:
        """For sinks other than the store."""
        for name, sink in sinks.items():
            self._begun[name] = sink
            with _blamed(name):
                self.retry(f"The sink {name!r}", partial(action, name, sink))

    def open(self, *, full_refresh: bool, accept_loss: bool) -> None:
        with self.transaction() as connection:
            staging.drop(connection, self.job.name)  # A killed refresh leaves it behind.
            self.load(connection)
            self.choose_refresh(full_refresh)
            wanted, reads_again = self.job.settings.on_duplicate, self.job.source.overlaps or self.job.full_load
            for sink in self.job.sinks.values():
                sink.run = SinkRun(
                    full_refresh=bool(self.refresh),
                    replace_duplicates=wanted == "replace" if wanted else reads_again,
                    accept_loss=accept_loss,
                )
            for name, sink in self.inside.items():
                sink.redone = () if self.refresh else json.loads(self.saved[memory.JOB].get(REDONE, "[]"))
                sink.begin()
                self._begun[name] = sink
            if not self.refresh:
                self._track_last_points(connection)
        self.on_sinks(self.outside, lambda _, sink: sink.begin())

    @property
    def owes_refresh(self) -> bool:
        """Whether an earlier one was cut short during its swap, so that the sinks may disagree."""
        return self.saved[memory.JOB].get(OWED) == "null"

    def choose_refresh(self, asked: bool) -> None:
        if asked or self.owes_refresh:
            self.refresh, self.ahead = Refresh(self), Ahead(self.job, {})

    def end_refresh(self) -> None:
        """It has been swapped in. A listener goes on as in any run."""
        self.refresh, self.saved_as = None, self.job.name
        staged = {name for name, sink in self.job.sinks.items() if sink.stages_refresh}
        for sink in self.job.sinks.values():
            sink.run = replace(sink.run, full_refresh=False)
        if not self.job.source.listens:
            self._finished = staged
            return
        with self.transaction():
            for sink in self.inside.values():
                sink.begin()
        self.on_sinks({name: sink for name, sink in self.outside.items() if name in staged}, lambda _, one: one.begin())

    def load(self, connection: "DuckDBPyConnection") -> None:
        self.saved = memory.load(connection, self.job.name)
        self.positions = Positions(self.saved.pop(memory.POSITION))
        self.ahead = Ahead(self.job, self.saved[memory.AHEAD])
        self._has_unread = rejects.any_unread(connection, self.job.name)

    def _track_last_points(self, connection: "DuckDBPyConnection") -> None:
        """A script that starts to use ReadPoint finds the points that were stored before it did."""
        remembered = self.saved[memory.LAST_POINT]
        if self.job.reads_points and not remembered:
            self.save_memory(connection, {memory.LAST_POINT: {**records.last_points(connection, self.job.name)}})
        elif remembered and not self.job.reads_points:
            self.save_memory(connection, {memory.LAST_POINT: dict.fromkeys(remembered)})

    def finish(self, summary: Summary) -> None:
        unfinished = {name: sink for name, sink in self.outside.items() if name not in self._finished}
        self.on_sinks(unfinished, lambda _, sink: sink.finish())
        with self.transaction() as connection:
            for name in self.inside.keys() - self._finished:
                self.inside[name].finish()
            if REDONE in self.saved[memory.JOB]:
                memory.save(connection, self.job.name, {memory.JOB: {REDONE: None}})
            self.save_memory(connection, self.notes(*self.outside))
            self._note_run(connection, summary)

    def abort(self, summary: Summary) -> None:
        """The run has failed already, and that first error is the one to tell."""
        for name in self._begun.keys() & self.outside.keys():
            with suppress(Exception):
                self._begun[name].abort()
        with suppress(PointsmithError), self.store.transaction() as connection:
            for name in self._begun.keys() & self.inside.keys():
                self.inside[name].connection = connection
                self.inside[name].abort()
            staging.drop(connection, self.job.name)
            self._note_run(connection, summary)

    def close(self) -> None:
        if self.refresh:
            self.refresh.close()
        for sink in self._begun.values():
            sink.close()

    def _note_run(self, connection: "DuckDBPyConnection", summary: Summary) -> None:
        if self.job.full_load:
            rejects.remove_repeated(connection, self.job.name)
        last_run = {"ended": iso(to_datetime(clock())), "status": summary.exit_status, **vars(summary)}
        memory.save(connection, self.job.name, {memory.JOB: {"last_run": json.dumps(last_run)}})


def _progress(outcomes: Sequence[Outcome], refused: list[Rejected]) -> list[Progress]:
    """One for each batch, however many tasks it was spread over."""
    done: list[Progress] = []
    for outcome in outcomes:
        task, written = outcome.task, outcome.records_by_span()
        failed = Counter(task.span_number(reject.message - task.first) for reject in outcome.rejects + refused)
        for number, span in enumerate(task.spans):
            new = Progress(span.batch, span.start, span.stop, written[number], failed[number])
            if done and done[-1].batch is span.batch:
                old = done.pop()
                new = Progress(new.batch, old.start, new.stop, old.records + new.records, old.rejects + new.rejects)
            done.append(new)
    return done


@contextmanager
def _blamed(sink: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise PointsmithError(f"The sink {sink!r} failed: {error}") from error

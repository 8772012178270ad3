"""`--full-refresh`: the job starts from nothing, and its old data stays until the new is whole.

Sinks that can stage the new records do. For the others, the records wait in the journal. A refresh that fails before
its swap changes nothing. One that fails during the swap leaves a note, and the next run does it again.
"""

from collections.abc import Callable, Sequence
from functools import partial
from threading import Event
from typing import Any

from pointsmith.api.sink import Sink
from pointsmith.api.source import Run, Source
from pointsmith.base.errors import JobError, PointsmithError
from pointsmith.engine.commit import Committer
from pointsmith.engine.delivery import Deliveries, ask_sink
from pointsmith.engine.report import Reporter
from pointsmith.engine.retry import Retry
from pointsmith.engine.runtime import JobRuntime
from pointsmith.engine.tasks import Outcome
from pointsmith.jobs.job import Job
from pointsmith.journal import memory
from pointsmith.journal.commits import Commit
from pointsmith.journal.memory import Changes, Memory, apply_changes
from pointsmith.store import rejects
from pointsmith.worker.timers import without_fired


def was_cut_short(saved: Memory) -> bool:
    """Whether an earlier refresh ended during its swap, so that the sinks may disagree."""
    return saved[memory.JOB].get(memory.UNSETTLED) == "null"


def refuse_loss(job: Job, runtime: JobRuntime, run: Run, retry: Retry) -> None:
    """Raises JobError if the job holds data that its source cannot give again."""
    assert runtime.journal
    if not (reason := job.source.cannot_read_again(run)):
        return
    held = []
    has_run = any(runtime.journal.memory().values())
    for name, sink in job.sinks.items():
        tables = retry(f"The sink {name!r}", partial(ask_sink, sink, runtime.store, lambda begun: begun.count()))
        if listed := ", ".join(f"{count:,} in {table}" for table, count in (tables or {}).items() if count):
            held.append(f"the sink {name!r} has {listed}")
        elif tables is None and type(sink).reset is not Sink.reset and has_run:
            held.append(f"the sink {name!r} would be emptied")
    with runtime.store.reading() as connection:
        if rejected := len(rejects.listing(connection, job.name)):
            held.append(f"the job has {rejected:,} in rejects")
    if waiting := max(backlog.records for backlog in runtime.journal.backlogs().values()):
        held.append(f"the journal has {waiting:,} on their way")
    if held:
        raise JobError(
            f"--full-refresh would delete records that cannot be read again, because {reason}: {'; '.join(held)}. "
            "Nothing was changed. To delete them all the same, add --discard."
        )


class RefreshCommitter(Committer):
    """Until the swap, the new memory is only here: the journal and the store keep the old."""

    def __init__(
        self,
        job: Job,
        runtime: JobRuntime,
        deliveries: Deliveries,
        reporter: Reporter,
        stop: Event,
        go_on: Callable[[], Deliveries],
    ) -> None:
        """`go_on` starts the deliveries for what a listener reads after the swap."""
        super().__init__(job, runtime, deliveries, reporter, stop)
        self._go_on = go_on

    def forget(self) -> None:
        kept = {key: text for key, text in self.saved[memory.JOB].items() if key in memory.OUTLAST_REFRESH}
        self.saved = memory.empty() | {memory.JOB: kept}
        self.positions.clear()

    def commit(self, source: Source[Any], run: Run, outcomes: Sequence[Outcome]) -> None:
        super().commit(source, run, outcomes)
        if self.is_staged and outcomes and source.listens and source.caught_up(run):  # It has no end to wait for.
            self.swap()
            self.deliveries.close()
            self.deliveries = self._go_on()
            self.begin()

    def swap(self) -> None:
        self._wait_for_all()
        if self.deliveries.sinks:
            self._note_now("null")
            self._wait_for_all()
            self.finish_sinks()
            self._wait_for_all()
        if self.withheld and not self.job.source.listens:
            # Old messages have arrived anew, and the timers that they set would send their alarms a second time.
            before = self.journal.memory([memory.TIMERS])[memory.TIMERS]
            apply_changes(self.saved, {memory.TIMERS: without_fired(self.saved[memory.TIMERS], before)})
        self.saved[memory.POSITION] = self.positions.texts
        self.saved[memory.JOB] |= {memory.REFRESHED: "true", memory.UNSETTLED: "null"}
        whole: Changes = {kind: {**texts} for kind, texts in self.saved.items()}
        if self.job.source.uses_inbox:
            del whole[memory.POSITION]  # Its session at the broker stays.
        self.write_to_journal(Commit(session=self.deliveries.session, staged=True, ending="swapped", memory=whole))
        self._wait_for_all()
        self.is_staged, self.withheld = False, ()
        del self.saved[memory.JOB][memory.UNSETTLED]
        self._note_now(None)

    def _note_now(self, text: str | None) -> None:
        self.write_to_journal(Commit(memory={memory.JOB: {memory.UNSETTLED: text}}))

    def _wait_for_all(self) -> None:
        self.wait(through_outages=True)
        self.deliveries.raise_failure(outages=True)
        if any(self.awaits(delivery) for delivery in self.deliveries.all):
            raise PointsmithError("Stopped before the sinks had all of the refresh.")

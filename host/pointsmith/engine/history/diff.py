"""`diff`: runs past messages through the revision that processed them and through today's, side by side."""

from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from threading import Event

import pyarrow as pa

from pointsmith.api.message import Batch
from pointsmith.base.errors import JobError, PointsmithError
from pointsmith.base.times import EARLIEST, clock, iso, to_datetime
from pointsmith.base.unsaved import unsaved
from pointsmith.engine.history.comparison import MOST_EXAMPLES, Comparison, Example, SeriesChange
from pointsmith.engine.history.past import Past, PastBatch
from pointsmith.engine.pool import Pool, Ticket
from pointsmith.engine.report import Reporter
from pointsmith.engine.tasks import Outcome, Span, Task
from pointsmith.engine.ticks import tick
from pointsmith.engine.transforms import Transformer
from pointsmith.jobs.job import Processing
from pointsmith.jobs.loader import load_revision
from pointsmith.jobs.revisions import Revision
from pointsmith.journal import memory
from pointsmith.journal.journal import Journal
from pointsmith.journal.memory import Memory, apply_changes
from pointsmith.records.batch import Records
from pointsmith.records.grouped import with_points
from pointsmith.store.database import Store

_TASK_MESSAGES, _TASK_BYTES, _TASKS_IN_FLIGHT = 10_000, 2**21, 4


@dataclass
class Difference:
    """What today's files make of past messages, against what the job made of them then."""

    messages: int = 0
    series: list[SeriesChange] = field(default_factory=list)
    """Those that differ, with the tables."""
    now_rejected: int = 0
    now_passing: int = 0
    rejects: list[Example] = field(default_factory=list)
    """A few of each of those two, with the reason as `new` or as `old`."""

    @property
    def changed(self) -> int:
        """Records that have another value. Like `added` and `removed`, it counts every kind."""
        return sum(series.changed for series in self.series)

    @property
    def added(self) -> int:
        return sum(series.added for series in self.series)

    @property
    def removed(self) -> int:
        return sum(series.removed for series in self.series)

    @property
    def is_equal(self) -> bool:
        return not (self.series or self.now_rejected or self.now_passing)


def diff(
    job: Processing,
    store: Store,
    journal: Journal,
    since: int | None,
    workers: int,
    reporter: Reporter,
    stop: Event,
    *,
    lines: bool = False,
) -> Difference:
    """It only reads, so it needs no lock."""
    with_state = job.keeps_state or any(period.changes_state for period in journal.history.periods())
    past = Past(job, store, journal, since, with_state=with_state)
    start = min((extent.earliest for extent in past.extents), default=None)
    difference = Difference()
    with ExitStack() as held:
        old, new = (held.enter_context(closing(_Side(past.state, workers))) for _ in range(2))
        comparison = held.enter_context(closing(Comparison(lines=lines)))
        new.become(load_revision(job.saved_as, now=start))
        in_flight: deque[tuple[Task, bool]] = deque()

        def compare(leaving: int) -> None:
            while len(in_flight) > leaving:
                task, counts = in_flight.popleft()
                before, after = old.collect(stop), new.collect(stop)
                if counts:
                    difference.messages += task.messages
                    comparison.add(
                        old.hold_windows(before.records), new.hold_windows(after.records), partial(_locate, task)
                    )
                    _compare_rejects(difference, before, after)
                reporter.progress(task.first + task.messages, past.total)

        revisions: dict[str, Processing] = {}
        task = None
        for task, revision, counts in _tasks(past, since, reporter, stop):
            if revision not in revisions:
                revisions[revision] = _as_it_was(job, journal, revision, task.spans[0].times[0], start)
            if old.job is not revisions[revision]:
                compare(leaving=0)
                old.become(revisions[revision])
            old.submit(task)
            new.submit(task)
            in_flight.append((task, counts))
            compare(leaving=_TASKS_IN_FLIGHT)
        compare(leaving=0)
        if task and old.job and (old.job.acts_on_time or job.acts_on_time):
            latest = int(journal.memory([memory.JOB])[memory.JOB].get(memory.LAST_TICK, EARLIEST))
            last = tick(max(latest, task.spans[-1].times[-1]), end=clock())
            task = Task([Span(last, 0, 1, last.times)], task.first + len(task))
            old.submit(task)
            new.submit(task)
            in_flight.append((task, True))
            compare(leaving=0)
            comparison.add(old.final_windows(task.first), new.final_windows(task.first), partial(_locate, task))
        _check_not_stopped(stop)
        difference.series = comparison.series
    for notice in past.notices():
        reporter.notice(notice)
    return difference


class _Side:
    """One line of workers, whose state passes from each revision to the next."""

    def __init__(self, state: Memory, workers: int) -> None:
        self.job: Processing | None = None
        self._state = {kind: dict(texts) for kind, texts in state.items()}
        self._workers = workers
        self._pool: Pool | None = None
        self._tickets: deque[Ticket] = deque()
        self._transformer: Transformer
        self._windows: list[pa.Table] = []

    def become(self, job: Processing) -> None:
        self.close()
        with unsaved(job.saved_as.files):  # A mapping reads its item lists only now.
            plan = replace(job.plan(), in_the_past=True)
        self.job, self._pool = job, Pool(plan, self._state, self._workers)
        self._transformer = Transformer(job, self._state)

    def submit(self, task: Task) -> None:
        assert self._pool
        self._tickets.append(self._pool.submit(task))

    def collect(self, stop: Event) -> Outcome:
        ticket = self._tickets.popleft()
        parts: list[Outcome] = []
        while not ticket.finished:
            _check_not_stopped(stop)
            parts += islice(ticket.outcomes(wait=True), 1)
        for part in parts:
            apply_changes(self._state, self._transformer.apply(part).state)
        rejects = [reject for part in parts for reject in part.rejects]
        return Outcome(ticket.task, Records.concat([part.records for part in parts]), rejects)

    def hold_windows(self, records: Records) -> Records:
        """Without the results that may be revised. Those are compared at the end, by their final values."""
        revisable = records.points["replaces"]
        if revisable.null_count == len(revisable):
            return records
        self._windows.append(records.points.filter(revisable.is_valid()))
        return with_points(records, records.points.filter(revisable.is_null()))

    def final_windows(self, message: int) -> Records:
        """All as those of one message, since the two sides may write a result at different ones."""
        none = Records.concat([])
        points = pa.concat_tables([none.points, *self._windows]).unify_dictionaries()
        numbered = points.append_column("place", pa.arange(0, len(points)))
        last = numbered.group_by(["entity", "name", "tags", "time"], use_threads=False).aggregate([("place", "max")])
        points = points.take(last["place_max"])
        at = points.schema.get_field_index("message")
        return replace(none, points=points.set_column(at, "message", pa.repeat(message, len(points))))

    def close(self) -> None:
        if self._pool:
            self._pool.close()


def _tasks(past: Past, since: int | None, reporter: Reporter, stop: Event) -> Iterator[tuple[Task, str, bool]]:
    """With their revision, and whether they count: those before `since` only bring the state up to it."""
    spans: list[Span] = []
    sort, first, messages, size = ("", False), 0, 0, 0
    for batch, counts in _from_since(past, since, reporter, stop):
        if spans and (sort != (batch.extent.revision, counts) or messages >= _TASK_MESSAGES or size >= _TASK_BYTES):
            yield Task(spans, first), *sort
            spans, first, messages, size = [], first + messages, 0, 0
        sort = batch.extent.revision, counts
        spans.append(Span(batch.batch, 0, len(batch.batch), batch.batch.times))
        messages, size = messages + len(batch.batch), size + spans[-1].size
    if spans:
        yield Task(spans, first), *sort


def _from_since(past: Past, since: int | None, reporter: Reporter, stop: Event) -> Iterator[tuple[PastBatch, bool]]:
    started: set[str] = set()
    for batch in past.batches(reporter, stop):
        if not isinstance(batch, PastBatch):
            continue
        if since is not None and batch.extent.stream not in started:
            early = batch.count_before(since)
            if early:
                yield replace(batch, batch=batch.batch.slice(0, early)), False
            if early == len(batch.batch):
                continue
            batch = batch.after(early)
            started.add(batch.extent.stream)
        yield batch, True


def _as_it_was(job: Processing, journal: Journal, revision: str, time: int, now: int | None) -> Processing:
    when = iso(to_datetime(time))
    if (files := journal.history.files(revision)) is None:
        raise PointsmithError(f"History has just dropped the messages of {when}. Run the command again.")
    try:
        return load_revision(Revision.unpack(files, job.path), now=now)
    except JobError as error:
        raise JobError(f"The job as it was at {when} cannot be built today. Use a later --since.\n{error}") from error


def _compare_rejects(difference: Difference, before: Outcome, after: Outcome) -> None:
    old, new = ({reject.message: reject.reason for reject in outcome.rejects} for outcome in (before, after))
    for message in sorted(old.keys() ^ new.keys()):
        difference.now_passing += message in old
        difference.now_rejected += message in new
        if (difference.now_passing if message in old else difference.now_rejected) <= MOST_EXAMPLES:
            origin, batch = _locate(before.task, message)
            time = iso(to_datetime(batch.times[0]))
            example = Example(origin=origin, message=batch, time=time, old=old.get(message), new=new.get(message))
            difference.rejects.append(example)


def _locate(task: Task, message: int) -> tuple[str, Batch]:
    span, index = task.locate(message - task.first)
    return task.origin(message), span.batch.slice(index, index + 1)


def _check_not_stopped(stop: Event) -> None:
    if stop.is_set():
        raise PointsmithError("Stopped before the end.")

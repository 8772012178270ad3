"""Runs messages through a job's worker with no source, sink or store: for `try`, `test` and the playground."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from datetime import timedelta
from functools import partial
from itertools import groupby

from pointsmith.api.message import Batch
from pointsmith.base.times import EARLIEST, LATEST
from pointsmith.engine.arrivals import Arrivals
from pointsmith.engine.fetching import Fetcher
from pointsmith.engine.supervisor import Supervisor
from pointsmith.engine.tasks import Outcome, Span, Task
from pointsmith.engine.ticks import is_tick, tick
from pointsmith.engine.transforms import Transformer
from pointsmith.jobs.job import Processing
from pointsmith.records.batch import Records

Started = Callable[[Supervisor], None]
"""Gets a trial's supervisor, whose `kill` ends the trial from another thread."""


def trial(
    job: Processing, batches: Iterable[Batch], *, started: Started | None = None, until: int | timedelta | None = None
) -> Iterator[Outcome]:
    """The messages run in order in one new worker, from empty state. The clock then runs on to `until`, or by it.

    Times that a batch states, and a fixed clock, hold exactly: a test's expectation is written with them. With no
    `until`, it ends as a finite run does that is later than every window.
    """
    arrivals, fixed = Arrivals(job.context.now), job.context.fixed_time
    transformer = Transformer(job, {})
    with closing(Supervisor(job.plan(), {}, Fetcher(job.kept(), spare=job.spare()))) as supervisor:
        if started:
            started(supervisor)
        first, last_arrival = 0, EARLIEST
        for batch in batches:
            times = batch.times or (arrivals.times(batch) if fixed is None else [fixed] * len(batch))
            start = 0
            why_skipped = (lambda _: None) if is_tick(batch) else partial(job.why_skipped, batch.topic, batch.retained)
            for reason, alike in groupby(batch.payloads, why_skipped):
                count = len(list(alike))
                task = Task([Span(batch, start, start + count, times)], first, shows_decoded=True)
                if reason:
                    yield Outcome(task, Records.concat([]), [], skips=[(first + at, reason, 1) for at in range(count)])
                else:
                    yield from map(transformer.apply, supervisor.run(task))
                start, first, last_arrival = start + count, first + count, times[start + count - 1]
        if transformer.due is not None:
            if isinstance(until, timedelta):
                until = min(last_arrival + until // timedelta(microseconds=1), LATEST)
            last = tick(last_arrival, end=LATEST) if until is None else tick(until, end=until)
            yield from map(transformer.apply, supervisor.run(Task([Span(last, 0, 1, last.times)], first)))


def start_up(job: Processing) -> dict[str, str | None]:
    """Runs only the job's start-up code. Returns the sandbox's layers: None for an active one, else why it is not."""
    with closing(Supervisor(job.plan(), {})) as supervisor:
        supervisor.start()
        return supervisor.layers

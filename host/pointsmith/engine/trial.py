"""Runs messages through a job's worker with no source, sink or store: for `try`, `test` and the playground."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import groupby

from pointsmith.api.message import Batch
from pointsmith.engine.arrivals import Arrivals
from pointsmith.engine.supervisor import Supervisor
from pointsmith.engine.tasks import Outcome, Span, Task
from pointsmith.jobs.job import Processing
from pointsmith.records.batch import Records

Started = Callable[[Supervisor], None]
"""Gets a trial's supervisor, whose `kill` ends the trial from another thread."""


def trial(job: Processing, batches: Iterable[Batch], *, started: Started | None = None) -> Iterator[Outcome]:
    """The messages run in order in one new worker, from empty state.

    Times that a batch states, and a fixed clock, hold exactly: a test's expectation is written with them.
    """
    arrivals, fixed = Arrivals(job.context.now), job.context.fixed_time
    with closing(Supervisor(job.plan(), {})) as supervisor:
        if started:
            started(supervisor)
        first = 0
        for batch in batches:
            times = batch.times or (arrivals.times(batch) if fixed is None else [fixed] * len(batch))
            start = 0
            for reason, alike in groupby(batch.payloads, partial(job.why_skipped, batch.retained)):
                count = len(list(alike))
                task = Task([Span(batch, start, start + count, times)], first)
                if reason:
                    yield Outcome(task, Records.concat([]), [], skips=[(first + at, reason, 1) for at in range(count)])
                else:
                    yield from supervisor.run(task)
                start, first = start + count, first + count


def start_up(job: Processing) -> dict[str, str | None]:
    """Runs only the job's start-up code. Returns the sandbox's layers: None for an active one, else why it is not."""
    with closing(Supervisor(job.plan(), {})) as supervisor:
        supervisor.start()
        return supervisor.layers

"""Runs messages through a job's worker with no source, sink or store: for `try`, `test` and the playground."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing

from pointsmith.engine.supervisor import Supervisor
from pointsmith.engine.tasks import Outcome, Span, Task
from pointsmith.jobs.job import Processing
from pointsmith.plugins.message import Batch

Started = Callable[[Supervisor], None]
"""Gets a trial's supervisor, whose `kill` ends the trial from another thread."""


def trial(job: Processing, batches: Iterable[Batch], *, started: Started | None = None) -> Iterator[Outcome]:
    """The messages run in order in one new worker, from empty state."""
    with closing(Supervisor(job.plan(), {})) as supervisor:
        if started:
            started(supervisor)
        first = 0
        for batch in batches:
            yield from supervisor.run(Task([Span(batch, 0, len(batch), job.context.now())], first))
            first += len(batch)


def start_up(job: Processing) -> dict[str, str | None]:
    """Runs only the job's start-up code. Returns the sandbox's layers: None for an active one, else why it is not."""
    with closing(Supervisor(job.plan(), {})) as supervisor:
        supervisor.start()
        return supervisor.layers

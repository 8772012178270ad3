"""Runs messages through a job's worker with no source, sink or store: for `try`, `test` and the playground."""

from collections.abc import Iterable, Iterator
from contextlib import closing

from pointsmith.engine.supervisor import Supervisor
from pointsmith.engine.tasks import Outcome, Span, Task
from pointsmith.jobs.job import Processing
from pointsmith.plugins.message import Batch


def trial(job: Processing, batches: Iterable[Batch]) -> Iterator[Outcome]:
    """The messages run in order in one new worker, from empty state."""
    with closing(Supervisor(job.plan(), {})) as supervisor:
        first = 0
        for batch in batches:
            yield from supervisor.run(Task([Span(batch, 0, len(batch), job.context.now())], first))
            first += len(batch)


def start_up(job: Processing) -> dict[str, str | None]:
    """Runs only the job's start-up code. Returns the sandbox's layers: None for an active one, else why it is not."""
    with closing(Supervisor(job.plan(), {})) as supervisor:
        supervisor.start()
        return supervisor.layers

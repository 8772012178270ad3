"""Checks a job, and runs it on messages in memory."""

from dataclasses import dataclass

from pointsmith.engine.trial import start_up
from pointsmith.jobs.loader import JobReference, load_job
from pointsmith.library.errors import own_errors
from pointsmith.testing import fixture

process = own_errors(fixture.process)
"""`process(job, *messages, schema=None, init=None, **arrival)` runs a job or a script on messages in memory."""


@dataclass(frozen=True)
class CheckedJob:
    """What `check` found."""

    name: str
    sinks: list[str]
    stateful: bool
    layers: dict[str, str | None]
    """The sandbox's layers: None for an active one, else why it is not."""


@own_errors
def check(job: JobReference) -> CheckedJob:
    """Checks a job's settings, scripts and schemas, and runs its start-up code. It connects to nothing."""
    loaded = load_job(job)
    return CheckedJob(loaded.name, list(loaded.sinks), loaded.stateful, start_up(loaded))

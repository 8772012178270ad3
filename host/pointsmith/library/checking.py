"""Checks a job, and runs it on messages in memory."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pointsmith.api.sink import Sink
from pointsmith.api.source import Source
from pointsmith.base.errors import PointsmithError
from pointsmith.engine.trial import start_up
from pointsmith.jobs.loader import JobReference, load_job
from pointsmith.journal.rejects import printable
from pointsmith.library.errors import own_errors
from pointsmith.store.sink import StoreSink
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


@dataclass(frozen=True)
class Connection:
    """What `check_connections` found at one place. With neither `found` nor `error`, it has no such check."""

    sink: str | None
    """The sink's name, or None for the source."""
    found: str | None = None
    error: str | None = None


@own_errors
def check_connections(job: JobReference) -> Iterator[Connection]:
    """Signs in to the source and to each sink but the store, one as each is asked for, and changes nothing."""
    loaded = load_job(job)
    parts: dict[str | None, Source[Any] | Sink[Any]] = {None: loaded.source}
    parts |= {name: sink for name, sink in loaded.sinks.items() if not isinstance(sink, StoreSink)}
    return (_connect(name, part) for name, part in parts.items())


def _connect(name: str | None, part: Source[Any] | Sink[Any]) -> Connection:
    try:
        found = part.check()
        return Connection(name, found=printable(found) if found else None)
    except (PointsmithError, OSError) as error:
        return Connection(name, error=printable(str(error) or type(error).__name__))
    except Exception as error:  # A plugin may let its client's own errors through.
        return Connection(name, error=printable(f"{type(error).__name__}: {error}"))
    finally:
        with suppress(Exception):  # Its `close` may expect that it has begun.
            part.close()

"""What a user asks of `--reprocess`, and whether the job's sinks can do it."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import partial
from threading import Event
from typing import Any, Self

from pointsmith.api.sink import Replacement, Sink
from pointsmith.base.errors import JobError, did_you_mean
from pointsmith.engine.delivery import ask_sink, replaces
from pointsmith.engine.retry import Retry
from pointsmith.engine.unsent import withheld_sinks
from pointsmith.jobs.job import Job
from pointsmith.journal.journal import Journal
from pointsmith.store.database import Store


@dataclass(frozen=True, kw_only=True)
class Request:
    since: int | None = None
    resend: Sequence[str] = ()
    """The sinks that get the new records although they keep the old."""
    leave_out: Sequence[str] = ()
    checked: Sequence[str] = ()
    """The sinks that have said that they can do it. One that is down need not hold up a run that finishes it."""

    @classmethod
    def unfinished(cls, journal: Journal) -> Self | None:
        text = journal.fact("reprocess")
        return cls(**json.loads(text)) if text else None

    @contextmanager
    def noted(self, journal: Journal, stop: Event) -> Iterator[None]:
        """The note outlasts the block only if the process is killed, or the run is stopped before it decides."""
        self._note(journal)
        try:
            yield
        finally:
            if not stop.is_set():
                journal.drop_staged()
                journal.set_fact("reprocess", None)

    def sinks(self, job: Job, replacement: Replacement) -> dict[str, Sink[Any]]:
        """Those that take part."""
        for name in set(self.leave_out) - job.sinks.keys():
            raise JobError(f"The job has no sink {name!r}.{did_you_mean(name, job.sinks)}")
        left_out = {*self.leave_out, *withheld_sinks(job, self.resend)}
        sinks = {name: sink for name, sink in job.sinks.items() if name not in left_out}
        for name, sink in sinks.items():
            if replaces(sink, replacement) or (name in self.resend and not sink.transactional):
                continue
            resend = "" if sink.transactional else f"To send it the new ones as well, add --resend {name}. "
            some = "only some of a stream's records" if sink.can_delete else "the records that it has"
            raise JobError(
                f"The sink {name!r} cannot delete {some}, so nothing was changed. "
                f"{resend}To leave it as it is, add --leave-out {name}."
            )
        return sinks

    def check_sinks(self, job: Job, replacement: Replacement, store: Store, journal: Journal, retry: Retry) -> None:
        sinks = self.sinks(job, replacement)
        for name, sink in sinks.items():
            ask = partial(ask_sink, sink, store, lambda begun: begun.cannot_replace(replacement))
            if sink.stages_replacement and name not in self.checked and (reason := retry(f"The sink {name!r}", ask)):
                raise JobError(
                    f"The sink {name!r} cannot replace those records, so nothing was changed: {reason.rstrip('.')}. "
                    f"To leave it as it is, add --leave-out {name}."
                )
        replace(self, checked=list(sinks))._note(journal)

    def _note(self, journal: Journal) -> None:
        journal.set_fact("reprocess", json.dumps(asdict(self)))

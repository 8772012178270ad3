"""Says when a run has old records and rejects removed. The sinks do that, each in its turn among the commits."""

import math
import time

from pointsmith.base.times import clock
from pointsmith.jobs.job import Job
from pointsmith.journal.commits import Expiry
from pointsmith.journal.rejects import Rejected

_LONGEST_PAUSE, _SHORTEST_PAUSE = 3600.0, 1.0
_SLACK = 0.05
"""By how much of its limit something may pass it, between two removals."""


class Retainer:
    def __init__(self, job: Job) -> None:
        self._settings = settings = job.settings.retention
        self._listens = job.source.listens
        self._reject_bytes = settings.rejects_size if job.source.listens else None
        ages = [age for age in (settings.records, settings.rejects) if age]
        self._pause = min(max(_SLACK * min(ages), _SHORTEST_PAUSE), _LONGEST_PAUSE) if ages else math.inf
        self._last = -math.inf if ages or self._reject_bytes else math.inf
        self._added_bytes = 0

    def count(self, rejects: list[Rejected]) -> None:
        self._added_bytes += sum(reject.size for reject in rejects)

    def take_due(self, *, now: bool = False) -> Expiry | None:
        """What to remove, if it is time. `now` is at a run's end, where a listener has only new rejects to see to."""
        now = now and (self._added_bytes > 0 or not self._listens)
        is_old = time.monotonic() - self._last >= (0 if now else self._pause)
        if not (is_old or (self._reject_bytes and self._added_bytes > _SLACK * self._reject_bytes)):
            return None
        self._last, self._added_bytes = time.monotonic(), 0
        records, rejects = (
            age and clock() - round(age * 1e6) for age in (self._settings.records, self._settings.rejects)
        )
        return Expiry(records_before=records or None, rejects_before=rejects or None, reject_bytes=self._reject_bytes)

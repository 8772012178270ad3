"""Waits for a sink, or the store, that is down."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from threading import Event
from typing import TypeVar

from pointsmith.base.errors import PointsmithError, Unavailable
from pointsmith.engine.report import Reporter
from pointsmith.jobs.job import Job
from pointsmith.journal.database import NoRoom
from pointsmith.journal.rejects import printable

T = TypeVar("T")

_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 10.0
_LONGEST_ASKED = 3600.0


@dataclass
class Retry:
    seconds: float | None
    """How long to keep trying. None for a listener, which tries until it is stopped."""
    stop: Event
    notice: Callable[[str], None]

    def __call__(self, who: str, attempt: Callable[[], T], progress: Callable[[], object] = bool) -> T:
        """The time starts again whenever `progress` gives something new."""
        started, pause, reached = time.monotonic(), _FIRST_PAUSE, progress()
        while True:
            try:
                return attempt()
            except Unavailable as error:
                if reached != (reached := progress()):
                    started, pause = time.monotonic(), min(pause, 2 * _FIRST_PAUSE)
                problem = outage(who, error)
                asked = min(error.retry_after, _LONGEST_ASKED)
                left = math.inf if self.seconds is None else started + self.seconds - time.monotonic()
                if asked > max(left, 0):
                    problem, left = f"{problem} It asks for a wait of {error.retry_after:.0f} s, past retry_for.", 0
                if left > 0 and pause in (_FIRST_PAUSE, _LONGEST_PAUSE):
                    self.notice(f"{problem} Trying again.")
                if left <= 0 or self.stop.wait(min(max(pause, asked), left)):
                    raise PointsmithError(f"{problem} Nothing is lost: the next run goes on from here.") from error
                pause = min(2 * pause, _LONGEST_PAUSE)


def outage(who: str, error: Unavailable) -> str:
    """Why a sink, or the store, takes nothing for now."""
    reason = str(error).rstrip(".")
    return f"{reason}. {who} waits until then." if isinstance(error, NoRoom) else f"{who} is not available: {reason}."


def retry_for(job: Job, reporter: Reporter, stop: Event) -> Retry:
    seconds = None if job.source.listens else job.settings.retry_for
    return Retry(seconds, stop, lambda text: reporter.warning(printable(text)))

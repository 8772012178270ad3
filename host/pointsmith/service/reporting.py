"""Turns the events of one run into log lines and counts, and logs the changes of a job's health."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from threading import Event, Lock

from pointsmith.engine.report import KINDS, Reporter, Summary
from pointsmith.engine.tasks import Outcome
from pointsmith.journal.rejects import Rejected
from pointsmith.service.log import log, log_error
from pointsmith.service.status import JobStatus

_RESULTS = ("ok", "rejects", "failed", "stopped")
_REJECTS_LOGGED, _WINDOW_SECONDS = 10, 60


@dataclass
class Activity:
    """A job's runs since `serve` started. Its thread writes this, and adds no key, so that others can read."""

    error: str | None = None
    """Why the last run failed."""
    runs: dict[str, int] = field(default_factory=lambda: dict.fromkeys(_RESULTS, 0))
    records: dict[str, int] = field(default_factory=lambda: dict.fromkeys(KINDS, 0))
    messages: int = 0
    rejects: int = 0
    overruns: int = 0
    last_seconds: float | None = None
    last_success: float | None = None
    """In seconds since 1970."""
    running_since: float | None = None
    """On the monotonic clock."""

    def succeeded(self) -> None:
        self.error, self.last_success = None, time.time()


class HealthLog:
    """Warns once of each cause of ill health, and says when all have passed."""

    def __init__(self, status: Callable[[], JobStatus]) -> None:
        self._status, self._looking = status, Lock()
        self._causes: set[str] = set()

    def look(self) -> None:
        with self._looking:
            status = self._status()
            for cause, text in status.problems.items():
                if cause not in self._causes:
                    log("warning", "unhealthy", text, job=status.name, cause=cause)
            if self._causes and status.healthy:
                log("info", "healthy", "It is healthy again.", job=status.name)
            self._causes = set(status.problems)


class LogReporter(Reporter):
    def __init__(self, name: str) -> None:
        self._name = name

    def notice(self, text: str) -> None:
        log("info", "notice", text, job=self._name)

    def warning(self, text: str) -> None:
        log("warning", "notice", text, job=self._name)

    def error(self, text: str) -> None:
        log("error", "error", text, job=self._name)


class RunReporter(LogReporter):
    def __init__(self, name: str, activity: Activity, stop: Event, *, listens: bool) -> None:
        super().__init__(name)
        self._activity, self._stop, self._listens = activity, stop, listens
        self._started = self._window = time.monotonic()
        self._rejects_in_window = 0
        self._before = activity.messages, activity.rejects, dict(activity.records)
        self._failures: list[str] = []
        self._summary = Summary()
        activity.running_since = self._started

    def processed(self, outcome: Outcome) -> None:
        for message, text in outcome.logs:
            log("info", "script", text.rstrip(), job=self._name, origin=outcome.task.origin(message))

    def rejected(self, reject: Rejected) -> None:
        """A device that sends nonsense is not to flood the log. The store and the metrics have every reject."""
        if time.monotonic() - self._window > _WINDOW_SECONDS:
            self._window, self._rejects_in_window = time.monotonic(), 0
        self._rejects_in_window += 1
        if self._rejects_in_window <= _REJECTS_LOGGED:
            log("warning", "reject", reject.reason, job=self._name, origin=reject.origin, stage=reject.stage)
        elif self._rejects_in_window == _REJECTS_LOGGED + 1:
            log("warning", "notice", "More rejects follow. `pointsmith rejects list` shows all.", job=self._name)

    def committed(self, summary: Summary) -> None:
        self._summary = summary
        activity, (messages, rejects, records) = self._activity, self._before
        activity.messages, activity.rejects = messages + summary.read, rejects + summary.rejected
        activity.records = {kind: count + summary.written[kind] for kind, count in records.items()}
        if self._listens and summary.read and not self._failures:
            activity.succeeded()

    def error(self, text: str) -> None:
        if self._stop.is_set():  # Being stopped is no failure of the job.
            self.notice(text)
        else:
            self._failures.append(text)
            super().error(text)

    def crashed(self, error: BaseException) -> None:
        self._failures.append(log_error("error", error, job=self._name))

    def finished(self, summary: Summary | None, *, was_steady: bool) -> None:
        """`summary` is None after a crash. A listener that `was_steady` has got over any earlier failure."""
        summary, activity = summary or self._summary, self._activity
        stopped = self._stop.is_set() and (self._listens or bool(summary.errors))
        result = "failed" if self._failures else "stopped" if stopped else "rejects" if summary.rejected else "ok"
        activity.last_seconds = time.monotonic() - self._started
        if self._failures:
            activity.error = self._failures[0]
        elif was_steady or not stopped:
            activity.succeeded()
        activity.runs[result] += 1
        activity.running_since = None
        log(
            "error" if self._failures else "info",
            "run_finished",
            f"{summary.read:,} read, {summary.written.total():,} written, {summary.rejected:,} rejected.",
            job=self._name,
            result=result,
            read=summary.read,
            written=summary.written,
            rejected=summary.rejected,
            skipped=summary.skipped,
            seconds=round(activity.last_seconds, 3),
        )

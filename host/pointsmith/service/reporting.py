"""Turns the events of one run into log lines, and into the job's status."""

import time
from threading import Event

from pointsmith.engine.report import Reporter, Summary
from pointsmith.engine.tasks import Outcome
from pointsmith.journal.rejects import Rejected
from pointsmith.service.log import log, log_error
from pointsmith.service.monitor import JobStatus

_REJECTS_LOGGED, _WINDOW_SECONDS = 10, 60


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
    def __init__(self, name: str, status: JobStatus, stop: Event, *, listens: bool) -> None:
        super().__init__(name)
        self._status, self._stop, self._listens = status, stop, listens
        self._started = self._window = time.monotonic()
        self._rejects_in_window = 0
        self._before = status.messages, status.rejects, dict(status.records)
        self._failures: list[str] = []
        self._summary = Summary()
        status.state, status.next_run = "running", None
        status.listening_since = time.time() if listens else None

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
        status, (messages, rejects, records) = self._status, self._before
        status.messages, status.rejects = messages + summary.read, rejects + summary.rejected
        status.records = {kind: count + summary.written[kind] for kind, count in records.items()}
        if self._listens and not self._failures:
            status.succeeded()

    def error(self, text: str) -> None:
        if self._stop.is_set():  # Being stopped is no failure of the job.
            self.notice(text)
        else:
            self._failures.append(text)
            super().error(text)

    def crashed(self, error: BaseException) -> None:
        self._failures.append(log_error("error", error, job=self._name))

    def finished(self, summary: Summary | None) -> None:
        """`summary` is None after a crash."""
        summary, status = summary or self._summary, self._status
        stopped = self._stop.is_set() and (self._listens or bool(summary.errors))
        result = "failed" if self._failures else "stopped" if stopped else "rejects" if summary.rejected else "ok"
        status.state, status.last_seconds = "waiting", time.monotonic() - self._started
        status.runs[result] += 1
        status.listening_since = None
        if self._failures:
            status.error = self._failures[0]
        elif not stopped:
            status.succeeded()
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
            seconds=round(status.last_seconds, 3),
        )

"""One job's thread. It runs the job when it is due, so that a job cannot overlap itself."""

import threading
import time
from datetime import UTC, datetime, timedelta

from pointsmith.engine.run import RunOptions, run_in
from pointsmith.engine.runtime import JobRuntime
from pointsmith.jobs.job import JobDescription
from pointsmith.service.log import log
from pointsmith.service.monitor import STEADY_SECONDS, JobStatus
from pointsmith.service.reporting import LogReporter, RunReporter
from pointsmith.store.database import Store

_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 60.0
_CLOCK_CHECK = 5.0
"""A wait is cut into steps, since the clock may be set, or the machine sleep, in the middle of it."""


class Runner:
    def __init__(self, name: str, store: Store, options: RunOptions, slots: threading.Semaphore) -> None:
        """A scheduled run takes one of the `slots`."""
        self.status = JobStatus()
        self._name, self._options, self._slots = name, options, slots
        self._runtime = JobRuntime(name, store, unattended=LogReporter(name))
        self._changed = threading.Condition()
        self._job: JobDescription | None = None
        self._due: datetime | None = None
        self._running: JobDescription | None = None
        self._stop = threading.Event()
        self._pause = _FIRST_PAUSE
        self._closed = False
        self._thread = threading.Thread(target=self._work, name=f"job {name}")
        self._thread.start()

    def assign(self, job: JobDescription | None) -> None:
        """A scheduled run that is under way ends with the version that it began with. A listener is restarted."""
        with self._changed:
            old, self._job = self._job, job
            if self._running and (self._running.listens or not _is_on(job)):
                self._stop.set()
            if job is None or not _is_on(job):
                self._due = None
            elif job.listens or old is None or _timing(old) != _timing(job):
                self._due, self._pause = self._first_start(job), _FIRST_PAUSE
            self._show_plan()
            self._changed.notify()

    def close(self) -> None:
        """Has the current run commit what it has read, and end. It does not wait for that."""
        with self._changed:
            self._closed = True
            self.assign(None)

    def join(self) -> None:
        self._thread.join()

    def _work(self) -> None:
        while job := self._next_run():
            started = time.monotonic()
            if job.listens:
                self._run(job)
            else:
                with self._slots:
                    self._run(job)
            with self._changed:
                self._running = None
                if self._job and self._job.listens:
                    if not self._stop.is_set() and self._job is job:
                        self._back_off(time.monotonic() - started)
                elif self._job and self._due and self._due < _now() and _timing(self._job) == _timing(job):
                    self.status.overruns += 1
                    log("warning", "overrun", "The run lasted past the next start, which is left out.", job=self._name)
                    self._due = _after(self._job, _now())
                self._show_plan()
        self._runtime.close()

    def _next_run(self) -> JobDescription | None:
        """Waits until a run is due. None means that the runner is closed."""
        with self._changed:
            while not self._closed:
                if self._job is None or self._due is None:
                    self._changed.wait()
                elif (left := (self._due - _now()).total_seconds()) > 0:
                    self._changed.wait(min(left, _CLOCK_CHECK))
                else:
                    # Counted from when it was due, so that intervals do not drift; from now after a long sleep.
                    start = self._due if left > -_CLOCK_CHECK else _now()
                    self._due = None if self._job.listens else _after(self._job, start)
                    self._running, self._stop = self._job, threading.Event()
                    return self._job
            return None

    def _run(self, job: JobDescription) -> None:
        if self._stop.is_set():  # While it waited for a slot.
            return
        reporter, summary = RunReporter(self._name, self.status, self._stop, listens=job.listens), None
        try:
            summary = run_in(self._runtime, job.build(), self._options, reporter, self._stop)
        except BaseException as error:  # Even a plugin's SystemExit is the failure of one run.
            reporter.crashed(error)
        if not (self._runtime.receiver and self._job and self._job.listens):
            self._runtime.close()
        reporter.finished(summary)

    def _back_off(self, lasted: float) -> None:
        pause = _FIRST_PAUSE if lasted > STEADY_SECONDS else self._pause
        self._due, self._pause = _now() + timedelta(seconds=pause), min(2 * pause, _LONGEST_PAUSE)
        log("warning", "restart", f"The listener has ended, and starts again in {pause:g} s.", job=self._name)

    def _first_start(self, job: JobDescription) -> datetime | None:
        schedule = job.settings.schedule
        return _after(job, _now()) if schedule and schedule.cron and not job.listens else _now()

    def _show_plan(self) -> None:
        self.status.next_run = self._due.timestamp() if self._due else None
        if not self._running:
            self.status.state = "waiting" if self._due else "off"


def describe_plan(job: JobDescription) -> str:
    schedule = job.settings.schedule
    if not _is_on(job):
        return (
            "Its schedule is not enabled, so it is not run." if schedule else "It has no `schedule`, so it is not run."
        )
    if job.listens or schedule is None:
        return "It runs as a listener."
    if schedule.every:
        return f"It runs every {schedule.every:g} s."
    due = _after(job, _now())
    return f"It runs at {schedule.cron}, next at {due.isoformat()}." if due else f"{schedule.cron} never comes again."


def _is_on(job: JobDescription | None) -> bool:
    if job is None:
        return False
    return job.settings.schedule.enabled if job.settings.schedule else job.listens


def _timing(job: JobDescription) -> object:
    return job.settings.schedule, job.settings.timezone, job.listens


def _after(job: JobDescription, moment: datetime) -> datetime | None:
    schedule = job.settings.schedule
    return schedule.next_after(moment, job.settings.timezone, job.name) if schedule else None


def _now() -> datetime:
    return datetime.now(UTC)

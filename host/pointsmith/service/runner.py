"""One job's thread under `serve`. It runs the job when it is due, so that a job cannot overlap itself."""

import threading
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from pointsmith.base.errors import JobError, PointsmithError
from pointsmith.engine.report import Summary
from pointsmith.engine.retry import retry_for
from pointsmith.engine.run import RunOptions, run_in, run_record
from pointsmith.engine.runtime import JobRuntime
from pointsmith.jobs.job import Job, JobDescription
from pointsmith.journal.rejects import printable
from pointsmith.service.hosting import HostedJob
from pointsmith.service.log import log, log_error, wording
from pointsmith.service.reporting import Activity, HealthLog, LogReporter, RunReporter
from pointsmith.service.status import Live, State, pause_mark
from pointsmith.service.timing import first_start, is_on, next_after, timing
from pointsmith.store.database import Store

_FIRST_DELAY, _LONGEST_DELAY, _LONGEST_RECONNECT_DELAY = 1.0, 60.0, 10.0
_SOON = timedelta(minutes=5)
"""A job that runs more often leaves its commits in the store's log, as a listener does."""
_STEADY_SECONDS, _STEADY_CONNECTED_SECONDS = 60, 10
"""A restarted listener that gets no messages shows that it is well by staying up."""
_CLOCK_CHECK = 5.0
"""A wait is cut into steps, since the clock may be set, or the machine sleep, in the middle of it."""


class Runner(HostedJob):
    def __init__(
        self, name: str, store: Store, options: RunOptions, slots: threading.Semaphore, refresh: Callable[[], None]
    ) -> None:
        """A scheduled run takes one of the `slots`. `refresh` has the service look at the jobs' files."""
        self._shutdown, self._log = threading.Event(), LogReporter(name)
        super().__init__(JobRuntime(name, store, unattended=self._log, shutdown=self._shutdown))
        self.activity = Activity()
        self.broken: str | None = None
        """Why its files do not load."""
        self._options, self._slots, self._refresh = options, slots, refresh
        self._health_log = HealthLog(self.status)
        self._pause_mark = pause_mark(store.path, name)
        self.paused = self._pause_mark.exists()
        self._job: JobDescription | None = None
        self._due: datetime | None = None
        self._is_asked_to_run = False
        self._held_up: str | None = None
        """Why the journal cannot be opened yet."""
        self._delay = _FIRST_DELAY
        self._thread = threading.Thread(target=self._work, name=f"job {name}")
        self._thread.start()

    @property
    def takes_work(self) -> bool:
        return self._job is not None

    def reload(self) -> None:
        self._refresh()

    def assign(self, job: JobDescription | None) -> None:
        """A scheduled run that is under way ends with the version that it began with. A listener is restarted."""
        with self._changed:
            old, self._job = self._job, job
            self.runtime.health.reset_streaks()
            self.listens = bool(job and job.listens and is_on(job))
            if self._is_endless or job is None or (is_on(old) and not is_on(job)):
                self._interrupt()
            if job is None or not is_on(job):
                self._due = None
            elif job.listens or old is None or timing(old) != timing(job):
                self._due, self._delay = first_start(job, _now()), _FIRST_DELAY
            self._moved_on()

    def pause(self, stop: threading.Event) -> bool:
        """Returns once the run under way has committed and ended. False if it was paused already."""
        with self._changed:
            self._pause_mark.parent.mkdir(mode=0o700, exist_ok=True)
            self._pause_mark.touch(0o600)
            if self.paused:
                return False
            run = self._stop
            self._set_paused(True)
            log("info", "paused", "It processes nothing until it is resumed.", job=self.name)
            self._wait(lambda: run is None or self._stop is not run, stop)
        return True

    def resume(self) -> bool:
        """False if it was not paused."""
        with self._changed:
            self._pause_mark.unlink(missing_ok=True)
            if not self.paused:
                return False
            self._set_paused(False)
        log("info", "resumed", "It goes on from where it was.", job=self.name)
        return True

    def run_now(self) -> None:
        """After the run that is under way, if any. The schedule stays as it is."""
        with self._changed:
            if self._job is None or self._job.listens or self.paused:
                reason = "does not load" if self._job is None else "is paused" if self.paused else "is a listener"
                raise JobError(f"The job {self.name!r} {reason}, so it cannot be run now.")
            self._is_asked_to_run = True
            self._moved_on()

    def watch_health(self) -> None:
        self._health_log.look()

    def close(self) -> None:
        """Has the source disconnect, and the current run commit what it has read, and end. It does not wait."""
        self._shutdown.set()
        with self._changed:
            self._changed.notify_all()

    def join(self) -> None:
        self._thread.join()

    def _live(self) -> Live:
        job, due = self._job, None if self.paused else self._due
        is_running = self.activity.running_since is not None
        state: State = "running" if is_running else "waiting" if due or self._stop else "stopped"
        return Live(
            self.runtime,
            state="paused" if self.paused else "broken" if self.broken else state,
            listens=self.listens,
            broken=self.broken,
            failure=self._held_up or (None if self._is_steady() else self.activity.error),
            next_run=due.timestamp() if due else None,
            served=True,
            file=job.files[0] if job else None,
        )

    def _is_steady(self) -> bool:
        since, seconds = self.activity.running_since, _STEADY_SECONDS
        if self.runtime.health.connected:
            seconds = _STEADY_CONNECTED_SECONDS
        return self.listens and since is not None and time.monotonic() - since > seconds

    def _set_paused(self, paused: bool) -> None:
        self.paused, self._is_asked_to_run = paused, False
        self._interrupt()
        if self._job and is_on(self._job) and (self.listens or (self._due and self._due < _now())):
            self._due, self._delay = first_start(self._job, _now()), _FIRST_DELAY
        self._moved_on()

    def _moved_on(self) -> None:
        """Only a job with an inbox keeps its lock between runs. Any other may be run by hand then."""
        if self._is_idle and not (self.listens and self.runtime.receiver):
            self.runtime.close()
        super()._moved_on()

    def _work(self) -> None:
        while self._wait_until_due():
            with self.turn(endless=self.listens) as stop:
                if job := self._take_due():
                    started = time.monotonic()
                    if self.paused:
                        self._only_receive(job, stop)
                    else:
                        with nullcontext() if job.listens else self._slots:
                            self._run(job, stop)
                    self._plan_next(job, stop, time.monotonic() - started)
            self.watch_health()
        if self.runtime.runs_again_soon:
            with suppress(PointsmithError):  # The commits stand in the store's log all the same.
                self.runtime.store.checkpoint()
        with self._changed:
            self._changed.wait_for(lambda: self._is_idle)
            self.runtime.close()

    def _wait_until_due(self) -> bool:
        """False once the runner is closed."""
        with self._changed:
            while not self._shutdown.is_set():
                if (left := self._seconds_left()) is not None and left <= 0:
                    return True
                self._changed.wait(left and min(left, _CLOCK_CHECK))
            return False

    def _seconds_left(self) -> float | None:
        if self._job is None or (self.paused and not self.listens):
            return None
        if self._is_asked_to_run:
            return 0
        return None if self._due is None else (self._due - _now()).total_seconds()

    def _take_due(self) -> JobDescription | None:
        """None if something has changed since the wait. It is then looked at again."""
        with self._changed:
            job, left = self._job, self._seconds_left()
            if job is None or left is None or left > 0 or self.interrupted or self._is_endless != self.listens:
                return None
            self._is_asked_to_run = False
            if self._due and (late := (_now() - self._due).total_seconds()) >= 0:
                # Counted from when it was due, so that intervals do not drift; from now after a long sleep.
                self._due = None if job.listens else next_after(job, self._due if late < _CLOCK_CHECK else _now())
            return job

    def _plan_next(self, job: JobDescription, stop: threading.Event, lasted: float) -> None:
        with self._changed:
            if self.listens:
                if stop.is_set() or self.interrupted or self._job is not job:
                    self._due = _now()
                else:
                    self._back_off(lasted)
            elif self._job and self._due and self._due < _now() and timing(self._job) == timing(job):
                if not stop.is_set():
                    self.activity.overruns += 1
                    log("warning", "overrun", "The run lasted past the next start, which is left out.", job=self.name)
                self._due = next_after(self._job, _now())

    def _back_off(self, lasted: float) -> None:
        receiver = self.runtime.receiver
        delay = _FIRST_DELAY if lasted > _STEADY_SECONDS else self._delay
        if receiver and receiver.ended:  # Messages may be lost until it is back.
            delay = min(delay, _LONGEST_RECONNECT_DELAY)
        self._due, self._delay = _now() + timedelta(seconds=delay), min(2 * delay, _LONGEST_DELAY)
        log("warning", "restart", f"The listener has ended, and starts again in {delay:g} s.", job=self.name)

    def _run(self, job: JobDescription, stop: threading.Event) -> None:
        if stop.is_set():  # While it waited for a slot.
            return
        reporter, summary = RunReporter(self.name, self.activity, stop, listens=job.listens), None
        try:
            built = self._within_schedule(job.build())
            self.runtime.runs_again_soon = bool((due := self._due) and not job.listens and due < _now() + _SOON)
            self._connect(job, built, stop)
            summary = run_in(self.runtime, built, self._options, reporter, stop)
        except BaseException as error:  # Even a plugin's SystemExit is the failure of one run.
            reporter.crashed(error)
            if (journal := self.runtime.journal) and not stop.is_set():
                with suppress(PointsmithError):
                    journal.add_run(run_record(Summary(errors=[printable(wording(error))])))
        was_steady = self._is_steady()
        if not self.runtime.receiver:
            self.runtime.health.forget_source()
        reporter.finished(summary, was_steady=was_steady)

    def _within_schedule(self, job: Job) -> Job:
        """A sink that is down must not cost the next start: a poll that is left out may be a reading that is lost."""
        if (due := self._due) is None or job.full_load:
            return job
        seconds = min(job.settings.retry_for, max((due - _now()).total_seconds(), 0) / 2)
        return replace(job, settings=job.settings.model_copy(update={"retry_for": seconds}))

    def _only_receive(self, job: JobDescription, stop: threading.Event) -> None:
        """While a listener is paused. It returns early if the source fails, which is then restarted."""
        try:
            if (built := job.build()).source.uses_inbox:
                self._connect(job, built, stop)
            else:
                self.runtime.stop_listening()
            while not stop.wait(1):
                if (receiver := self.runtime.receiver) and receiver.ended:
                    raise receiver.failure or PointsmithError("The source has ended.")
        except BaseException as error:
            if not stop.is_set():
                self.runtime.health.source_error = printable(log_error("error", error, job=self.name))

    def _connect(self, job: JobDescription, built: Job, stop: threading.Event) -> None:
        """Before the run, so that the inbox fills even if no run can start."""

        def held_up(text: str) -> None:
            self._held_up = printable(text)
            self._log.warning(self._held_up)

        try:
            self.runtime.open(replace(retry_for(built, self._log, stop), notice=held_up), self._log)
        finally:
            self._held_up = None
        if built.source.uses_inbox:
            self.runtime.listen(job.build(), self._log, stop)
        else:
            self.runtime.stop_listening()


def _now() -> datetime:
    return datetime.now(UTC)

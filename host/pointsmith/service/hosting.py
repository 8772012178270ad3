"""A job in the process that runs it. It keeps the job's own runs and the work of commands out of each other's way."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Condition, Event

from pointsmith.base.errors import PointsmithError
from pointsmith.engine.runtime import JobRuntime
from pointsmith.service.status import JobStatus, Live, status_of

_POLL_SECONDS = 0.1


class HostedJob:
    def __init__(self, runtime: JobRuntime, *, listens: bool = False) -> None:
        self.name, self.runtime, self.listens = runtime.name, runtime, listens
        self.interrupted = False
        """Whether the latest run was asked to end so that something else could happen."""
        self._changed = Condition()
        self._stop: Event | None = None
        """That of the run under way."""
        self._is_endless = self._is_alone = False
        self._beside = 0

    @property
    def holds_lock(self) -> bool:
        return self.runtime.journal is not None

    @property
    def takes_work(self) -> bool:
        """A finite `run` takes none, since its process is about to end."""
        return self.listens

    def status(self) -> JobStatus:
        return status_of(self.runtime.store.path, self.name, self._live())

    def reload(self) -> None:
        """Takes up changes to the job's files now, if this process follows them."""

    def or_shutdown(self, stop: Event) -> Event:
        return AnyOf(stop, self.runtime.shutdown)

    @contextmanager
    def turn(self, *, endless: bool) -> Iterator[Event]:
        """For one of the job's own runs. It gives the run's `stop`. An `endless` run is interrupted for other work."""
        with self._changed:
            self._changed.wait_for(lambda: not self._is_alone)
            self._stop = stop = AnyOf(self.runtime.shutdown)
            self._is_endless, self.interrupted = endless, False
            self.runtime.keeps_listening = bool(self.runtime.unattended)
        try:
            yield stop
        finally:
            with self._changed:
                self._stop = None
                self._moved_on()

    @contextmanager
    def beside(self, stop: Event) -> Iterator[None]:
        """For work that may share a listener's sinks. A reload or a pause waits until the block ends."""
        with self._changed:
            self._wait(lambda: not self._is_alone and not (self._stop and self.interrupted), stop)
            self._beside += 1
        try:
            yield
        finally:
            with self._changed:
                self._beside -= 1
                if self.interrupted:
                    self._interrupt()
                self._moved_on()

    @contextmanager
    def alone(self, stop: Event) -> Iterator[None]:
        """For work that needs the job to itself. The inbox goes on filling, and the job carries on after the block.

        A listener's run commits and ends first. A finite run is waited for.
        """
        with self._changed:
            self._wait(lambda: not self._is_alone, stop)
            self._is_alone = True
        try:
            with self._changed:
                if self._is_endless:
                    self._interrupt()
                self._wait(lambda: not (self._stop or self._beside), stop)
            yield
        finally:
            with self._changed:
                self._is_alone = False
                self._moved_on()

    def _live(self) -> Live:
        return Live(self.runtime, state="running", listens=self.listens)

    def _interrupt(self) -> None:
        """The caller holds `_changed`, as for the methods below."""
        if self._stop:
            self.interrupted = self.runtime.keeps_listening = True
            if not (self._beside and self._is_endless):
                self._stop.set()

    @property
    def _is_idle(self) -> bool:
        return not (self._stop or self._beside or self._is_alone)

    def _moved_on(self) -> None:
        self._changed.notify_all()

    def _wait(self, condition: Callable[[], object], stop: Event) -> None:
        while not self._changed.wait_for(condition, _POLL_SECONDS):
            if stop.is_set():
                raise PointsmithError(f"Stopped while waiting for the job {self.name!r}.")


class AnyOf(Event):
    """It also counts as set once one of the others is."""

    def __init__(self, *others: Event | None) -> None:
        super().__init__()
        self._others = [other for other in others if other]

    def is_set(self) -> bool:
        return super().is_set() or any(other.is_set() for other in self._others)

    def wait(self, timeout: float | None = None) -> bool:
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        while not self.is_set() and (left := deadline - time.monotonic()) > 0:
            super().wait(min(left, _POLL_SECONDS))
        return self.is_set()

"""Ends trials from another thread: their scripts may be in an endless loop."""

from pointsmith.engine.supervisor import Supervisor


class Stopper:
    def __init__(self) -> None:
        self.stopped = False
        self._supervisor: Supervisor | None = None

    def watch(self, supervisor: Supervisor) -> None:
        """A trial's `started`."""
        self._supervisor = supervisor
        if self.stopped:
            supervisor.kill()

    def stop(self) -> None:
        self.stopped = True
        if self._supervisor:
            self._supervisor.kill()

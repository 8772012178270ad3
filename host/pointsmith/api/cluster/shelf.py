"""What a cluster's worker keeps from one call to the next: an open file, or a started sandbox."""

from collections.abc import Hashable
from threading import Lock, Timer
from typing import Any

_IDLE_SECONDS = 120
"""A coordinator that is killed cannot clear up, so what is left this long is closed."""


class Shelf:
    """Holds things that have a `close`. A caller has to cope with finding nothing."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._things: dict[Timer, tuple[str, Hashable, Any]] = {}

    def put(self, run_id: str, key: Hashable, thing: Any) -> None:
        timer = Timer(_IDLE_SECONDS, lambda: self._close(timer))
        timer.daemon = True
        with self._lock:
            self._things[timer] = run_id, key, thing
        timer.start()

    def take(self, run_id: str, key: Hashable) -> Any:
        """None if there is none."""
        with self._lock:
            for timer, entry in self._things.items():
                if entry[:2] == (run_id, key):
                    timer.cancel()
                    return self._things.pop(timer)[2]
        return None

    def clear(self, run_id: str) -> None:
        with self._lock:
            timers = [timer for timer, entry in self._things.items() if entry[0] == run_id]
        for timer in timers:
            self._close(timer)

    def _close(self, timer: Timer) -> None:
        timer.cancel()
        with self._lock:
            entry = self._things.pop(timer, None)
        if entry:
            entry[2].close()


shelf = Shelf()
"""What a worker keeps open between calls: `put(run_id, key, thing)`, `take(run_id, key)` and `clear(run_id)`."""

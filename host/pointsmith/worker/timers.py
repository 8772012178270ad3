"""The timers that processors set. They are kept, undone and saved with the rest of the state."""

import json
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from pointsmith.base.deadlines import Deadlines
from pointsmith.base.errors import Reject, shorten
from pointsmith.base.exact_json import to_json
from pointsmith.base.pages import Pages
from pointsmith.base.times import EARLIEST, LATEST
from pointsmith.base.times import clock as present
from pointsmith.records.output import Output
from pointsmith.worker.wire import TIMERS_DUE

_CLOCK, _PAGE_PREFIX = "clock", "page."
_TIMER_BYTES = 400
"""What one counts for beside its name and data. It is about what it takes in memory."""
# Together these keep a callback that sets a timer again from spinning.
_SHORTEST_REPEAT = 100_000
_MOST_OVERDUE = 10_000


class Timer(NamedTuple):
    name: str
    due: int
    owner: str
    """Which of the processors that use timers set it."""
    data: str
    """JSON."""


class Timers:
    def __init__(self, saved: Mapping[str, str], output: Output, now: int, most_bytes: int) -> None:
        self._output, self._most_bytes = output, most_bytes
        self._saved = Pages(saved, _PAGE_PREFIX)
        self._deadlines = Deadlines()
        self._bytes = 0
        for name, (due, _, data) in self._saved.items():
            self._deadlines.set(name, due)
            self._bytes += _TIMER_BYTES + len(name) + len(data)
        self._changes: dict[str, tuple[int, str, str] | None] = {}
        self._growth = self._overdue = 0
        self._clock = min(int(saved.get(_CLOCK, EARLIEST)), now)  # The machine's clock may have been put back.
        self._arrival: int | None = None
        self._firing: Timer | None = None
        self.owner = ""
        """Of the timers that are set now."""

    def arrive(self, time: int, watermark: int | None) -> None:
        """Moves the clock on, for a message."""
        self._clock = max(self._clock, time if watermark is None else min(time, watermark))
        if watermark is not None:  # A producer's time stamp in 2099 must not put off its timer until then.
            time = min(time, present())
        self._arrival, self._overdue = max(time, self._clock), 0

    def take_due(self) -> Timer | None:
        """The next one to fire. It is gone, whatever its callback does."""
        name, self._firing = self._deadlines.pop(self._clock), None
        if name is not None:
            self._firing = Timer(name, *self._saved[name])
            self._bytes -= _size(name, self._saved.pop(name))
        return self._firing

    def set(self, name: str, after: float, data: Any) -> None:
        if self._arrival is None:
            raise ValueError("a timer counts from a message's arrival, and there is no message yet")
        if isinstance(after, bool) or not isinstance(after, int | float) or not 0 <= after < math.inf:
            raise ValueError(f"a timer needs a number of seconds from 0 up, not {shorten(repr(after))}")
        wait = round(after * 1_000_000)
        due = self._arrival + wait
        if self._firing:
            wait = max(wait, _SHORTEST_REPEAT)
            due = self._firing.due + wait
            self._overdue += due <= self._clock
            if due <= self._clock and self._overdue > _MOST_OVERDUE:
                self._output.skip(
                    "repeats of timers that were too far behind the clock", (self._clock - self._firing.due) // wait
                )
                due = self._clock + wait
        self._change(name, (min(due, LATEST), self.owner, "null" if data is None else to_json(data)))

    def cancel(self, name: str) -> None:
        self._change(name, None)

    def keep(self) -> None:
        for name, timer in self._changes.items():
            if timer:
                self._saved[name] = timer
                self._deadlines.set(name, timer[0])
            elif self._saved.get(name):
                del self._saved[name]
                self._deadlines.discard(name)
        self._bytes += self._growth
        self.undo()

    def undo(self) -> None:
        self._changes.clear()
        self._growth = 0

    def save(self) -> dict[str, str | None]:
        return self._saved.save() | {_CLOCK: str(self._clock), TIMERS_DUE: json.dumps(self._deadlines.earliest())}

    def _change(self, name: str, timer: tuple[int, str, str] | None) -> None:
        name.encode()  # Half a surrogate pair could not be saved.
        growth = _size(name, timer) - _size(name, self._changes.get(name, self._saved.get(name)))
        if growth > 0 and self._bytes + self._growth + growth > self._most_bytes:
            raise Reject(
                f"the job's {len(self._saved):,} timers would grow past limits.state_size "
                f"({self._most_bytes / 2**20:,.4g} MiB). Cancel some, or raise that limit and limits.memory"
            )
        self._changes[name] = timer
        self._growth += growth


class IgnoredTimers:
    """For a replay: a message that is long past must not move the timers that later ones have set."""

    def set(self, name: str, after: float, data: Any) -> None: ...

    def cancel(self, name: str) -> None: ...


def without_fired(saved: Mapping[str, str], before: Mapping[str, str]) -> dict[str, str | None]:
    """The changes that leave only the timers which were pending `before`, if the job had used any by then."""
    if not (saved and before):
        return {}
    timers, pending = Pages(saved, _PAGE_PREFIX), Pages(before, _PAGE_PREFIX)
    for name in [name for name in timers if name not in pending]:
        del timers[name]
    return timers.save() | {TIMERS_DUE: json.dumps(min((due for due, _, _ in timers.values()), default=None))}


def _size(name: str, timer: tuple[int, str, str] | None) -> int:
    return _TIMER_BYTES + len(name) + len(timer[2]) if timer else 0

"""Gives each message of a run an arrival time of its own.

That is the time of a reading that states none. Where the last value for a series and time wins, two messages with one
arrival time would overwrite each other.
"""

import json
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice

from pointsmith.api.message import Batch
from pointsmith.engine.tasks import Span
from pointsmith.journal import memory

_RECENT_BATCHES, _FEWEST_TIMES, _MOST_TIMES = 500, 1_000, 100_000
"""Equal time stamps come close together, also across Kafka's partitions, which take turns by the batch.

So the times of the recent batches are remembered: many in a backlog, and few for a listener that keeps up.
"""
_MOST_STREAMS = 1000
"""A plugin's source may have any number, of which only the recent ones matter."""


class Arrivals:
    def __init__(self, clock: Callable[[], int], notes: Mapping[str, str] | None = None) -> None:
        """`notes` are the host's on this job, with those from `committed`."""
        self._clock = clock
        self._next: int | None = None
        self._taken: dict[int, int] = {}
        """For each time that a message has, a later one that may be free."""
        self._sizes: deque[int] = deque(maxlen=_RECENT_BATCHES)
        self._ends: dict[str, list[int]] = {
            key.removeprefix(memory.ARRIVALS): json.loads(text)
            for key, text in (notes or {}).items()
            if key.startswith(memory.ARRIVALS)
        }
        """By stream, the last committed message's sequence, time stamp and arrival time."""
        self._resumed = False

    def times(self, batch: Batch) -> Sequence[int]:
        """The source's time stamps, or else the clock's time. Those that would be equal are a microsecond apart."""
        if not batch.times:
            first = self._clock() if self._next is None else max(self._clock(), self._next)
            self._next = first + len(batch)
            return range(first, self._next)
        if batch.stream and not self._resumed:
            self._resume(batch)
        times = list(map(self._take, batch.times))
        self._sizes.append(len(times))
        kept = min(max(sum(self._sizes), _FEWEST_TIMES), _MOST_TIMES)
        if len(self._taken) > 2 * kept:
            self._taken = dict(islice(self._taken.items(), len(self._taken) - kept, None))
        return times

    def committed(self, spans: Iterable[Span]) -> dict[str, str | None]:
        """The notes to change with these messages: a run may end between two that have one time stamp."""
        changes: dict[str, str | None] = {}
        for span in spans:
            if (stream := span.batch.stream) and span.batch.times and len(span):
                self._ends.pop(stream, None)  # It goes back in as the newest.
                self._ends[stream] = [
                    each[span.stop - 1] for each in (span.batch.sequences, span.batch.times, span.times)
                ]
                changes[memory.ARRIVALS + stream] = json.dumps(self._ends[stream])
        for stream in list(islice(self._ends, max(0, len(self._ends) - _MOST_STREAMS))):
            del self._ends[stream]
            changes[memory.ARRIVALS + stream] = None
        return changes

    def _resume(self, first: Batch) -> None:
        """Takes the times that the last run ended with, unless this one reads its messages again."""
        self._resumed = True
        if first.stream not in self._ends or first.sequences[0] > self._ends[first.stream][0]:
            for _, stamp, time in self._ends.values():
                self._taken[stamp] = max(self._taken.get(stamp, stamp), time + 1)

    def _take(self, stamp: int) -> int:
        time = self._taken.pop(stamp, stamp)  # It goes back in as the newest.
        while time in self._taken:
            time = self._taken[time]
        self._taken[time] = self._taken[stamp] = time + 1
        return time

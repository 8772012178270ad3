"""Gives each message of a run an arrival time of its own.

That is the time of a reading that states none. Where the last value for a series and time wins, two messages with one
arrival time would overwrite each other.
"""

import json
from collections.abc import Callable, Iterable, Sequence
from itertools import islice

from pointsmith.api.message import Batch
from pointsmith.engine.tasks import Span

_MOST_REMEMBERED = 200_000
"""Of the source's time stamps. Equal ones come close together, also across Kafka's partitions."""


class Arrivals:
    def __init__(self, clock: Callable[[], int], saved: str | None = None) -> None:
        """`saved` is what `committed` last returned for this job."""
        self._clock = clock
        self._next: int | None = None
        self._taken: dict[int, int] = {}
        """For each time that a message has, a later one that may be free."""
        self._ends: dict[str, list[int]] = json.loads(saved or "{}")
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
        if len(self._taken) > _MOST_REMEMBERED:
            self._taken = dict(islice(self._taken.items(), len(self._taken) - _MOST_REMEMBERED // 2, None))
        return times

    def committed(self, spans: Iterable[Span]) -> str | None:
        """What to save with these messages, if anything: a run may end between two that have one time stamp."""
        ends = {
            span.batch.stream: [each[span.stop - 1] for each in (span.batch.sequences, span.batch.times, span.times)]
            for span in spans
            if span.batch.stream and span.batch.times and len(span)
        }
        if not ends:
            return None
        # A plugin's source may have any number of streams, of which only the recent ones matter.
        older = [(stream, end) for stream, end in self._ends.items() if stream not in ends]
        self._ends = dict(older[-1000:]) | ends
        return json.dumps(self._ends)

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

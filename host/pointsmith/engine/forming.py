"""Gathers a source's messages into tasks of a size that suits the job."""

import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pointsmith.api.message import Batch
from pointsmith.engine.tasks import Span


class _Limits(NamedTuple):
    messages: int
    size: int
    in_flight: int
    """For each worker."""


# A task is large enough that its overhead is small. With the number of tasks in flight, which keeps the workers busy
# through a commit, that bounds the host's memory.
_USUAL = _Limits(5_000, 2**19, 4)
_TRANSFORMED = _Limits(10_000, 2**21, 2)
"""Larger and fewer, since a transform visits each series that a task has."""
_SECONDS = 0.05


class FormingTask:
    """The messages that have been read, and are in no task yet."""

    def __init__(self, batch_size: int, *, has_transforms: bool) -> None:
        self.limits = _TRANSFORMED if has_transforms else _USUAL
        self._most = min(self.limits.messages, batch_size)
        # A batch a little over the size stays whole: its sliver would cost a task of its own.
        self._most_at_once = min(2 * self._most, batch_size)
        self.spans: list[Span] = []
        self._messages = self._size = 0
        self._since = time.monotonic()

    @property
    def is_overdue(self) -> bool:
        return time.monotonic() - self._since > _SECONDS

    def add(self, batch: Batch, times: Sequence[int], first_sequence: int | None) -> Iterator[list[Span]]:
        """Yields the spans of each task that it fills."""
        start = 0
        while True:
            stop = min(len(batch), start + self._most_at_once - self._messages)
            if not self.spans:
                self._since = time.monotonic()
            span = Span(batch, start, stop, times, first_sequence)
            self.spans.append(span)
            self._messages += len(span)
            self._size += span.size
            if self._messages >= self._most or self._size >= self.limits.size:
                yield self.take()
            if (start := stop) == len(batch):
                return

    def take(self) -> list[Span]:
        spans, self.spans = self.spans, []
        self._messages = self._size = 0
        return spans

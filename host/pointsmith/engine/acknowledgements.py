"""What the source is told once every sink has a commit."""

from collections import deque
from collections.abc import Hashable, Sequence
from dataclasses import replace

from pointsmith.api.source import Progress

_MOST_COMMITS, _MOST_BYTES = 1000, 2**25


class Acknowledgements:
    """In a long outage, it keeps only the latest of each stream, without its payloads, so that memory stays flat."""

    def __init__(self) -> None:
        self._whole: deque[tuple[int, int, Sequence[Progress]]] = deque()
        self._whole_bytes = 0
        self._latest: dict[Hashable, Progress] = {}
        self._latest_number = 0

    def __bool__(self) -> bool:
        return bool(self._whole or self._latest)

    def add(self, number: int, size: int, done: Sequence[Progress]) -> None:
        """For the commit with that number, whose messages have that many bytes."""
        while len(self._whole) >= _MOST_COMMITS or self._whole_bytes > _MOST_BYTES:
            self._latest_number, old_size, old = self._whole.popleft()
            self._whole_bytes -= old_size
            for progress in old:
                batch = progress.batch
                key = batch.stream or object()
                self._latest.pop(key, None)
                self._latest[key] = replace(progress, batch=replace(batch, payloads=[b""] * len(batch)))
        self._whole.append((number, size, done))
        self._whole_bytes += size

    def take_before(self, number: int | None) -> list[Sequence[Progress]]:
        """Those of the commits with a lower number, or of all."""
        due: list[Sequence[Progress]] = []
        if self._latest and (number is None or self._latest_number < number):
            due.append(list(self._latest.values()))
            self._latest = {}
        while self._whole and (number is None or self._whole[0][0] < number):
            _, size, done = self._whole.popleft()
            self._whole_bytes -= size
            due.append(done)
        return due

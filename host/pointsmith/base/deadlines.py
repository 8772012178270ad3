"""Many due times, of which the earliest is quick to find."""

from collections.abc import Iterator
from heapq import heapify, heappop, heappush, heapreplace

_MOST_CORRECTED = 100


class Deadlines:
    """A due time for each key. Putting one off costs a dict's assignment, however many there are."""

    def __init__(self) -> None:
        self._due: dict[str, int] = {}
        self._heap: list[tuple[int, str]] = []
        """For each key, an entry at or before its due time. One is corrected when it comes to the top."""

    def __iter__(self) -> Iterator[str]:
        return iter(self._due)

    def set(self, key: str, due: int) -> None:
        """Sets or moves the key's due time."""
        before = self._due.get(key)
        self._due[key] = due
        if before is None or due < before:
            heappush(self._heap, (due, key))
            if len(self._heap) > 2 * len(self._due) + _MOST_CORRECTED:
                self._heap = [(due, key) for key, due in self._due.items()]
                heapify(self._heap)

    def discard(self, key: str) -> None:
        """Removes the key, if it is there."""
        self._due.pop(key, None)

    def pop(self, clock: int) -> str | None:
        """Removes the earliest key and returns it, if it is due by then. Equal times go in the order of their keys."""
        while self._heap and self._heap[0][0] <= clock:
            if not self._correct_top():
                key = heappop(self._heap)[1]
                del self._due[key]
                return key
        return None

    def earliest(self) -> int | None:
        """A time before which nothing is due. None if there is no key."""
        if not self._due:
            return None
        for _ in range(_MOST_CORRECTED):
            if not self._correct_top():
                break
        return self._heap[0][0]

    def _correct_top(self) -> bool:
        """False if it is right as it is."""
        listed, key = self._heap[0]
        due = self._due.get(key)
        if due is None:
            heappop(self._heap)
        elif due != listed:
            heapreplace(self._heap, (due, key))
        return due != listed

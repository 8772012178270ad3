"""For a job with state: finds the few earlier messages without which a case would not go the way that a message did."""

from collections import deque
from collections.abc import Callable

from pointsmith.api.message import Batch

_MOST_MESSAGES, _MOST_BYTES = 10_000, 2**23
_LONGEST_CASE = 100
_MOST_TRIALS = 50

IsEnough = Callable[[list[Batch]], bool]


class Recent:
    def __init__(self) -> None:
        self._messages: deque[tuple[Batch, int]] = deque()
        self._bytes = 0

    def add(self, batch: Batch, index: int) -> None:
        self._messages.append((batch, index))
        self._bytes += len(batch.payloads[index])
        while len(self._messages) > _MOST_MESSAGES or (self._bytes > _MOST_BYTES and len(self._messages) > 1):
            oldest, at = self._messages.popleft()
            self._bytes -= len(oldest.payloads[at])

    def leading_to_latest(self, is_enough: IsEnough) -> list[Batch]:
        """The latest message, after as few earlier ones as are enough, a batch each. Empty if none will do."""
        recent, length = list(self._messages), 1
        while True:
            *earlier, last = (batch.slice(index, index + 1) for batch, index in recent[-length:])
            if is_enough([*earlier, last]):
                break
            if length >= len(recent):
                return []
            length *= 4
        earlier = _shrunk(earlier, lambda some: is_enough([*some, last]))
        return [*earlier, last] if len(earlier) < _LONGEST_CASE else []


def _shrunk(messages: list[Batch], is_enough: IsEnough) -> list[Batch]:
    """Leaves out halves, then quarters and so on, wherever the rest is enough."""
    size, trials = len(messages), 0
    while size > 1 and len(messages) > 1:
        size, start = (min(size, len(messages)) + 1) // 2, 0
        while start < len(messages) and len(messages) > size and (trials := trials + 1) <= _MOST_TRIALS:
            if is_enough(rest := messages[:start] + messages[start + size :]):
                messages = rest
            else:
                start += size
    return messages

"""Chooses the fewest messages that cover what a stream of them does, in bounded memory."""

import heapq
from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import count

from pointsmith.api.message import Batch
from pointsmith.authoring.capture.traits import Examiner, Signature, Trait

_MOST_CANDIDATES, _MOST_BYTES = 2000, 2**26
"""Past these, a message is kept only for a block, a script line or a reject reason that no other has."""
_RECENT_MESSAGES, _RECENT_BYTES = 10_000, 2**23
"""For a job with state: how far back the messages that lead up to one are looked for."""
_LONGEST_CASE = 100
_MOST_TRIALS = 50


@dataclass
class Candidate:
    messages: list[Batch]
    """One each. All but the last only bring the job's state up to it."""
    traits: frozenset[Trait]
    seen: int = 1
    """How many messages were like it."""


class Chooser:
    def __init__(self, examiner: Examiner, covered: Iterable[Trait]) -> None:
        self._examiner, self._covered = examiner, frozenset(covered)
        self.candidates: dict[Signature, Candidate] = {}
        self.seen: set[Trait] = set()
        self.is_full = False
        """Whether there were more shapes than it can hold."""
        self._bytes = self._recent_bytes = 0
        self._recent: deque[tuple[Batch, int]] = deque()

    def add(self, batch: Batch, index: int, signature: Signature) -> None:
        if index in batch.faults or not batch.payloads[index]:  # No sample could stand for it.
            return
        if self._examiner.job.stateful:
            self._remember(batch, index)
        if known := self.candidates.get(signature):
            known.seen += 1
            return
        traits = signature.traits
        new = {trait for trait in traits - self.seen - self._covered if trait.kind != "shape"}
        if not new and (len(self.candidates) >= _MOST_CANDIDATES or self._bytes >= _MOST_BYTES):
            self.is_full = True
            return
        self.seen |= traits
        candidate = Candidate([batch.slice(index, index + 1)], traits)
        if self._examiner.job.stateful:  # A case starts from empty state, so the message alone may go another way.
            candidate.traits = frozenset(trait for trait in traits if trait.kind in ("shape", "block"))
            if new and (messages := self._leading_to(new)):
                candidate = Candidate(messages, self._traits_of(messages))
        self.candidates[signature] = candidate
        self._bytes += sum(len(message.payloads[0]) + len(message.envelope or b"") for message in candidate.messages)

    def choice(self) -> list[Candidate]:
        """Those that add most come first. None of them could be left out."""
        covered, chosen, order = set(self._covered), [], count()
        waiting = [(-len(each.traits), -each.seen, next(order), each) for each in self.candidates.values()]
        heapq.heapify(waiting)
        while waiting:
            hoped, *rank, candidate = heapq.heappop(waiting)
            if (gain := len(candidate.traits - covered)) == -hoped:
                chosen.append(candidate)
                covered |= candidate.traits
            elif gain:
                heapq.heappush(waiting, (-gain, rank[0], rank[1], candidate))
        times = Counter(trait for each in chosen for trait in each.traits - self._covered)
        needed = []
        for candidate in chosen:
            if any(times[trait] == 1 for trait in candidate.traits):
                needed.append(candidate)
            else:
                times.subtract(candidate.traits - self._covered)
        return needed

    def _remember(self, batch: Batch, index: int) -> None:
        self._recent.append((batch, index))
        self._recent_bytes += len(batch.payloads[index])
        while len(self._recent) > _RECENT_MESSAGES or (self._recent_bytes > _RECENT_BYTES and len(self._recent) > 1):
            oldest, at = self._recent.popleft()
            self._recent_bytes -= len(oldest.payloads[at])

    def _leading_to(self, wanted: set[Trait]) -> list[Batch]:
        """The latest message, after as few earlier ones as it needs to have these traits. Empty if none will do."""
        recent, length = list(self._recent), 1
        while True:
            *earlier, last = (batch.slice(index, index + 1) for batch, index in recent[-length:])
            if wanted <= self._traits_of([*earlier, last]):
                break
            if length >= len(recent):
                return []
            length *= 4
        earlier = _shrunk(earlier, lambda some: wanted <= self._traits_of([*some, last]))
        return [*earlier, last] if len(earlier) < _LONGEST_CASE else []

    def _traits_of(self, messages: Sequence[Batch]) -> frozenset[Trait]:
        signatures = {signature for _, _, signature in self._examiner.run(messages)}
        return frozenset(trait for signature in signatures for trait in signature.traits)


def _shrunk(messages: list[Batch], is_enough: Callable[[list[Batch]], bool]) -> list[Batch]:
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

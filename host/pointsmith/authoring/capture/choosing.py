"""Chooses the fewest messages that cover what a stream of them does, in bounded memory."""

import heapq
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import count

from pointsmith.api.message import Batch
from pointsmith.authoring.capture.recent import Recent
from pointsmith.authoring.capture.traits import Examiner, Signature, Trait

_MOST_CANDIDATES, _MOST_BYTES = 2000, 2**26
"""Past these, a message is kept only for a block, a script line or a reject reason that no other has."""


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
        self._room = _MOST_CANDIDATES + len(self._covered)  # What the samples cover must not crowd out the rest.
        self._bytes = 0
        self._recent = Recent()

    def add(self, batch: Batch, index: int, signature: Signature) -> None:
        if index in batch.faults or not batch.payloads[index]:  # No sample could stand for it.
            return
        if self._examiner.job.stateful:
            self._recent.add(batch, index)
        if known := self.candidates.get(signature):
            known.seen += 1
            return
        traits = signature.traits
        new = {trait for trait in traits - self.seen - self._covered if trait.kind != "shape"}
        if not new and (len(self.candidates) >= self._room or self._bytes >= _MOST_BYTES):
            self.is_full = True
            return
        self.seen |= traits
        candidate = Candidate([batch.slice(index, index + 1)], traits)
        if self._examiner.job.stateful:  # A case starts from empty state, so the message alone may go another way.
            candidate.traits = frozenset(trait for trait in traits if trait.kind in ("shape", "block"))
            if new and (messages := self._recent.leading_to_latest(lambda some: new <= self._traits_of(some))):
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

    def _traits_of(self, messages: Sequence[Batch]) -> frozenset[Trait]:
        signatures = {signature for _, _, signature in self._examiner.run(messages)}
        return frozenset(trait for signature in signatures for trait in signature.traits)

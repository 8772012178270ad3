"""For sinks that send in batches: finds the items that a server refuses, and goes on from there after an outage."""

import hashlib
import json
from abc import ABC
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import TypeVar

from pointsmith.api.settings import S
from pointsmith.api.sink import Sink
from pointsmith.base.errors import Unavailable

T = TypeVar("T")


@dataclass(frozen=True)
class Failure:
    """A server would not take some items of a batch."""

    reason: str = ""
    of_all: bool = False
    """Whether it is known that every item is at fault."""
    items: Mapping[int, str] = field(default_factory=dict)
    """If the server has said which it refused, and taken the others: the reasons, by place in the batch."""


def _outcomes(items: Sequence[T], send: Callable[[Sequence[T]], Failure | None]) -> Iterator[tuple[int, str | None]]:
    """Sends the items, then halves of whatever fails. Yields, in order, how many are settled and why if refused.

    Both halves are always sent, in order, so that of two items that overwrite each other the later still wins.
    """
    failure = send(items)
    if failure and failure.items:
        yield from ((1, failure.items.get(place)) for place in range(len(items)))
    elif failure is None or failure.of_all or len(items) == 1:
        yield len(items), failure.reason if failure else None
    else:
        yield from _outcomes(items[: len(items) // 2], send)
        yield from _outcomes(items[len(items) // 2 :], send)


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _look_ahead(batches: Iterable[Sequence[T]], count: int) -> tuple[T | None, Iterable[Sequence[T]]]:
    """The last of the first `count` items, if there are so many, and all the batches again."""
    rest, seen = iter(batches), []
    while count > 0 and (batch := next(rest, None)) is not None:
        seen.append(batch)
        count -= len(batch)
    return seen[-1][count - 1] if seen and count <= 0 else None, chain(seen, rest)


class BatchingSink(Sink[S], ABC):
    """A sink that sends from `write`, and so has nothing to flush."""

    def deliver(
        self, batches: Iterable[Sequence[T]], send: Callable[[Sequence[T]], Failure | None]
    ) -> Iterator[tuple[T, str]]:
        """Calls `send` for each batch, and for halves of one that fails. Yields the items at fault, and why.

        Call it once in `write`, with batches that follow from the records and the settings alone. After `Unavailable`
        it notes in `checkpoint` how far it came, and the next `write` goes on from there, if the item before that place
        has the same `repr`. After `--reject-waiting` or a change of `only`, it gets other records, and sends them all.
        """
        settings = _digest(self.settings.model_dump_json())
        saved = json.loads(self.checkpoint or "{}")
        last, batches = _look_ahead(batches, saved.get("done", 0))
        goes_on = (saved.get("settings"), saved.get("last")) == (settings, _digest(repr(last)))
        done, refused = (saved["done"], dict(saved["refused"])) if goes_on else (0, {})
        self.checkpoint, start = None, 0
        try:
            for batch in batches:
                stop = start + len(batch)
                if refused:
                    yield from ((item, refused[at]) for at, item in enumerate(batch, start) if at in refused)
                for count, reason in _outcomes(batch[done - start :], send) if done < stop else ():
                    if reason is not None:
                        refused |= dict.fromkeys(range(done, done + count), reason)
                        yield from ((item, reason) for item in batch[done - start : done - start + count])
                    done += count
                    last = batch[done - start - 1]
                start = stop
        except Unavailable:
            if done:
                place = {"settings": settings, "done": done, "last": _digest(repr(last))}
                self.checkpoint = json.dumps(place | {"refused": list(refused.items())})
            raise

"""The log of the current message's changes."""

import sys
from collections.abc import Callable, Container, Sequence
from functools import partial
from typing import Any

Change = tuple[Any, Any, Sequence[Any], Sequence[Any]]
"""A container, a key or an index, the values taken out there, and the values put in."""


class ChangeLog:
    """What the current message has changed."""

    def __init__(self) -> None:
        self.changes: list[Change] = []
        self.in_state: Container[int] = ()
        """The ids of the containers that may hold only JSON values."""
        self.ranks: dict[int, dict[Any, int]] = {}
        """For each dict that has lost a key, by id: numbers that rise with its keys' order."""
        self.lost_ranks: list[int] = []
        self.next_rank = 0
        self.on_undo: list[Callable[[], object]] = []
        """For what lives outside tracked dicts and lists."""
        self.buffers: dict[int, bytearray] = {}
        """The bytearrays in variables, by id. They cannot log their changes, so they are copied for each message."""

    def copy_buffers(self) -> None:
        for key in list(self.buffers):
            if sys.getrefcount(self.buffers[key]) > 2:  # The dict, and the call.
                self.on_undo.append(partial(self.buffers[key].__setitem__, slice(None), bytes(self.buffers[key])))
            else:
                del self.buffers[key]

    def clear(self) -> None:
        self.changes.clear()
        self.lost_ranks.clear()
        self.on_undo.clear()

    def undo(self) -> None:
        disordered = {}
        for container, at, removed, added in reversed(self.changes):
            if isinstance(container, list):
                list.__setitem__(container, slice(at, at + len(added)), removed)
            elif not removed:
                dict.pop(container, at, None)
                self.ranks.get(id(container), {}).pop(at, None)
            elif added:
                dict.__setitem__(container, at, removed[0])
            else:
                ranks = self.ranks[id(container)]
                ranks[at] = self.lost_ranks.pop()
                if container and ranks[next(reversed(container))] > ranks[at]:
                    disordered[id(container)] = container
                dict.__setitem__(container, at, removed[0])
        for container in disordered.values():
            # A dict can take a key only at its end.
            ordered = {key: container[key] for key in sorted(container, key=self.ranks[id(container)].__getitem__)}
            dict.clear(container)
            dict.update(container, ordered)
        for restore in reversed(self.on_undo):
            restore()
        self.clear()


log = ChangeLog()
"""A worker runs one job, and one message at a time."""

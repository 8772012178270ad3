"""Dicts and lists that log their changes, so that a message can be undone and saved without copying them."""

import operator
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Collection, Iterable
from typing import Any, SupportsIndex

from pointsmith.base.errors import shorten
from pointsmith.base.numerals import Numeral, plain
from pointsmith.scripting.tracking.changes import log
from pointsmith.scripting.tracking.track import SCALARS, TRACKED_CLASS, track
from pointsmith.scripting.tracking.undoable import UndoableDeque, UndoableOrderedDict, UndoableSet


class TrackedDict(dict[Any, Any]):
    __slots__ = ()

    def __setitem__(self, key: Any, value: Any) -> None:
        if type(key) is not str and id(self) in log.in_state:
            raise not_a_key(key)
        if type(value) not in SCALARS:
            value = _incoming(self, value)
        if key not in self:
            log.changes.append((self, key, (), (value,)))
            if (ranks := log.ranks.get(id(self))) is not None:
                ranks[key] = log.next_rank = log.next_rank + 1
        elif (old := self[key]) is not value:
            log.changes.append((self, key, (old,), (value,)))
        dict.__setitem__(self, key, value)

    def _ranks(self) -> dict[Any, int]:
        if (ranks := log.ranks.get(id(self))) is None:
            ranks = log.ranks[id(self)] = dict(zip(self, range(-len(self), 0), strict=True))
        return ranks

    def __delitem__(self, key: Any) -> None:
        log.changes.append((self, key, (self[key],), ()))
        log.lost_ranks.append(self._ranks().pop(key))
        dict.__delitem__(self, key)

    def __ior__(self, other: Any) -> "TrackedDict":  # type: ignore[misc]
        self.update(other)
        return self

    def __del__(self, ranks: dict[int, Any] = log.ranks) -> None:
        """At exit, this module's names may be gone before the dict is."""
        ranks.pop(id(self), None)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return dict, (), None, None, iter(self.items())

    def pop(self, key: Any, /, *default: Any) -> Any:
        if key not in self:
            return dict.pop(self, key, *default)
        value = self[key]
        del self[key]
        return value

    def popitem(self) -> tuple[Any, Any]:
        ranks = self._ranks()
        key, value = dict.popitem(self)
        log.lost_ranks.append(ranks.pop(key))
        log.changes.append((self, key, (value,), ()))
        return key, value

    def setdefault(self, key: Any, default: Any = None, /) -> Any:
        if key not in self:
            self[key] = default
        return self[key]

    def update(self, /, *others: Any, **named: Any) -> None:
        for key, value in dict(*others, **named).items():
            self[key] = value

    def clear(self) -> None:
        while self:
            self.popitem()


class TrackedList(list[Any]):
    __slots__ = ()

    def _splice(self, start: int, stop: int, items: Iterable[Any]) -> None:
        added = [item if type(item) in SCALARS else _incoming(self, item) for item in items]
        log.changes.append((self, start, self[start:stop], added))
        list.__setitem__(self, slice(start, stop), added)

    def _on_copy(self, change: Callable[..., None], *arguments: Any, **options: Any) -> None:
        """For a change that may touch any item."""
        copy = self[:]
        change(copy, *arguments, **options)
        self._splice(0, len(self), copy)

    def _position(self, index: SupportsIndex, action: str) -> int:
        position = operator.index(index)
        if not -len(self) <= position < len(self):
            raise IndexError(f"{action} index out of range")
        return position % len(self)

    def __setitem__(self, index: Any, value: Any) -> None:
        if not isinstance(index, slice):
            start = self._position(index, "list assignment")
            self._splice(start, start + 1, (value,))
        elif index.step in (None, 1):
            start, stop, _ = index.indices(len(self))
            self._splice(start, max(start, stop), value)
        else:
            self._on_copy(list.__setitem__, index, value)

    def __delitem__(self, index: Any) -> None:
        if not isinstance(index, slice):
            self.pop(index)
        elif index.step in (None, 1):
            self[index] = ()
        else:
            self._on_copy(list.__delitem__, index)

    def __iadd__(self, items: Iterable[Any]) -> "TrackedList":  # type: ignore[misc]
        self.extend(items)
        return self

    def __imul__(self, times: SupportsIndex) -> "TrackedList":
        self._on_copy(list.__imul__, times)
        return self

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return list, (), None, iter(self)

    def append(self, item: Any, /) -> None:
        if type(item) not in SCALARS:
            item = _incoming(self, item)
        log.changes.append((self, len(self), (), (item,)))
        list.append(self, item)

    def extend(self, items: Iterable[Any], /) -> None:
        items = list(items)  # A generator might change this list.
        self._splice(len(self), len(self), items)

    def insert(self, index: SupportsIndex, item: Any, /) -> None:
        position = operator.index(index)
        self[position:position] = (item,)

    def pop(self, index: SupportsIndex = -1, /) -> Any:
        item = list.pop(self, index)
        log.changes.append((self, operator.index(index) % (len(self) + 1), (item,), ()))
        return item

    def remove(self, item: Any, /) -> None:
        self.pop(self.index(item))

    def clear(self) -> None:
        self._splice(0, len(self), ())

    def reverse(self) -> None:
        self._on_copy(list.reverse)

    def sort(self, **options: Any) -> None:
        self._on_copy(list.sort, **options)


class _TrackedCounter(Counter[Any], TrackedDict):
    __slots__ = ()
    __reduce_ex__ = object.__reduce_ex__  # type: ignore[assignment]


class _TrackedDefaultDict(defaultdict[Any, Any], TrackedDict):
    __slots__ = ()
    __reduce_ex__ = object.__reduce_ex__  # type: ignore[assignment]

    def __missing__(self, key: Any) -> Any:
        """In newer Pythons, the inherited one passes over `__setitem__`."""
        if self.default_factory is None:
            raise KeyError(key)
        return self.setdefault(key, self.default_factory())


TRACKED = frozenset({TrackedDict, TrackedList})
"""The two that state may hold. The others are for init's variables."""
_JSON_CONTAINERS = TRACKED | {dict, list}
TRACKED_CLASS |= {
    dict: TrackedDict,
    list: TrackedList,
    Counter: _TrackedCounter,
    defaultdict: _TrackedDefaultDict,
    OrderedDict: UndoableOrderedDict,
    deque: UndoableDeque,
    set: UndoableSet,
}
PLAIN_CLASS = {tracked: plain for plain, tracked in TRACKED_CLASS.items()}
"""By each class that stands in for another."""
for _tracked, _plain in PLAIN_CLASS.items():
    _tracked.__name__ = _plain.__name__  # For `repr` and Python's own error messages.


def as_json(value: Any) -> Any:
    """The value as it would read after a restart, or TypeError. What a dict or list holds is not looked at."""
    if type(value) in SCALARS or type(value) in _JSON_CONTAINERS:
        return value
    if isinstance(value, tuple):
        return [as_json(item) for item in value]
    if hasattr(type(value), "__json_value__"):
        return as_json(value.__json_value__())
    if isinstance(value, Numeral):
        return plain(value)
    if isinstance(value, int):
        return int(value)
    if hasattr(value, "isoformat"):
        hint = ". Store its .isoformat() or .timestamp()"
    elif isinstance(value, Collection) and not isinstance(value, str | bytes):
        hint = f". Store {'dict' if hasattr(value, 'keys') else 'list'}(...) of it"
    else:
        hint = ". Store str(...) of it" if hasattr(value, "as_tuple") else ""
    raise TypeError(f"app.State holds JSON values, and {shorten(repr(value))} is not one{hint}")


def not_a_key(key: object) -> TypeError:
    return TypeError(f"a key in app.State must be text, not {shorten(repr(key))}. Use str(key)")


def _incoming(container: Any, value: Any) -> Any:
    if id(container) in log.in_state:
        value = as_json(value)
    track(value)
    return value

"""Sets, deques and ordered dicts whose changes can be undone. Their usual changes need no copy."""

from collections import OrderedDict, deque
from collections.abc import Callable
from functools import partial
from typing import Any

from pointsmith.scripting.tracking.changes import log
from pointsmith.scripting.tracking.track import track


def _copying(kind: Any, refill: str, methods: str) -> Callable[[type], Any]:
    """Gives a subclass of `kind` methods that note all its contents before they change any."""

    def restore(container: Any, contents: list[Any]) -> None:
        kind.clear(container)
        for item in contents:
            getattr(kind, refill)(container, *item if kind is OrderedDict else [item])

    def noting(method: Any) -> Any:
        def noted(self: Any, /, *arguments: Any, **options: Any) -> Any:
            log.on_undo.append(partial(restore, self, list(self.items() if kind is OrderedDict else self)))
            result = method(self, *arguments, **options)
            if kind is deque:
                track(tuple(self))
            return result

        return noted

    def decorate(subclass: type) -> type:
        for name in methods.split():
            setattr(subclass, name, noting(getattr(kind, name)))
        return subclass

    return decorate


@_copying(set, "add", "clear intersection_update symmetric_difference_update __iand__ __ixor__")
class UndoableSet(set[Any]):
    __slots__ = ()

    def add(self, item: Any) -> None:
        if item not in self:
            log.on_undo.append(partial(set.discard, self, item))
            set.add(self, item)

    def discard(self, item: Any) -> None:
        if item in self:
            self.remove(item)

    def remove(self, item: Any) -> None:
        set.remove(self, item)
        log.on_undo.append(partial(set.add, self, item))

    def pop(self) -> Any:
        item = set.pop(self)
        log.on_undo.append(partial(set.add, self, item))
        return item

    def update(self, *others: Any) -> None:
        for item in set().union(*others):
            self.add(item)

    def difference_update(self, *others: Any) -> None:
        for item in set().union(*others):
            self.discard(item)

    def __ior__(self, other: Any) -> "UndoableSet":  # type: ignore[misc]
        self.update(other)
        return self

    def __isub__(self, other: Any) -> "UndoableSet":  # type: ignore[misc]
        self.difference_update(other)
        return self

    def __repr__(self) -> str:
        return repr(set(self))


@_copying(deque, "append", "clear extendleft insert remove reverse rotate __delitem__ __imul__ __setitem__")
class UndoableDeque(deque[Any]):
    __slots__ = ()

    def append(self, item: Any) -> None:
        if self.maxlen != 0:
            if len(self) == self.maxlen:
                self.popleft()
            log.on_undo.append(partial(deque.pop, self))
            track(item)
            deque.append(self, item)

    def appendleft(self, item: Any) -> None:
        if self.maxlen != 0:
            if len(self) == self.maxlen:
                self.pop()
            log.on_undo.append(partial(deque.popleft, self))
            track(item)
            deque.appendleft(self, item)

    def extend(self, items: Any) -> None:
        for item in list(items):
            self.append(item)

    def __iadd__(self, items: Any) -> "UndoableDeque":  # type: ignore[misc]
        self.extend(items)
        return self

    def pop(self) -> Any:  # type: ignore[override]
        item = deque.pop(self)
        log.on_undo.append(partial(deque.append, self, item))
        return item

    def popleft(self) -> Any:
        item = deque.popleft(self)
        log.on_undo.append(partial(deque.appendleft, self, item))
        return item


@_copying(OrderedDict, "__setitem__", "clear move_to_end pop __delitem__")
class UndoableOrderedDict(OrderedDict[Any, Any]):
    """Its `update` and `setdefault` go through `__setitem__`."""

    __slots__ = ()

    def __setitem__(self, key: Any, value: Any) -> None:
        if key in self:
            log.on_undo.append(partial(OrderedDict.__setitem__, self, key, self[key]))
        else:
            log.on_undo.append(partial(OrderedDict.__delitem__, self, key))
        track(value)
        OrderedDict.__setitem__(self, key, value)

    def popitem(self, last: bool = True) -> tuple[Any, Any]:
        key, value = OrderedDict.popitem(self, last)
        log.on_undo.append(partial(OrderedDict.move_to_end, self, key, last))
        log.on_undo.append(partial(OrderedDict.__setitem__, self, key, value))
        return key, value

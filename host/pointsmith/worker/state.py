"""`app.State`: dicts and lists that note their changes, so that a failed message is undone without copying them."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from pointsmith.errors import shorten

_SCALARS = frozenset({str, int, float, bool, type(None)})
_ABSENT: Any = object()


class Journal:
    """Holds the state. What a message assigns stays the script's own object until `keep` copies it in."""

    def __init__(self, saved: Mapping[str, str]) -> None:
        self._saved = dict(saved)
        self._unsaved: set[str] = set()
        self.entries: dict[tuple[int, Any], tuple[_Dict | _List, Any, Any]] = {}
        """What the current message changed: (container, key, what was there before)."""
        self.state = _Dict()
        self.state._journal, self.state._top = self, None
        self._restore(list(saved))

    def keep(self) -> None:
        """Ends a message that passed. Raises TypeError, with nothing kept, if it stored what is not JSON."""
        settled = [(container, key, container._settled(key, old)) for container, key, old in self.entries.values()]
        for container, key, value in settled:
            container._put(key, value)
            self._unsaved.add(key if container._top is None else container._top)
        self.entries.clear()

    def undo(self) -> None:
        for container, key, old in reversed(self.entries.values()):
            container._put(key, old)
        self.entries.clear()

    def save(self) -> dict[str, str | None]:
        """The top-level keys that changed since the last save, as JSON; None for a deleted one."""
        changes = {key: json.dumps(self.state[key]) if key in self.state else None for key in sorted(self._unsaved)}
        changes = {key: text for key, text in changes.items() if text != self._saved.get(key)}
        for key, text in changes.items():
            if text is None:
                del self._saved[key]
            else:
                self._saved[key] = text
        self._unsaved.clear()
        return changes

    def revert(self) -> None:
        """Goes back to the last save."""
        self._restore(sorted(self._unsaved))
        self._unsaved.clear()

    def _restore(self, keys: list[str]) -> None:
        for key in keys:
            self.state._put(key, self.adopt(json.loads(self._saved[key]), key) if key in self._saved else _ABSENT)

    def adopt(self, value: Any, top: str) -> Any:
        """A copy that notes its changes, as it would read after a restart."""
        copy: _Dict | _List
        if type(value) in _SCALARS:
            return value
        if isinstance(value, dict):
            copy = _Dict({_text_key(key): self.adopt(item, top) for key, item in value.items()})
        elif isinstance(value, list | tuple):
            copy = _List([self.adopt(item, top) for item in value])
        elif hasattr(type(value), "__json_value__"):
            return self.adopt(value.__json_value__(), top)
        elif isinstance(value, int):
            return int(value)
        else:
            hint = ". Store its .isoformat() or .timestamp()" if hasattr(value, "isoformat") else ""
            raise TypeError(f"app.State holds JSON values, and {shorten(repr(value))} is not one{hint}")
        copy._journal, copy._top = self, top
        return copy


def _text_key(key: object) -> str:
    if type(key) is not str:
        raise TypeError(f"a key in app.State must be text, not {shorten(repr(key))}. Use str(key)")
    return key


class _Dict(dict[str, Any]):
    __slots__ = ("_journal", "_top")
    _journal: Journal
    _top: str | None
    """The top-level key that it is under."""

    def _note(self, key: str) -> None:
        self._journal.entries.setdefault((id(self), key), (self, key, self.get(key, _ABSENT)))

    def _settled(self, key: str, old: Any) -> Any:
        value = self.get(key, _ABSENT)
        if value is old or value is _ABSENT:
            return value
        return self._journal.adopt(value, key if self._top is None else self._top)

    def _put(self, key: str, value: Any) -> None:
        if value is _ABSENT:
            dict.pop(self, key, None)
        else:
            dict.__setitem__(self, key, value)

    def __setitem__(self, key: str, value: Any) -> None:
        if type(value) not in _SCALARS and not isinstance(value, dict | list):
            value = self._journal.adopt(value, key if self._top is None else self._top)
        self._note(_text_key(key))
        dict.__setitem__(self, key, value)

    def __delitem__(self, key: str) -> None:
        self.pop(key)

    def __ior__(self, other: Any) -> "_Dict":  # type: ignore[override,misc]
        self.update(other)
        return self

    def pop(self, key: str, *default: Any) -> Any:
        if key in self:
            self._note(key)
        return dict.pop(self, key, *default)

    def popitem(self) -> tuple[str, Any]:
        if self:
            self._note(next(reversed(self)))
        return dict.popitem(self)

    def setdefault(self, key: str, default: Any = None) -> Any:
        if key not in self:
            self[key] = default
        return self[key]

    def update(self, *others: Any, **named: Any) -> None:
        for key, value in dict(*others, **named).items():
            self[key] = value

    def clear(self) -> None:
        for key in list(self):
            del self[key]


def _noting(method: Callable[..., Any]) -> Any:
    def noted(self: "_List", /, *arguments: Any, **options: Any) -> Any:
        self._note(0)
        return method(self, *arguments, **options)

    return noted


class _List(list[Any]):
    """Its journal entry is the index from which it changed, and the items that were there."""

    __slots__ = ("_journal", "_top")
    _journal: Journal
    _top: str

    def _note(self, start: int) -> None:
        entries = self._journal.entries
        _, earlier, old = entries.get((id(self), None), (self, len(self), []))
        if start < earlier or (id(self), None) not in entries:
            entries[id(self), None] = self, start, self[start:earlier] + old

    def _settled(self, start: int, old: list[Any]) -> list[Any]:
        # An item that was here before needs no copy, unless it is now here twice.
        own = {id(item): item for item in old}
        return [own.pop(id(item)) if id(item) in own else self._journal.adopt(item, self._top) for item in self[start:]]

    def _put(self, start: int, items: list[Any]) -> None:
        list.__setitem__(self, slice(start, None), items)

    def append(self, item: Any) -> None:
        self._note(len(self))
        list.append(self, item)

    __setitem__ = _noting(list.__setitem__)
    __delitem__ = _noting(list.__delitem__)
    __iadd__ = _noting(list.__iadd__)
    __imul__ = _noting(list.__imul__)
    clear = _noting(list.clear)
    extend = _noting(list.extend)
    insert = _noting(list.insert)
    pop = _noting(list.pop)
    remove = _noting(list.remove)
    reverse = _noting(list.reverse)
    sort = _noting(list.sort)

"""What objects, arrays and properties share. Every change to one goes through its `_splice`."""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any, Literal

from pointsmith.scripting.tokens.base import JToken, JTokenType, token_for
from pointsmith.scripting.tokens.conversion import convert, same
from pointsmith.scripting.values import to_data, unwrap

ArrayHandling = Literal["concat", "union", "replace", "merge"]


class JContainer(JToken):
    """A token that holds others."""

    __slots__ = ("_cursor",)
    __match_args__ = ("Value",)  # So that `case JObject(found)` binds the whole, as `case dict(found)` does.
    _cursor: int

    @property
    def Count(self) -> int:
        """How many children it has."""
        return len(self._data)

    @property
    def HasValues(self) -> bool:
        """Whether it has children."""
        return self.Count > 0

    @property
    def First(self) -> Any:
        """Its first child token, or None."""
        return self._children()[0] if self.Count else None

    @property
    def Last(self) -> Any:
        """Its last child token, or None."""
        return self._children()[-1] if self.Count else None

    @property
    def Value(self) -> Any:
        """The container itself. Calling it, `Value(key, kind)`, converts a child, as Newtonsoft's `Value<T>(key)`."""
        return self

    def __call__(self, key: str | int, kind: Callable[..., Any] | None = None) -> Any:
        child = self._step(str(unwrap(key)))
        if child is None:
            return kind() if kind in (int, float, bool) else None
        return child._plain() if kind is None else child.ToObject(kind)

    def Values(self, kind: Callable[..., Any] | None = None) -> list[Any]:
        """Its children's values, each converted to `kind` if that is given."""
        contents = [child._content() for child in self._children()]
        return [token._plain() if kind is None else convert(to_data(token), kind) for token in contents]

    def Descendants(self) -> list[Any]:
        """Every token inside it, properties included, each before its own children."""
        return self.DescendantsAndSelf()[1:]

    def DescendantsAndSelf(self) -> list[Any]:
        """Itself, then its descendants."""
        found, waiting = [], [self]
        while waiting:
            found.append(waiting.pop())
            waiting += reversed(found[-1]._children())
        return found

    def Add(self, value: Any, /) -> None:
        """Adds a child at the end. A token that has a parent is copied."""
        self._splice(self.Count, self.Count, (value,))

    def AddFirst(self, value: Any) -> None:
        """Adds a child at the start."""
        self._splice(0, 0, (value,))

    def RemoveAll(self) -> None:
        """Removes its children."""
        self._splice(0, self.Count, ())

    def ReplaceAll(self, content: Any) -> None:
        """Replaces its children: with a list's items, a dict's fields, or one value."""
        self._splice(0, self.Count, content if isinstance(content, list | tuple) else (content,))

    def Merge(self, content: Any, arrays: ArrayHandling = "concat", nulls: bool = False) -> None:
        """Merges in an object or array. By default arrays are appended, and a null replaces nothing."""
        if arrays not in ("concat", "union", "replace", "merge"):
            raise ValueError(f"arrays must be 'concat', 'union', 'replace' or 'merge', not {arrays!r}")
        data, target = to_data(content), self._content()
        if data is not None and type(data) is not type(target._data):
            raise TypeError(f"a {type(data).__name__} cannot be merged into a {type(target._data).__name__}")
        _merge(target, data, arrays, nulls)

    def _splice(self, start: int, stop: int, values: Sequence[Any]) -> None:
        """Replaces the children from `start` up to `stop`, in the tokens and in the data."""
        raise NotImplementedError

    def _index(self, child: JToken) -> int:
        """Searches on from the last child that it found, so that a loop over the children stays linear."""
        children = self._children()
        if type(child._key) is int and child._key < len(children) and children[child._key] is child:
            return child._key
        cursor = min(getattr(self, "_cursor", 0), len(children))
        near = range(max(cursor - 1, 0), len(children))
        self._cursor = next(index for index in chain(near, reversed(range(cursor))) if children[index] is child)
        return self._cursor

    def _adopt(self, value: Any) -> Any:
        """The token that `value` becomes as a child: itself if it is free, or else a copy."""
        if not isinstance(value, JToken):
            return token_for(to_data(value), self)
        token = value if value._parent is None and value is not self.Root else value.DeepClone()
        token._parent = self
        return token

    def _adopt_value(self, value: Any) -> Any:
        if isinstance(value, JToken) and value.Type is JTokenType.Property:
            raise TypeError("only an object can hold a JProperty. Pass its Value.")
        return self._adopt(value)


def _merge(target: Any, data: Any, arrays: ArrayHandling, nulls: bool) -> None:
    if isinstance(data, dict) and isinstance(target._data, dict):
        for key, item in data.items():
            if key in target._data:
                _merge(target._step(key), item, arrays, nulls)
            else:
                target[key] = item
    elif isinstance(data, list) and isinstance(target._data, list):
        if arrays == "replace":
            target.RemoveAll()
        for index, item in enumerate(data):
            if arrays == "merge" and index < len(target):
                _merge(target._children()[index], item, arrays, nulls)
            elif arrays != "union" or not any(same(item, held) for held in target._data):
                target.Add(item)
    elif data is not None or (nulls and target._parent is not None):
        target.Replace(data)

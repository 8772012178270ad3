"""JSON arrays."""

from collections.abc import Iterator, Sequence
from typing import Any

from pointsmith.scripting.tokens.base import CLASSES, JToken, JTokenType, token_for
from pointsmith.scripting.tokens.containers import JContainer
from pointsmith.scripting.values import unwrap

_WHOLE_ARRAY: Any = object()


class JArray(JContainer):
    """A JSON array. It works like a list, whose items are plain scalars and tokens for containers."""

    __slots__ = ()

    def __init__(self, *content: Any) -> None:
        """From items, or from one list of them."""
        self._data, self._parent, self._key, self._kids = [], None, 0, None
        is_list = len(content) == 1 and isinstance(content[0], list | tuple | JArray)
        self._splice(0, 0, list(content[0]) if is_list else content)

    @property
    def Type(self) -> JTokenType:
        """`JTokenType.Array`."""
        return JTokenType.Array

    @property
    def IsReadOnly(self) -> bool:
        """False."""
        return False

    def Insert(self, index: int, value: Any) -> None:
        """Adds an element before `index`, which may be the array's length."""
        position = len(self) if index == len(self) else self._position(index)
        self._splice(position, position, (value,))

    def RemoveAt(self, index: int) -> None:
        """Removes the element at `index`."""
        position = self._position(index)
        self._splice(position, position + 1, ())

    def Remove(self, item: Any = _WHOLE_ARRAY) -> bool:
        """Removes what `IndexOf` finds, and says whether it did. With no argument, removes the array itself."""
        if item is _WHOLE_ARRAY:
            super().Remove()
        elif (index := self.IndexOf(item)) < 0:
            return False
        else:
            self.RemoveAt(index)
        return True

    def Clear(self) -> None:
        """Removes its elements."""
        self.RemoveAll()

    def IndexOf(self, item: Any) -> int:
        """Where that very token is, or the first element equal to a plain value; else -1."""
        if isinstance(item, JToken):
            return self._index(item) if item._parent is self else -1
        return self._data.index(item) if item in self._data else -1

    def Contains(self, item: Any) -> bool:
        """Whether `IndexOf` finds it."""
        return self.IndexOf(item) >= 0

    def CopyTo(self, target: list[Any], index: int = 0) -> None:
        """Writes its element tokens over those of the list `target`, from `index` on."""
        if not 0 <= index <= len(target) - len(self):
            raise IndexError(f"{len(self)} elements do not fit into a list of {len(target)} from index {index}")
        target[index : index + len(self)] = self._children()

    def get(self, index: int, default: Any = None) -> Any:
        """The element at `index`, or `default` if the array is too short."""
        return self[index] if -len(self) <= index < len(self) else default

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return [self._item(position) for position in range(len(self._data))[index]]
        return self._item(self._position(index))

    def __setitem__(self, index: int, value: Any) -> None:
        position = self._position(index)
        self._splice(position, position + 1, (value,))

    def __delitem__(self, index: int) -> None:
        self.RemoveAt(index)

    def __iter__(self) -> Iterator[Any]:
        yield from self[:]

    def __len__(self) -> int:
        return len(self._data)

    def __contains__(self, item: object) -> bool:
        return unwrap(item) in self._data

    def __eq__(self, other: object) -> bool:
        return bool(self._data == unwrap(other))

    def __add__(self, other: Any) -> list[Any]:
        return [*self, *other]

    def __radd__(self, other: Any) -> list[Any]:
        return [*other, *self]

    def _item(self, position: int) -> Any:
        value = self._data[position]
        return self._children()[position] if type(value) is dict or type(value) is list else value

    def _position(self, index: Any) -> int:
        index, length = unwrap(index), len(self._data)
        if not isinstance(index, int):
            raise TypeError(f"{self.Pointer or 'the top level'} is an array, so it takes an index and not {index!r}")
        if not -length <= index < length:
            raise IndexError(f"there is no index {index} in {self.Pointer or 'the top level'}, of length {length}")
        return index % length

    def _children(self) -> list[Any]:
        if self._kids is None:
            self._kids = [token_for(item, self, index) for index, item in enumerate(self._data)]
        return self._kids  # type: ignore[no-any-return]

    def _step(self, segment: str) -> Any:
        is_index = segment.isascii() and segment.isdigit() and (segment == "0" or segment[0] != "0")
        return self._children()[int(segment)] if is_index and int(segment) < len(self._data) else None

    def _splice(self, start: int, stop: int, values: Sequence[Any]) -> None:
        children, tokens = self._children(), [self._adopt_value(value) for value in values]
        for removed in children[start:stop]:
            removed._parent = None
        for index, token in enumerate(tokens, start):
            token._key = index
        children[start:stop] = tokens
        self._data[start:stop] = [token._data for token in tokens]


CLASSES[list] = JArray
Sequence.register(JArray)  # For `match`.

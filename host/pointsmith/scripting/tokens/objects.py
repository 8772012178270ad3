"""JSON objects and their properties."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

from pointsmith.base.errors import shorten
from pointsmith.base.exact_json import as_text, to_json
from pointsmith.scripting import dates
from pointsmith.scripting.tokens import paths
from pointsmith.scripting.tokens.base import CLASSES, JToken, JTokenType, MissingKey, token_for
from pointsmith.scripting.tokens.containers import JContainer
from pointsmith.scripting.values import to_data, unwrap

_NOTHING: Any = object()


class JProperty(JContainer):
    """A field of an object: a name, and one child."""

    __slots__ = ()

    def __init__(self, name: str, value: Any = None) -> None:
        self._data, self._parent, self._key, self._kids = None, None, as_text(unwrap(name), "a name"), None
        self.Value = value

    @property
    def Type(self) -> JTokenType:
        """`JTokenType.Property`."""
        return JTokenType.Property

    @property
    def Count(self) -> int:
        """1."""
        return 1

    @property
    def Name(self) -> str:
        """The field's key."""
        return self._key  # type: ignore[no-any-return]

    @property
    def Value(self) -> Any:
        """A plain scalar, or the token of a container. It can be set."""
        return self._content()._plain()

    @Value.setter
    def Value(self, value: Any) -> None:
        self._splice(0, 1, (value,))

    def FullName(self, parentName: Any = "", *more: str) -> str:
        """`parentName`, a slash and its name, escaped as in a JSON Pointer."""
        if more:  # As the DataHub manual writes it: prop.FullName(prop, parentName).
            return JProperty.FullName(parentName, *more)
        return f"{parentName}{paths.pointer([self._key])}"

    def DeepClone(self) -> "JProperty":
        """A copy with no parent."""
        return JProperty(self._key, self._data)

    def ToString(self, formatting: Any = "Indented") -> str:
        """`"name": value`."""
        colon = ":" if formatting in (None, "None", 0) else ": "
        return to_json(self._key) + colon + super().ToString(formatting)

    def __json_value__(self) -> Any:
        return {self._key: to_data(self._data)}

    def _content(self) -> Any:
        if self._kids is None:
            self._kids = token_for(self._data, self)
        return self._kids

    def _children(self) -> list[Any]:
        return [self._content()]

    def _own_step(self) -> Iterator[str]:
        yield self._key

    def _splice(self, start: int, stop: int, values: Sequence[Any]) -> None:
        if (start, stop, len(values)) != (0, 1, 1):
            raise ValueError("a property holds exactly one value. To remove a field, remove its JProperty.")
        token = self._adopt_value(values[0])
        if self._kids is not None:
            self._kids._parent = None
        self._kids = token
        self._hold(token._data)

    def _hold(self, data: Any) -> None:
        self._data = data
        if self._parent is not None:
            self._parent._data[self._key] = data


class JObject(JContainer):
    """A JSON object. It works like a dict, whose values are plain scalars and tokens for containers."""

    # `_kids` has the properties made so far, by name. `_order` has them all, once something needs their order.
    __slots__ = ("_order",)
    _order: list[Any]

    def __init__(self, *content: Any) -> None:
        """From properties, dicts or objects."""
        self._data, self._parent, self._key, self._kids = {}, None, 0, None
        self._splice(0, 0, content)

    @property
    def Type(self) -> JTokenType:
        """`JTokenType.Object`."""
        return JTokenType.Object

    def GetDate(self, name: str | int | None = None) -> datetime:
        """The field `name`, read as the function `GetDate` does."""
        try:
            value = self._data[name]
        except KeyError:
            raise MissingKey(name, self) from None
        return dates.GetDate(value)

    def ContainsKey(self, name: str) -> bool:
        """Whether it has that field."""
        return name in self._data

    def Property(self, name: str, ignoreCase: bool = False) -> Any:
        """The JProperty of that name, or None. An exact match comes first."""
        if name in self._data:
            return self._property(unwrap(name))
        matches = (key for key in self._data if ignoreCase and str(key).casefold() == str(name).casefold())
        return next(map(self._property, matches), None)

    def GetValue(self, name: str, ignoreCase: bool = False) -> Any:
        """The field's token, or None if there is none. A null is a token too."""
        found = self.Property(name, ignoreCase)
        return None if found is None else found._content()

    def TryGetValue(self, name: str, ignoreCase: bool = False) -> tuple[bool, Any]:
        """Whether it has the field, and the field's token."""
        token = self.GetValue(name, ignoreCase)
        return token is not None, token

    def Properties(self) -> list[JProperty]:
        """Its properties, in document order."""
        return self.Children()

    AllProperties = Properties

    def PropertyValues(self) -> list[Any]:
        """Its fields' tokens."""
        return [prop._content() for prop in self._children()]

    def ObjectProperties(self) -> list[JProperty]:
        """The properties that hold objects."""
        return list(map(self._property, self.ObjectNames()))

    def ArrayProperties(self) -> list[JProperty]:
        """The properties that hold arrays."""
        return list(map(self._property, self.ArrayNames()))

    def ObjectNames(self) -> list[str]:
        """The names of the fields that hold objects."""
        return [name for name, value in self._data.items() if type(value) is dict]

    def ArrayNames(self) -> list[str]:
        """The names of the fields that hold arrays."""
        return [name for name, value in self._data.items() if type(value) is list]

    def ScalarNames(self) -> list[str]:
        """The names of the fields that hold scalars, nulls included."""
        return [name for name, value in self._data.items() if type(value) not in (dict, list)]

    def Add(self, name: Any, /, value: Any = _NOTHING) -> None:
        """Adds a field, by name and value or as a JProperty. A name that it has already is an error."""
        super().Add(name if value is _NOTHING else JProperty(name, value))

    def Remove(self, name: str = _NOTHING) -> bool:
        """Removes a field, and says whether there was one. With no argument, removes the object itself."""
        if name is _NOTHING:
            super().Remove()
        elif name not in self._data:
            return False
        else:
            self._property(unwrap(name)).Remove()
        return True

    def get(self, name: str, default: Any = None) -> Any:
        """The field's value, or `default` if there is no such field."""
        return self[name] if name in self._data else default

    def keys(self) -> list[str]:
        """Its fields' names."""
        return list(self._data)

    def values(self) -> list[Any]:
        """Its fields' values."""
        return [self[name] for name in self._data]

    def items(self) -> list[tuple[str, Any]]:
        """Its fields' names and values."""
        return [(name, self[name]) for name in self._data]

    def __getitem__(self, name: str) -> Any:
        try:
            value = self._data[name]
        except KeyError:
            raise MissingKey(name, self) from None
        if type(value) is dict or type(value) is list:
            return self._property(unwrap(name))._content()
        return value

    def __setitem__(self, name: str, value: Any) -> None:
        if (key := as_text(unwrap(name), "a name")) in self._data:
            self._property(key).Value = value
        else:
            self.Add(key, value)

    def __delitem__(self, name: str) -> None:
        if not self.Remove(name):
            raise MissingKey(name, self)

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def __len__(self) -> int:
        return len(self._data)

    def __contains__(self, name: object) -> bool:
        return name in self._data

    def __eq__(self, other: object) -> bool:
        return bool(self._data == unwrap(other))

    def _property(self, name: str) -> JProperty:
        if self._kids is None:
            self._kids = {}
        prop: JProperty | None = self._kids.get(name)
        if prop is None:
            prop = self._kids[name] = object.__new__(JProperty)
            prop._data, prop._parent, prop._key, prop._kids = self._data[name], self, name, None
        return prop

    def _children(self) -> list[Any]:
        if not hasattr(self, "_order"):
            self._order = list(map(self._property, self._data))
        return self._order

    def _step(self, segment: str) -> JToken | None:
        return self._property(segment)._content() if segment in self._data else None

    def _splice(self, start: int, stop: int, values: Sequence[Any]) -> None:
        children, offered = self._children(), [prop for value in values for prop in _properties(value)]
        leaving, names = {prop._key for prop in children[start:stop]}, set()
        for prop in offered:
            if prop._key in names or (prop._key in self._data and prop._key not in leaving):
                raise ValueError(f"the object already has a field {prop._key!r}. Assign to it to replace it.")
            names.add(prop._key)
        added, self._kids = list(map(self._adopt, offered)), self._kids or {}
        for name in leaving:
            self._kids.pop(name)._parent = None
            del self._data[name]
        children[start:stop] = added
        # A dict can only grow at its end, so what follows the new fields is put in again.
        for prop in children[start:] if added else ():
            self._data.pop(prop._key, None)
            self._data[prop._key], self._kids[prop._key] = prop._data, prop


def _properties(value: Any) -> list[JProperty]:
    if isinstance(value, JProperty):
        return [value]
    if isinstance(value, Mapping):
        return [JProperty(name, item) for name, item in value.items()]
    raise TypeError(f"an object holds properties, so it takes a JProperty or a dict, not {shorten(repr(value))}")


CLASSES[dict] = JObject
Mapping.register(JObject)  # For `match`.

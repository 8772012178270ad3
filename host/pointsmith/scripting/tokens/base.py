"""What every token can do. A token is made when it is first asked for, and its parent then keeps it."""

import json
from collections.abc import Callable, Iterator
from datetime import datetime
from enum import IntEnum
from itertools import islice
from typing import Any

from pointsmith.base.errors import did_you_mean, shorten
from pointsmith.base.exact_json import to_json
from pointsmith.scripting import dates
from pointsmith.scripting.tokens import paths
from pointsmith.scripting.tokens.conversion import convert, same
from pointsmith.scripting.values import View, to_data

_REQUIRED: Any = object()
_new = object.__new__


class JTokenType(IntEnum):
    """What `token.Type` gives. Newtonsoft's `None` is `None_`."""

    None_ = 0
    Object = 1
    Array = 2
    Constructor = 3
    Property = 4
    Comment = 5
    Integer = 6
    Float = 7
    String = 8
    Boolean = 9
    Null = 10
    Undefined = 11
    Date = 12
    Raw = 13
    Bytes = 14
    Guid = 15
    Uri = 16
    TimeSpan = 17


class MissingKey(KeyError):
    """Its text is worked out only if it is shown, since scripts often catch it."""

    def __init__(self, key: object, token: "JToken") -> None:
        super().__init__(key)
        self._token = token

    def __str__(self) -> str:
        key, data = self.args[0], self._token._data
        keys = [str(name) for name in islice(data, 1000)] if isinstance(data, dict) else []
        hint = did_you_mean(str(key), keys) or (f" It has {shorten(', '.join(keys), 120)}." if keys else "")
        return f"there is no {shorten(repr(key))} in {self._token.Pointer or 'the top level'}.{hint}"


CLASSES: dict[type, type["JToken"]] = {}
"""The token class for `dict`, for `list`, and for any other `object`. Each adds itself."""


def token_for(data: Any, parent: Any = None, key: Any = 0) -> Any:
    """A view of the data itself, where the classes' constructors copy."""
    token: Any = _new(CLASSES.get(type(data)) or CLASSES[object])
    token._data, token._parent, token._key, token._kids = data, parent, key, None
    return token


class JToken(View):
    """A part of a JSON document."""

    __slots__ = ("_key", "_kids", "_parent")
    _parent: Any
    """A `JContainer`, or None."""
    _key: Any
    """A property's name, or where an array's element was last seen."""
    _kids: Any

    def __init__(self) -> None:
        raise TypeError("make a token with JToken.Parse, JToken.FromObject, JObject, JArray, JProperty or JValue")

    @staticmethod
    def Parse(text: Any) -> Any:
        """The token for JSON text. Of two equal keys, the last wins."""
        return token_for(json.loads(to_data(text)))

    @staticmethod
    def FromObject(value: Any) -> Any:
        """A token for a copy of dicts, lists, scalars and tokens."""
        return token_for(to_data(value))

    @property
    def Type(self) -> JTokenType:
        """Which kind of token it is."""
        raise NotImplementedError

    # Where it is

    @property
    def Parent(self) -> Any:
        """The container that holds it, or None. A field's value is held by its JProperty."""
        return self._parent

    @property
    def Root(self) -> Any:
        """The outermost token."""
        return self.AncestorsAndSelf()[-1]

    @property
    def Next(self) -> Any:
        """The sibling after it, or None."""
        return self._sibling(1)

    @property
    def Previous(self) -> Any:
        """The sibling before it, or None."""
        return self._sibling(-1)

    @property
    def Path(self) -> str:
        """Its place as `a.b[0]`, which `SelectToken` reads. The root's is empty."""
        return paths.dotted(self._steps())

    @property
    def Pointer(self) -> str:
        """Its place as a JSON Pointer, `/a/b/0`, which `At` and `app.ExcludePaths` read."""
        return paths.pointer(self._steps())

    def Ancestors(self) -> list[Any]:
        """The containers around it, nearest first."""
        return self.AncestorsAndSelf()[1:]

    def AncestorsAndSelf(self) -> list[Any]:
        """Itself, then its ancestors."""
        chain: list[JToken] = [self]
        while (parent := chain[-1]._parent) is not None:
            chain.append(parent)
        return chain

    def BeforeSelf(self) -> list[Any]:
        """The siblings before it, in document order."""
        return [] if self._parent is None else self._parent._children()[: self._parent._index(self)]

    def AfterSelf(self) -> list[Any]:
        """The siblings after it."""
        return [] if self._parent is None else self._parent._children()[self._parent._index(self) + 1 :]

    # What it holds

    @property
    def HasValues(self) -> bool:
        """Whether it has children."""
        return False

    def Children(self) -> list[Any]:
        """An object's properties, an array's elements or a property's value, as tokens."""
        return list(self._children())

    def At(self, pointer: str, default: Any = _REQUIRED) -> Any:
        """The value at a JSON Pointer from this token. If there is none: `default`, or else KeyError."""
        token = self._content()
        for segment in paths.segments(pointer):
            if (child := token._step(segment)) is None:
                if default is _REQUIRED:
                    raise MissingKey(segment, token)
                return default
            token = child
        return token._plain()

    def SelectTokens(self, path: str, errorWhenNoMatch: bool = False) -> list[Any]:
        """The tokens that a JSONPath matches. The leading `$` may be left out."""
        found = []
        for steps, _ in paths.compiled(path).find(self._data).matches:
            token: Any = self._content()
            for step in steps:
                token = token._step(str(step))
            found.append(token)
        if errorWhenNoMatch and not found:
            raise KeyError(f"nothing matches the path {path}")
        return found

    def SelectToken(self, path: str, errorWhenNoMatch: bool = False) -> Any:
        """The one token that a JSONPath matches, or None. Several matches are an error."""
        found = self.SelectTokens(path, errorWhenNoMatch)
        if len(found) > 1:
            raise ValueError(f"the path {path!r} matches {len(found)} tokens. SelectTokens gives them all.")
        return found[0] if found else None

    def GetDate(self, name: str | int | None = None) -> datetime:
        """The child `name`, or else the token itself, read as the function `GetDate` does."""
        token: Any = self._content()
        return dates.GetDate(token if name is None else token[name])

    # Copies and conversions

    def ToObject(self, kind: Callable[..., Any] | None = None) -> Any:
        """A copy as dicts, lists and scalars, or as `kind`: int, float, Decimal, str, bool, datetime, list or dict."""
        return convert(self.__json_value__(), kind)

    def ToString(self, formatting: Any = "Indented") -> str:
        """Indented JSON, or one line if `formatting` is None, "None" or 0."""
        text = to_json(self._data)
        return text if formatting in (None, "None", 0) else json.dumps(json.loads(text), indent=2, ensure_ascii=False)

    def DeepClone(self) -> Any:
        """A copy with no parent."""
        return token_for(to_data(self._data))

    def DeepEquals(self: Any, other: Any) -> bool:
        """Whether the contents are the same, in any order of keys. 1 differs from 1.0 and from true."""
        return same(to_data(self), to_data(other))

    # Changes

    def Remove(self) -> Any:
        """Takes it out of its parent. A field is removed through its JProperty."""
        self._splice_self(0, 1, ())

    def Replace(self, value: Any) -> None:
        """Puts `value` in its place."""
        self._splice_self(0, 1, (value,))

    def AddAfterSelf(self, value: Any) -> None:
        """Adds a sibling after it."""
        self._splice_self(1, 1, (value,))

    def AddBeforeSelf(self, value: Any) -> None:
        """Adds a sibling before it."""
        self._splice_self(0, 0, (value,))

    def __str__(self) -> str:
        return self.ToString()

    def __repr__(self) -> str:
        return repr(self.__json_value__())

    def _children(self) -> list[Any]:
        """The list that it keeps, not a copy."""
        return []

    def _step(self, segment: str) -> "JToken | None":
        """The value that one segment of a pointer leads to."""
        return None

    def _content(self) -> "JToken":
        """Itself, unless it is a property."""
        return self

    def _plain(self) -> Any:
        """What indexing gives for it."""
        return self

    def _steps(self) -> list[str | int]:
        return [step for token in reversed(self.AncestorsAndSelf()) for step in token._own_step()]

    def _own_step(self) -> Iterator[str | int]:
        if self._parent is not None and self._parent.Type is JTokenType.Array:
            yield self._parent._index(self)

    def _sibling(self, offset: int) -> Any:
        if self._parent is None:
            return None
        siblings, index = self._parent._children(), self._parent._index(self) + offset
        return siblings[index] if 0 <= index < len(siblings) else None

    def _splice_self(self, start: int, stop: int, values: tuple[Any, ...]) -> None:
        if self._parent is None:
            raise ValueError("this token has no parent")
        index = self._parent._index(self)
        self._parent._splice(index + start, index + stop, values)

"""JSON scalars, as navigation gives them."""

import operator
from collections.abc import Callable
from datetime import date
from decimal import Decimal
from typing import Any

from pointsmith.base.errors import shorten
from pointsmith.base.exact_json import to_json
from pointsmith.scripting.tokens.base import CLASSES, JToken, JTokenType
from pointsmith.scripting.tokens.conversion import bare_text, same
from pointsmith.scripting.tokens.objects import JProperty
from pointsmith.scripting.values import to_data, unwrap

_TYPES = {
    bool: JTokenType.Boolean,
    int: JTokenType.Integer,
    float: JTokenType.Float,
    Decimal: JTokenType.Float,
    str: JTokenType.String,
    type(None): JTokenType.Null,
    date: JTokenType.Date,
    bytes: JTokenType.Bytes,
}


def _forward(operation: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *others: operation(self._data, *map(unwrap, others))


def _both_ways(operation: Callable[[Any, Any], Any]) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return _forward(operation), lambda self, other: operation(other, self._data)


class JValue(JToken):
    """A scalar that knows where it is. It compares, converts and calculates as its `Value` does."""

    # With no children, `_kids` is free to hold the two types that the data does not show.
    __slots__ = ()

    def __init__(self, value: Any = None) -> None:
        self._parent, self._key = None, 0
        self.Value = value

    @staticmethod
    def CreateNull() -> "JValue":
        """A null."""
        return JValue()

    @staticmethod
    def CreateString(text: str) -> "JValue":
        """A string."""
        return JValue(str(text))

    @staticmethod
    def CreateUndefined() -> "JValue":
        """A null whose type is Undefined."""
        token = JValue()
        token._kids = JTokenType.Undefined
        return token

    @staticmethod
    def CreateComment(text: str) -> "JValue":
        """A string whose type is Comment."""
        token = JValue(str(text))
        token._kids = JTokenType.Comment
        return token

    @property
    def Type(self) -> JTokenType:
        """Which kind of scalar it is."""
        kinds = (kind for python_type, kind in _TYPES.items() if isinstance(self._data, python_type))
        return self._kids or next(kinds, JTokenType.Raw)

    @property
    def Value(self) -> Any:
        """The plain scalar; None for null. Setting it changes the document."""
        return self._data

    @Value.setter
    def Value(self, value: Any) -> None:
        data = to_data(value)
        if isinstance(data, dict | list):
            raise TypeError(f"a JValue holds a scalar, not {shorten(repr(data))}. Replace takes any value.")
        self._data, self._kids = data, None
        if isinstance(self._parent, JProperty):
            self._parent._hold(data)
        elif self._parent is not None:
            self._parent._data[self._parent._index(self)] = data

    def Equals(self, other: Any) -> bool:
        """Whether the type and the value are the same."""
        return same(self._data, unwrap(other))

    def CompareTo(self, other: Any) -> int:
        """-1, 0 or 1, as it sorts before, with or after `other`. Null sorts first."""
        left, right = self._data, unwrap(other)
        if left is None or right is None:
            left, right = left is not None, right is not None
        return int(left > right) - int(left < right)

    def ToString(self, formatting: Any = ...) -> str:
        """Bare text: no quotes, nothing for null, `True` for true. With a `formatting`, JSON."""
        return bare_text(self._data) if formatting is ... else to_json(self._data)

    def __format__(self, spec: str) -> str:
        return format(self._data, spec) if spec else str(self)

    def __eq__(self, other: object) -> bool:
        return bool(self._data == unwrap(other))

    def __hash__(self) -> int:
        return hash(self._data)

    __bool__, __int__, __float__, __index__ = map(_forward, (bool, int, float, operator.index))
    __abs__, __neg__, __round__ = _forward(abs), _forward(operator.neg), _forward(round)
    __contains__ = _forward(operator.contains)
    __lt__, __le__, __gt__, __ge__ = map(_forward, (operator.lt, operator.le, operator.gt, operator.ge))
    __add__, __radd__ = _both_ways(operator.add)
    __sub__, __rsub__ = _both_ways(operator.sub)
    __mul__, __rmul__ = _both_ways(operator.mul)
    __truediv__, __rtruediv__ = _both_ways(operator.truediv)
    __floordiv__, __rfloordiv__ = _both_ways(operator.floordiv)
    __mod__, __rmod__ = _both_ways(operator.mod)
    __pow__, __rpow__ = _both_ways(operator.pow)
    __and__, __rand__ = _both_ways(operator.and_)
    __or__, __ror__ = _both_ways(operator.or_)
    __xor__, __rxor__ = _both_ways(operator.xor)
    __lshift__, __rlshift__ = _both_ways(operator.lshift)
    __rshift__, __rrshift__ = _both_ways(operator.rshift)

    def _plain(self) -> Any:
        return self._data


CLASSES[object] = JValue

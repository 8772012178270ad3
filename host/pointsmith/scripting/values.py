"""Between what scripts hold and plain data."""

import math
import re
from collections.abc import Mapping
from datetime import date
from decimal import Decimal
from typing import Any

from pointsmith.base.errors import shorten
from pointsmith.base.exact_json import as_text
from pointsmith.records.output import SCALAR_TYPES

DECIMAL = re.compile(r"[+-]?(?:\d+(\.\d*)?|(\.\d+))([eE][+-]?\d+)?", re.ASCII)


class View:
    """What tokens are to the code that only needs their data."""

    __slots__ = ("_data",)
    _data: Any

    def __json_value__(self) -> Any:
        return to_data(self._data)


def unwrap(value: Any) -> Any:
    """A token's own data, not copied. Anything else is returned as it is."""
    return value._data if isinstance(value, View) else value


def to_data(value: Any) -> Any:
    """A deep copy made of dicts, lists and scalars, with no tokens."""
    if type(value) in SCALAR_TYPES:
        return value
    if isinstance(value, View):
        return value.__json_value__()
    if isinstance(value, dict | Mapping):
        return {
            key if type(key) is str else as_text(unwrap(key), "a key"): to_data(item) for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [to_data(item) for item in value]
    if isinstance(value, int):
        return int(value)
    if isinstance(value, str | float | Decimal | date | bytes):
        return value
    raise TypeError(f"{shorten(repr(value))} is not a JSON value")


def number_or_text(text: str) -> int | float | str:
    """The number that the text spells in decimal, if it does."""
    if not (parts := DECIMAL.fullmatch(text)):
        return text
    try:
        number = float(text) if parts.lastindex else int(text)
    except ValueError:  # Python refuses thousands of digits.
        return text
    return text if number in (math.inf, -math.inf) else number

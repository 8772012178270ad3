"""Reads and writes JSON with every digit."""

import json
import math
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

import ujson

from pointsmith.base.errors import shorten
from pointsmith.base.numerals import Numeral, plain
from pointsmith.base.times import iso

_MOST_ZEROS = 1000


def _exact_number(text: str) -> float | Decimal:
    number = float(text)
    return number if repr(number) == text else Decimal(text)


parse_values = json.JSONDecoder(parse_float=_exact_number).decode
"""Reads what `to_json` wrote. A number that a float would round or respell is a `Decimal`."""


def as_text(value: object, what: str) -> str:
    """A scalar as text, spelt as in JSON. `what` names it in the error."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, Decimal) and -_MOST_ZEROS < value.adjusted() < 0:
        return f"{value:f}"  # Not 1E-7 for 0.0000001.
    if isinstance(value, int | float | Decimal):
        return str(plain(value) if isinstance(value, Numeral) else value)
    if isinstance(value, date):
        return _date_text(value)
    raise TypeError(f"{what} must be text, a number or a boolean, not {shorten(repr(value))}")


def to_json(value: Any) -> str:
    """Compact, valid JSON: a `Decimal` keeps its digits, a datetime is ISO text, and NaN and infinity are null."""
    return flat_json(value) or ujson.dumps(_jsonable(value), ensure_ascii=False, escape_forward_slashes=False)


def flat_json(row: Any) -> str | None:
    """As `to_json`, for a dict of only JSON's own scalars and lists of them, which need no converting. Else None."""
    if type(row) is not dict:
        return None
    for item in row.values():
        if type(item) not in _PLAIN and not (type(item) is list and _PLAIN.issuperset(map(type, item))):
            return None
    try:
        "".join(row)  # The quickest check that the keys are all text.
        # Nothing escaped, sorted or indented, and no NaN. To name these would cost a quarter of the time.
        return ujson.dumps(row, False, False, False, False, 0, False)
    except (TypeError, OverflowError):
        return None


class _Digits:
    """ujson copies what `__json__` returns, where it would turn a Decimal into a float."""

    def __init__(self, number: Decimal) -> None:
        self._text = str(number) if number.is_finite() else "null"

    def __json__(self) -> str:
        return self._text


_EXACT = frozenset({str, int, bool, type(None)})
_PLAIN = _EXACT | {float}


def _jsonable(value: Any) -> Any:
    if isinstance(value, dict):
        return {
            key if type(key) is str else as_text(key, "a key"): item if type(item) in _EXACT else _jsonable(item)
            for key, item in value.items()
        }
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, list | tuple):
        return [_jsonable(item) for item in value]
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, Decimal):
        return _Digits(value)
    if isinstance(value, date):
        return _date_text(value)
    raise TypeError(f"{shorten(repr(value))} is not a JSON value")


def _date_text(value: date) -> str:
    return iso(value.astimezone(UTC)) if isinstance(value, datetime) and value.tzinfo else value.isoformat()

"""The conversion of a JSON value to a declared type. Nothing here rounds."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime, time, tzinfo
from decimal import Context, Decimal
from typing import Any

from pointsmith.base.errors import shorten
from pointsmith.base.exact_json import as_text, to_json
from pointsmith.base.times import NotIso, Pick, in_utc, parse_iso_date, read_text

NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,6})?", re.ASCII)
EXACT = Context(prec=10_000)
"""Python's own context rounds to 28 digits."""
_BOOLEANS = {"true": True, "false": False, "1": True, "0": False}
_MOST_DIGITS = 1000


def convert(value: Any, type: str, zone: tzinfo = UTC, pick: Pick | None = None) -> Any:
    """The value as `Column.type`, fit for `Output.row`. `zone` is for times with no offset. Raises ValueError."""
    if value is None or type == "json":
        return value
    if type.endswith("[]"):
        if not isinstance(value, list):
            raise _misfit(value, "a list")
        return [convert(item, type[:-2], zone, pick) for item in value]
    return _timestamp(value, zone, pick) if type == "timestamp" else _CONVERTERS[type](value)


def show(value: Any) -> str:
    """A value as short JSON text, for an error."""
    return shorten(repr(value) if isinstance(value, float) else to_json(value))


def _misfit(value: Any, wanted: str) -> ValueError:
    return ValueError(f"{show(value)} is not {wanted}")


def _text(value: Any) -> str:
    if isinstance(value, dict | list):
        raise _misfit(value, "text; the type json holds objects and lists")
    return as_text(value, "a value")


def _decimal(value: Any) -> Decimal:
    is_number = type(value) in (int, float, Decimal) or (isinstance(value, str) and NUMBER.fullmatch(value))
    if not is_number or not (number := Decimal(repr(value) if type(value) is float else value)).is_finite():
        raise _misfit(value, "a number")
    if abs(number.adjusted()) > _MOST_DIGITS:
        raise _misfit(value, f"a number within {_MOST_DIGITS} digits of the decimal point")
    return number


def _integer(value: Any) -> int:
    number = value if type(value) is int else _decimal(value)
    if number != int(number):
        raise _misfit(value, "a whole number")
    if not -(2**63) <= number < 2**63:
        raise _misfit(value, "a 64-bit integer; the type decimal holds more digits")
    return int(number)


def _double(value: Any) -> float:
    if type(value) is float and math.isfinite(value):
        return value
    number = _decimal(value)
    if Decimal(repr(float(number))) != number:
        raise _misfit(value, "a number that a double holds exactly; the type decimal holds more digits")
    return float(number)


def _boolean(value: Any) -> bool:
    if isinstance(value, int | str) and (spelt := str(value).lower()) in _BOOLEANS:
        return _BOOLEANS[spelt]
    raise _misfit(value, "true or false")


def _timestamp(value: Any, zone: tzinfo, pick: Pick | None) -> datetime:
    if isinstance(value, date):
        return in_utc(value if isinstance(value, datetime) else datetime.combine(value, time()), zone, pick)
    if isinstance(value, str):
        try:
            return read_text(value, zone, pick)
        except NotIso:
            pass
    raise _misfit(value, "an ISO 8601 time")


def _date(value: Any) -> date:
    if type(value) is date:
        return value
    if isinstance(value, str):
        with suppress(NotIso):
            return parse_iso_date(value)
    raise _misfit(value, "an ISO 8601 date")


_CONVERTERS: dict[str, Callable[[Any], Any]] = {
    "text": _text,
    "integer": _integer,
    "decimal": _decimal,
    "double": _double,
    "boolean": _boolean,
    "date": _date,
}

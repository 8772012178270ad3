"""Declared columns, and the conversion of a JSON value to a declared type. Nothing here rounds."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, tzinfo
from decimal import Context, Decimal
from typing import Any

from pointsmith.base.errors import did_you_mean, shorten
from pointsmith.base.exact_json import as_text, to_json
from pointsmith.base.times import NotIso, Pick, in_utc, parse_iso_date, read_text

_ALIASES = {
    "text": ("varchar",),
    "integer": ("int",),
    "decimal": ("dec", "numeric", "float"),
    "double": (),
    "boolean": ("bool",),
    "timestamp": (),
    "date": (),
}
TYPES = {
    **{alias + of: name + of for name, aliases in _ALIASES.items() for alias in (name, *aliases) for of in ("", "[]")},
    **{"json": "json", "jsonb": "json", "sql": "sql", "raw": "sql"},
}
"""Every spelling of a type, and the name that the code knows it by."""

NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,6})?", re.ASCII)
EXACT = Context(prec=10_000)
"""Python's own context rounds to 28 digits."""
_BOOLEANS = {"true": True, "false": False, "1": True, "0": False}
_MOST_DIGITS = 1000


def type_name(spelling: str) -> str:
    """A column type's own name, such as integer for int. Raises ValueError for an unknown type."""
    if name := TYPES.get(spelling.lower()):
        return name
    hint = did_you_mean(spelling, TYPES) or f" The types are {', '.join(_ALIASES)}, arrays of those, json and sql."
    raise ValueError(f"there is no type {spelling!r}.{hint}")


@dataclass(frozen=True, slots=True)
class Column:
    """A declared column, which a processor puts in `job.columns[table]`. `type` is spelt as in a job file."""

    name: str
    type: str = "text"
    expression: str | None = None
    """For the type `sql`: what the target evaluates. Rows carry no value for such a column."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "type", type_name(self.type))
        if (self.type == "sql") != bool(self.expression):
            raise ValueError(f"the column {self.name!r} needs the type sql and an expression together")


class Columns(list[Column]):
    """A table's declared columns, from a processor that may also know that its rows have no other keys than these."""

    row_keys: frozenset[str] | None = None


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

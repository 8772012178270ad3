"""A column as it stands in a target: which values it holds, and how it widens to hold more."""

import json
import math
import struct
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import UTC, date, time, tzinfo
from decimal import Decimal
from types import NoneType
from typing import Any, Literal

import ujson

from pointsmith.base.times import parse_iso_time
from pointsmith.records.values import to_json
from pointsmith.tables.columns import EXACT, convert, show

DECIMAL_DIGITS = 38
"""The most that a decimal column holds in DuckDB and in Delta Lake."""
EXACT_IN_DOUBLE = 2**53
"""A double holds every integer up to this one."""

_INTEGERS = ("int53", "integer", "decimal")
_TYPES_OF = {bool: "boolean", float: "double", str: "text", NoneType: "null"}
_GIVEN_TYPES = ("timestamp", "date", "decimal")
_NOTED = ("name", "key", "type", "origin", "whole", "scale")


@dataclass(frozen=True, slots=True, kw_only=True)
class StoredColumn:
    """A column as it stands in a target."""

    name: str
    type: str
    """A declared type, or one of these.

    Inferred columns: `null` (no value so far) and `int53` (integers that a double could take over).
    Foreign columns: `real`, `local timestamp`, `time`, `local time`, `other` (the target parses its text) and
    `unsupported`.
    """
    origin: Literal["inferred", "declared", "foreign"] = "foreign"
    """A foreign column is one that Pointsmith did not make. Its type never changes."""
    key: str | None = None
    """The rows' key that fills it. A foreign column is found by its name."""
    whole: int = 0
    scale: int | None = None
    """A decimal's digits before and after the point, or a time's after it. None is no limit."""
    bounds: tuple[int, int] | None = None
    longest: int | None = None
    """The most characters of a text."""
    required: bool = False
    has_default: bool = False
    native: str = ""
    """The type in the target's words, once the column exists."""

    @property
    def item_type(self) -> str:
        return self.type.removesuffix("[]")

    @property
    def stored_type(self) -> str:
        return {"null": "text", "int53": "integer"}.get(self.type, self.type)


def to_notes(fields: Iterable[StoredColumn]) -> str:
    """What a target's own catalog cannot tell of the columns, as JSON."""
    ours = [field for field in fields if field.origin != "foreign" and field.type != "sql"]
    return json.dumps([{name: getattr(field, name) for name in _NOTED} for field in ours])


def with_notes(
    fields: Iterable[StoredColumn], notes: str | None, native: Callable[[StoredColumn], str]
) -> list[StoredColumn]:
    """The catalog's columns, with their notes. One that its owner has since retyped or renamed stays foreign."""
    by_name = {note["name"]: {name: note[name] for name in _NOTED} for note in json.loads(notes or "[]")}
    pairs = ((field, replace(field, bounds=None, **by_name.get(field.name, {}))) for field in fields)
    return [noted if noted.origin != "foreign" and native(noted) == field.native else field for field, noted in pairs]


def widened(field: StoredColumn, value: Any) -> StoredColumn:
    """The column that holds this value too: `field` itself, if that does or cannot change. Raises ValueError."""
    if value is None or field.origin == "foreign":
        return field
    if field.origin == "declared":
        if field.item_type == "decimal" and field.scale is not None:
            numbers = convert(value, field.type)
            for number in numbers if isinstance(numbers, list) else [numbers]:
                field = field if number is None else _with_room(field, number)
        return field
    wider = _joined(field.type, type_of(value))
    if wider == field.type:
        return field
    whole, scale = (DECIMAL_DIGITS, 0) if wider == "decimal" else (0, None)
    return replace(field, type=wider, whole=whole, scale=scale)


def first_typed(field: StoredColumn, type: str | None, value: Any, *, unlimited_decimals: bool) -> StoredColumn:
    """A column with no value so far takes the type that a row gives its value, and is then as if declared."""
    if field.type != "null" or type not in _GIVEN_TYPES or value is None:
        return field
    limited = type == "decimal" and not unlimited_decimals
    if limited and sum(_digits(convert(value, "decimal"))) > DECIMAL_DIGITS:
        return field  # It becomes text, which keeps any number.
    return replace(field, type=type, origin="declared", scale=0 if limited else None)


def cells(field: StoredColumn, values: list[Any], zone: tzinfo, *, has_decimals: bool) -> list[Any]:
    """The values as the column stores them. Raises ValueError if it cannot, as it stands."""
    types = set(map(type, values)) - {NoneType}
    if _holds_unchanged(field, types, values):
        return values
    if field.type == "json" and (field.origin != "inferred" or types <= {dict, list}):
        if has_decimals:
            return [None if value is None else to_json(value) for value in values]
        dumps = ujson.dumps  # The same text, several times as fast.
        return [None if one is None else dumps(one, ensure_ascii=False, escape_forward_slashes=False) for one in values]
    if any(widened(field, value) is not field for value in values):
        raise ValueError("the column has to widen")
    return [cell(field, value, zone) for value in values]


def cell(field: StoredColumn, value: Any, zone: tzinfo) -> Any:
    if value is None or not field.type.endswith("[]"):
        return _item(field, field.stored_type, value, zone)
    if not isinstance(value, list):
        raise ValueError(f"{show(value)} is not a list")
    return [_item(field, field.item_type, item, zone) for item in value]


def text_of(value: Any) -> str:
    """A value in a text column. Equal numbers give equal text, so it is the same whenever the column widened."""
    if type(value) is str:
        return value
    if isinstance(value, Decimal):
        if type_of(value) != "double":
            return str(value)
        value = float(value)
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() and abs(value) <= EXACT_IN_DOUBLE else repr(value)
    return value.isoformat() if isinstance(value, date) else to_json(value)


def _holds_unchanged(field: StoredColumn, types: set[type], values: list[Any]) -> bool:
    if field.longest is not None:
        return (
            field.type == "text" and types <= {str} and max(map(len, filter(None, values)), default=0) <= field.longest
        )
    if not types or (field.type, *types) in (("text", str), ("boolean", bool), ("double", float)):
        return True
    if (field.type, *types) in (("int53", int), ("integer", int)) or (field.type == "double" and types <= {int, float}):
        limit = 2**63 - 1 if field.type == "integer" else EXACT_IN_DOUBLE
        low, high = field.bounds or (-limit, limit)
        numbers = list(filter(None, values)) or [0]
        return bool(low <= min(numbers) and max(numbers) <= high)
    return False


def type_of(value: Any) -> str:
    """All that an inferred column goes by."""
    if type(value) is int:
        if abs(value) <= EXACT_IN_DOUBLE:
            return "int53"
        return "integer" if -(2**63) <= value < 2**63 else "decimal" if abs(value) < 10**DECIMAL_DIGITS else "text"
    if type(value) is Decimal:
        return "double" if Decimal(repr(float(value))) == value else "text"
    return _TYPES_OF.get(type(value), "json")


def _joined(one: str, other: str) -> str:
    if one in ("null", other):
        return other
    if one in _INTEGERS and other in _INTEGERS:
        return max(one, other, key=_INTEGERS.index)
    return "double" if {one, other} == {"int53", "double"} else "text"


def _digits(number: Decimal) -> tuple[int, int]:
    """Before the point, and after it."""
    return max(number.adjusted() + 1, 0) if number else 0, max(-int(number.as_tuple().exponent), 0)


def _with_room(field: StoredColumn, number: Decimal) -> StoredColumn:
    for spelling in number, number.normalize(EXACT):
        whole, scale = map(max, _digits(spelling), (field.whole, field.scale or 0))
        if whole + scale <= DECIMAL_DIGITS:
            return field if (whole, scale) == (field.whole, field.scale) else replace(field, whole=whole, scale=scale)
    raise ValueError(
        f"with {show(number)} the column would need {whole} digits before the point and {scale} after it, "
        f"and this target holds {DECIMAL_DIGITS} in all. The type text keeps any number"
    )


def _item(field: StoredColumn, type: str, value: Any, zone: tzinfo) -> Any:
    if value is None:
        return None
    if type == "json":
        return to_json(value)
    if type == "unsupported":
        raise ValueError(f"Pointsmith cannot write the type {field.native}")
    item: Any
    if type in ("text", "other"):
        item = text_of(value)
    elif type == "local timestamp":
        item = convert(value, "timestamp", UTC).replace(tzinfo=None)
    elif type in ("time", "local time"):
        item = _time_of_day(value, zone if type == "time" else None)
    else:
        item = convert(value, "double" if type == "real" else type, zone)
    if not _fits(field, type, item):
        raise ValueError(f"{show(value)} does not fit the type {field.native}")
    if type == "decimal" and field.scale is not None:
        return item.quantize(Decimal(1).scaleb(-field.scale), context=EXACT)
    return item.isoformat() if isinstance(item, time) else item


def _time_of_day(value: Any, zone: tzinfo | None) -> time:
    """A database would drop a date or an offset that its column has no room for."""
    try:
        moment = parse_iso_time(value)
    except (TypeError, ValueError):
        raise ValueError(f"{show(value)} is not an ISO 8601 time of day, such as 09:30:00") from None
    if zone is None:
        if moment.tzinfo:
            raise ValueError(f"{show(value)} has an offset, which a time without a time zone would lose")
        return moment
    moment = moment.replace(tzinfo=moment.tzinfo or zone)
    if moment.utcoffset() is None:
        raise ValueError(f"{show(value)} needs an offset, since that of {zone} depends on the date")
    return moment


def _fits(field: StoredColumn, type: str, item: Any) -> bool:
    if field.bounds and not field.bounds[0] <= item <= field.bounds[1]:
        return False
    if field.longest is not None:
        return len(item) <= field.longest
    if type == "real":
        return _survives_single(item)
    if field.scale is None:
        return True
    if type == "decimal":
        # PostgreSQL's scale may be below zero, or above the precision.
        number = item.normalize(EXACT)
        return not number or (number.adjusted() < field.whole and -number.as_tuple().exponent <= field.scale)
    return bool(item.microsecond % 10 ** (6 - field.scale) == 0)


def _survives_single(number: float) -> bool:
    """Whether a 32-bit float holds it exactly, or prints as it."""
    single = struct.unpack("f", struct.pack("f", number))[0] if abs(number) < 3.4e38 else math.inf
    spellings = (float(f"{single:.{digits}g}") for digits in range(1, 10))
    return number in (single, next(near for near in spellings if struct.pack("f", near) == struct.pack("f", single)))

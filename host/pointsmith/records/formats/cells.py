"""Turns whatever a query gives into JSON values and text."""

import math
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

from pointsmith.base.exact_json import as_text, to_json

NUMBERS = frozenset({int, float, Decimal})
_AS_IS = frozenset({str, int, bool, Decimal, type(None)})


def json_value(value: Any) -> Any:
    """Something that `to_json` takes. JSON has no NaN or infinity, so they are text."""
    if type(value) in _AS_IS:
        return value
    match value:
        case float():
            return value if math.isfinite(value) else {"inf": "Infinity", "-inf": "-Infinity"}.get(str(value), "NaN")
        case datetime():
            return as_text(value, "a time")
        case dict():
            return {cell_text(key): json_value(item) for key, item in value.items()}
        case tuple(months=months, days=days, nanoseconds=nanoseconds):  # type: ignore[misc]  # An INTERVAL.
            return _iso_duration(timedelta(days, microseconds=nanoseconds // 1000), months)
        case list() | tuple():
            return [json_value(item) for item in value]
        case date() | time():
            return value.isoformat()
        case timedelta():
            return _iso_duration(value)
        case bytes():
            return value.decode(errors="backslashreplace")
    return str(value)


def cell_text(value: Any) -> str:
    """A value of a query's result as text: text as it is, and anything else as in JSON."""
    if type(value) is str:
        return value
    plain = json_value(value)
    if type(plain) in (str, int, float):
        return str(plain)
    return format(plain, "f") if type(plain) is Decimal and -40 < plain.adjusted() < 40 else to_json(plain)


def distinct_names(names: Sequence[str]) -> list[str]:
    """Numbers the repeats of a name: a, a_2, a_3."""
    taken, distinct = set(names), dict[str, None]()
    for name in names:
        candidate, number = name, 1
        while candidate in distinct or (number > 1 and candidate in taken):
            number += 1
            candidate = f"{name}_{number}"
        distinct[candidate] = None
    return list(distinct)


def _iso_duration(length: timedelta, months: int = 0) -> str:
    if length < timedelta():
        return "-" + _iso_duration(-length, -months)
    minutes, seconds = divmod(length.seconds, 60)
    fraction = f".{length.microseconds:06}".rstrip("0").rstrip(".")
    days = f"{length.days}D" if length.days else ""
    return f"P{f'{months}M' if months else ''}{days}T{minutes // 60}H{minutes % 60}M{seconds}{fraction}S"

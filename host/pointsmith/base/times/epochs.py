"""Counts since 1970."""

import math
from decimal import ROUND_FLOOR, Context, Decimal

from pointsmith.base.errors import shorten
from pointsmith.base.times.instants import EARLIEST, LATEST

NANOSECONDS = {"d": 86_400 * 10**9, "s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
"""In each unit."""
_CUT = Context(prec=60, rounding=ROUND_FLOOR, traps=[])


def read_epoch(count: int | float | Decimal | str, unit: str) -> int:
    """Microseconds since 1970 from a count of `unit`, with no float error. Finer digits are cut."""
    if unit not in NANOSECONDS:
        raise ValueError(f"the unit must be 'd', 's', 'ms', 'us' or 'ns', not {shorten(repr(unit))}")
    if type(count) is int:
        micros: int | Decimal = count * NANOSECONDS[unit] // 1000
    elif (number := _CUT.create_decimal(str(count))).is_nan():
        raise ValueError(f"{shorten(repr(count))} is not a number")
    else:
        micros = _CUT.multiply(number, NANOSECONDS[unit]).scaleb(-3, _CUT)
    if not EARLIEST <= micros < LATEST + 1:
        raise ValueError(f"{shorten(str(count))} {unit} since 1970 is outside the years 1 to 9999")
    return math.floor(micros)


def epoch_unit(count: int | float | Decimal) -> str:
    """The unit in which a count of that size is a time between 1973 and 5138: `s`, `ms`, `us` or `ns`."""
    size = count.copy_abs() if isinstance(count, Decimal) else abs(count)
    return "s" if size < 10**11 else "ms" if size < 10**14 else "us" if size < 10**17 else "ns"

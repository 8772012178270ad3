"""The date helpers. Each gives an aware UTC datetime, or raises ValueError: none falls back on the current time."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, tzinfo
from decimal import ROUND_FLOOR, Context, Decimal
from typing import Any, Literal
from zoneinfo import ZoneInfo

from pointsmith.base.errors import shorten
from pointsmith.base.times import (
    EPOCH,
    NotIso,
    Pick,
    clock,
    codes_reader,
    epoch_unit,
    in_utc,
    read_epoch,
    read_text,
    to_datetime,
    to_micros,
)
from pointsmith.scripting.values import DECIMAL, unwrap

MILLISECONDS_ABOVE = 10 * (2**31 - 1)
SECONDS_ABOVE = 20_000
EXACT_MILLISECONDS_BELOW = 2**32 * 1000  # Up to here, a float of seconds is exact to the microsecond.
_CUT = Context(prec=40, rounding=ROUND_FLOOR, traps=[])
_OA_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)
_DAY_MILLISECONDS = 86_400_000
_from_timestamp = datetime.fromtimestamp


@dataclass(slots=True)
class Calendar:
    """A job's zone and clock."""

    zone: tzinfo = UTC
    now: Callable[[], int] = clock
    pick: Pick | None = None
    """Settles a local time that occurred twice, by the current message's arrival."""
    yearless: datetime | None = None
    """What `ParseDate` last read with no year. A script may complete it, but no record may take it as it is."""
    last: datetime = EPOCH
    """With `last_micros`, the latest conversion: a script usually hands straight back the date that it was given."""
    last_micros: int = 0


calendar = Calendar()
"""That of the running script, which sets it. Tokens and helpers belong to no job."""


def GetDate(value: Any) -> datetime:
    """Reads text as `DateFromIsoString` does, and a number as `DoubleToDateTime`. A datetime stays the same instant."""
    if type(value) is int and MILLISECONDS_ABOVE < value < EXACT_MILLISECONDS_BELOW:
        calendar.last = moment = _from_timestamp(value / 1000, UTC)
        calendar.last_micros = value * 1000
        return moment
    if type(value) is int and SECONDS_ABOVE < value <= MILLISECONDS_ABOVE:
        return _from_timestamp(value, UTC)
    value = unwrap(value)
    if isinstance(value, str):
        return DateFromIsoString(value)
    if isinstance(value, datetime):
        if value is calendar.yearless:
            raise ValueError("this time has no year, as its pattern has none. Give it one with .replace(year=...).")
        return in_utc(value, calendar.zone, calendar.pick)
    if isinstance(value, date):
        return in_utc(datetime(value.year, value.month, value.day), calendar.zone)
    return DoubleToDateTime(value)


def micros(value: Any) -> int:
    """What `GetDate` takes, as microseconds since 1970."""
    moment = value if value is calendar.last else GetDate(value)
    return calendar.last_micros if moment is calendar.last else to_micros(moment)


def DoubleToDateTime(value: Any) -> datetime:
    """Above 21,474,836,470: Unix milliseconds. Above 20,000: Unix seconds. Above 0: an OADate. Else 1970-01-01."""
    number = _number(value)
    if number > SECONDS_ABOVE:
        return DateFromEpoch(value, "ms" if number > MILLISECONDS_ABOVE else "s")
    return DateFromOADate(value) if number > 0 else EPOCH


def DateFromUnixTime(seconds: Any) -> datetime:
    """From seconds since 1970."""
    return DateFromEpoch(seconds, "s")


def DateFromJsonTime(milliseconds: Any) -> datetime:
    """From milliseconds since 1970."""
    return DateFromEpoch(milliseconds, "ms")


def DateFromEpoch(value: Any, unit: Literal["d", "s", "ms", "us", "ns"]) -> datetime:
    """From a count of `unit` since 1970, as a number or as text, with no float error."""
    number = _number(value)
    try:
        return to_datetime(read_epoch(number, unit))
    except ValueError as error:
        raise ValueError(f"{error}. {_epoch_hint(number)}") from None


def DateFromOADate(days: Any) -> datetime:
    """From days since 1899-12-30, to the millisecond. Before that day, the fraction still counts forward."""
    number = float(_number(days))
    if -657_435 < number < 2_958_466:
        whole, part = divmod(int(abs(number) * _DAY_MILLISECONDS + 0.5), _DAY_MILLISECONDS)
        if whole < 2_958_466:
            return _OA_EPOCH + timedelta(days=math.copysign(whole, number), milliseconds=part)
    raise ValueError(
        f"{number:g} is not an OADate, which lies between -657435 and 2958466. {_epoch_hint(_number(days))}"
    )


def DateFromIsoString(text: Any) -> datetime:
    """From ISO 8601, or `/Date(milliseconds)/`. A time with no offset is in the job's time zone."""
    text = unwrap(text)
    if not isinstance(text, str):
        raise ValueError(f"{shorten(repr(text))} is not ISO 8601 text. GetDate and DateFromEpoch read numbers.")
    try:
        return read_text(text, calendar.zone, calendar.pick)
    except NotIso as error:
        hint = 'ParseDate(text, format) reads other forms, with strptime codes such as "%d/%m/%Y %H:%M".'
        raise ValueError(f"{error}. {_epoch_hint(_number(text)) if DECIMAL.fullmatch(text) else hint}") from None


def ParseDate(text: Any, format: str, zone: str | None = None) -> datetime:
    """Reads text by strptime codes, in `zone` (an IANA name) or the job's. `%Z` reads that zone's abbreviations."""
    text, reader, zone = unwrap(text), codes_reader(unwrap(format)), unwrap(zone)
    if type(text) is int:
        text = str(text)
    if not isinstance(text, str):
        raise ValueError(f"ParseDate reads text, not {shorten(repr(text))}. GetDate and DateFromEpoch read numbers.")
    moment = reader.read(text, UTC if reader.says_utc and zone is None else _zone(zone), calendar.pick)
    if not reader.has_year:
        calendar.yearless = moment
    return moment


def _zone(name: str | None) -> tzinfo:
    try:
        return calendar.zone if name is None else ZoneInfo(name)
    except (KeyError, ValueError, OSError, TypeError):
        raise ValueError(f"there is no time zone {name!r}. Use an IANA name, such as Europe/Berlin.") from None


def _number(value: Any) -> Decimal:
    value = unwrap(value)
    if isinstance(value, int | float | Decimal | str) and DECIMAL.fullmatch(text := str(value).strip()):
        return _CUT.create_decimal(text)
    hint = "DateFromIsoString and ParseDate read text." if isinstance(value, str) else "GetDate reads text or a number."
    raise ValueError(f"{'null' if value is None else shorten(repr(value))} is not a time. {hint}")


def _epoch_hint(number: Decimal) -> str:
    return f'DateFromEpoch(value, "{epoch_unit(number)}") reads a count of that size.'

"""The date helpers. Each gives an aware UTC datetime, or raises ValueError: none falls back on the current time."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, tzinfo
from decimal import ROUND_FLOOR, Context, Decimal
from typing import Any, Literal
from zoneinfo import ZoneInfo

from pointsmith.errors import shorten
from pointsmith.records.times import EARLIEST, EPOCH, LATEST, clock, in_utc, to_datetime, to_micros
from pointsmith.scripting.values import DECIMAL, unwrap

_MILLISECONDS_ABOVE = 10 * (2**31 - 1)
_SECONDS_ABOVE = 20_000
_EXACT_MILLISECONDS_BELOW = 2**32 * 1000  # Up to here, a float of seconds is exact to the microsecond.
_POWERS = {"s": 6, "ms": 3, "us": 0, "ns": -3}
_CUT = Context(prec=40, rounding=ROUND_FLOOR, traps=[])
_OA_EPOCH = datetime(1899, 12, 30, tzinfo=UTC)
_DAY_MILLISECONDS = 86_400_000
# fromisoformat alone is too willing: it reads "1701011200123" as a day in 1701.
_ISO = re.compile(
    r"(\d{4}-?(?:\d\d-?\d\d|W\d\d-?\d))(?:[T ](\d\d(?::?\d\d(?::?\d\d(?:[.,]\d+)?)?)?) ?(Z|[+-]\d\d(?::?\d\d)?)?)?",
    re.ASCII,
)
_from_timestamp = datetime.fromtimestamp


@dataclass(slots=True)
class Calendar:
    """A job's zone and clock."""

    zone: tzinfo = UTC
    now: Callable[[], int] = clock
    last: datetime = EPOCH
    """With `last_micros`, the latest conversion: a script usually hands straight back the date that it was given."""
    last_micros: int = 0


calendar = Calendar()
"""That of the running script, which sets it. Tokens and helpers belong to no job."""


def GetDate(value: Any) -> datetime:
    """Reads text as ISO 8601 and a number as `DoubleToDateTime` does. A datetime stays the same instant."""
    if type(value) is int and _MILLISECONDS_ABOVE < value < _EXACT_MILLISECONDS_BELOW:
        calendar.last = moment = _from_timestamp(value / 1000, UTC)
        calendar.last_micros = value * 1000
        return moment
    value = unwrap(value)
    if isinstance(value, str):
        return DateFromIsoString(value)
    if isinstance(value, datetime):
        return in_utc(value, calendar.zone)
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
    if number > _SECONDS_ABOVE:
        return DateFromEpoch(value, "ms" if number > _MILLISECONDS_ABOVE else "s")
    return DateFromOADate(value) if number > 0 else EPOCH


def DateFromUnixTime(seconds: Any) -> datetime:
    """From seconds since 1970."""
    return DateFromEpoch(seconds, "s")


def DateFromJsonTime(milliseconds: Any) -> datetime:
    """From milliseconds since 1970."""
    return DateFromEpoch(milliseconds, "ms")


def DateFromEpoch(value: Any, unit: Literal["s", "ms", "us", "ns"]) -> datetime:
    """From a count of `unit` since 1970, as a number or as text, with no float error."""
    if unit not in _POWERS:
        raise ValueError(f"the unit must be 's', 'ms', 'us' or 'ns', not {shorten(repr(unit))}")
    number = _number(value)
    scaled = number.scaleb(_POWERS[unit], _CUT)
    if EARLIEST <= scaled < LATEST + 1:
        return to_datetime(math.floor(scaled))
    raise ValueError(f"{shorten(str(number))} {unit} since 1970 is outside the years 1 to 9999. {_epoch_hint(number)}")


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
    """From ISO 8601. A time with no offset is in the job's time zone. Digits beyond microseconds are cut."""
    text = unwrap(text)
    if not isinstance(text, str):
        raise ValueError(f"{shorten(repr(text))} is not ISO 8601 text. GetDate and DateFromEpoch read numbers.")
    detail = ""
    if parts := _ISO.fullmatch(text.strip().upper()):
        try:
            moment = datetime.fromisoformat(f"{parts[1]}T{parts[2] or '00'}{parts[3] or ''}")
        except ValueError as error:
            detail = f" ({error})"
        else:
            return in_utc(moment, calendar.zone)
    if DECIMAL.fullmatch(text):
        hint = _epoch_hint(_number(text))
    else:
        hint = 'ParseDate(text, format) reads other forms, with strptime codes such as "%d/%m/%Y %H:%M".'
    raise ValueError(f"{shorten(repr(text))} is not an ISO 8601 date{detail}. {hint}")


def ParseDate(text: Any, format: str, zone: str | None = None) -> datetime:
    """Reads text by strptime codes, in `zone` (an IANA name) or the job's. `%Z` reads that zone's abbreviations."""
    text, format, where = unwrap(text), unwrap(format), _zone(unwrap(zone))
    if type(text) is int:
        text = str(text)
    if not isinstance(text, str):
        raise ValueError(f"ParseDate reads text, not {shorten(repr(text))}. GetDate and DateFromEpoch read numbers.")
    pieces = re.split("(%.)", format)
    if "%f" in pieces:
        text = re.sub(r"(?<=\d\d[.,]\d{6})\d+", "", text)
    if "%Z" not in pieces:
        return in_utc(datetime.strptime(text, format), where)
    # strptime knows only the machine's abbreviations, so each word of the text is tried in that place.
    for word in re.findall(r"[A-Za-z]+|[+-]\d+", text)[:20]:
        try:
            moment = datetime.strptime(text, "".join(word if piece == "%Z" else piece for piece in pieces))
        except ValueError:
            continue
        return in_utc(moment, where) if moment.tzinfo else _by_abbreviation(moment, word, where)
    raise ValueError(f"time data {shorten(repr(text))} does not match format {format!r}")


def _by_abbreviation(moment: datetime, word: str, zone: tzinfo) -> datetime:
    if word.upper() in ("UTC", "GMT", "Z"):
        return moment.replace(tzinfo=UTC)
    folds = {(moment.replace(tzinfo=zone, fold=fold).tzname() or "").upper(): fold for fold in (1, 0)}
    if word.upper() not in folds:
        raise ValueError(
            f"at {moment}, the time in {zone} is called {' or '.join(folds)}, not {word!r}. "
            "Pass ParseDate the zone that the text is in."
        )
    return in_utc(moment.replace(fold=folds[word.upper()]), zone)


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
    digits = number.adjusted() + 1
    unit = "s" if digits <= 11 else "ms" if digits <= 14 else "us" if digits <= 17 else "ns"
    return f'DateFromEpoch(value, "{unit}") reads a count of that size.'

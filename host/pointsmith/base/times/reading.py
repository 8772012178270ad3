"""Reads a time in a Java pattern or a named format. Finer parts than the pattern has take their lowest value."""

import re
from contextlib import suppress
from datetime import date, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pointsmith.base.errors import shorten
from pointsmith.base.times.checks import with_meridiem
from pointsmith.base.times.epochs import NANOSECONDS, read_epoch
from pointsmith.base.times.instants import EARLIEST, LATEST, to_micros
from pointsmith.base.times.iso8601 import NotIso, parse_iso, read_text
from pointsmith.base.times.letters import EPOCH_UNITS, MONTHS, WEEKDAYS, Part, Pattern, TimeField
from pointsmith.base.times.local import Pick, by_abbreviation, in_utc

_OFFSET = r"Z|[+-]\d\d(?::?\d\d)?"
_WORDS = {
    "G": "AD",
    "a": "[AP]M",
    "M": "|".join(f"{name[:3]}(?:{name[3:]})?" for name in MONTHS),
    "E": "|".join(f"{name[:3]}(?:{name[3:]})?" for name in WEEKDAYS),
    "X": _OFFSET,
    "x": _OFFSET,
    **dict.fromkeys("zV", rf"(?:GMT|UTC)?(?:{_OFFSET})|[A-Z][\w+-]*(?:/[\w+-]+)*"),
}
_MOST_DIGITS = {"y": 4, "Y": 4, "D": 3, "S": 9, "n": 9, "Q": 1, "W": 1, "u": 1, "e": 1}
_HOURS = {"H": (0, 23), "k": (1, 24), "K": (0, 11), "h": (1, 12)}
_MONTH_NUMBERS = {name[:3].lower(): number for number, name in enumerate(MONTHS, 1)}
_WEEKDAY_NUMBERS = {name[:3].lower(): number for number, name in enumerate(WEEKDAYS, 1)}
_NUMBER = re.compile(r"[+-]?\d{1,30}(?:\.\d{1,30})?(?:[eE][+-]?\d\d?)?", re.ASCII)


class TimeReader:
    """Reads times by a Java pattern, such as `yyyy-MM-dd HH:mm`, or a named format, such as `iso` or `seconds`."""

    def __init__(self, pattern: str) -> None:
        self.pattern = pattern
        self._name = pattern.lower()
        self._unit = EPOCH_UNITS.get(self._name)
        self._nanos = NANOSECONDS[self._unit] if self._unit else 0
        self.reads_counts = bool(self._unit)
        """Whether it reads counts since 1970, which need no `pick`."""
        self._letters: list[str] = []
        self._regex = None
        self.says_utc = False
        """Whether the pattern ends in a literal Z, UTC or GMT. The caller then passes UTC as the zone."""
        if self._name == "tivoli":
            self._letters, self._regex = list("CyMdHmsS"), re.compile(r"(\d)" + r"(\d\d)" * 6 + r"(\d{3})", re.ASCII)
        elif self._name != "iso" and not self._unit:
            checked = Pattern(pattern, reading=True)
            if not set(checked.letters) & set("yY"):
                raise ValueError(
                    f"in the time pattern {pattern!r}: it has no year (yyyy), so every time would be in 1970. "
                    "Join a field or a placeholder that has the year to the time"
                )
            self._regex = re.compile(self._expression(checked.parts), re.IGNORECASE | re.ASCII)
            self.says_utc = checked.says_utc

    def __str__(self) -> str:
        return self.pattern

    def read(self, value: object, zone: tzinfo, pick: Pick | None = None) -> int:
        """Microseconds since 1970. `zone` is for a time with no offset. Raises ValueError."""
        if self._nanos and type(value) is int and EARLIEST <= (micros := value * self._nanos // 1000) <= LATEST:
            return micros
        try:
            if self._unit:
                return _from_count(value, self._unit)
            text = str(value).strip()
            if self._regex is None:
                return to_micros(_from_iso(text, zone, pick))
            if not (match := self._regex.fullmatch(text)):
                raise ValueError("its layout differs")
            found = {letter: part for letter, part in zip(self._letters, match.groups(), strict=True) if part}
            return to_micros(_from_fields(found, zone, pick))
        except (ValueError, OverflowError) as error:
            raise ValueError(f"the time {shorten(repr(value))} does not fit {self.pattern!r}: {error}") from None

    def _expression(self, parts: list[Part]) -> str:
        pieces = []
        for index, part in enumerate(parts):
            if isinstance(part, str):
                pieces.append(" +" if part == " " and parts[index - 1 : index] != [" "] else re.escape(part))
            elif isinstance(part, list):
                pieces.append(f"(?:{self._expression(part)})?")
            else:
                self._letters.append(part.letter)
                pieces.append(f"({_field_expression(part, parts[max(index - 1, 0) : index] + parts[index + 1 :][:1])})")
        return "".join(pieces)


def _from_count(value: object, unit: str) -> int:
    if not _NUMBER.fullmatch(count := str(value).strip()):
        raise ValueError("it is not a number")
    try:
        return read_epoch(count, unit)
    except ValueError:
        raise ValueError("it is outside the years 1 to 9999. Is it in a smaller unit?") from None


def _from_iso(text: str, zone: tzinfo, pick: Pick | None) -> datetime:
    if _NUMBER.fullmatch(text):
        raise ValueError(f"it is a number. Give its format: {', '.join(EPOCH_UNITS)}, or a pattern")
    try:
        return read_text(text, zone, pick)
    except NotIso:
        raise ValueError("it is not an ISO 8601 date and time. Give its pattern") from None


def _field_expression(field: TimeField, neighbours: list[Part]) -> str:
    if not field.numeric:
        return _WORDS[field.letter]
    if field.letter in "yY":
        return r"\d\d" if field.width == 2 else r"\d{4}"
    # Only their widths can tell adjacent numbers apart.
    if field.width > 1 and any(isinstance(part, TimeField) and part.numeric for part in neighbours):
        return rf"\d{{{field.width}}}"
    return rf"\d{{1,{max(field.width, _MOST_DIGITS.get(field.letter, 2))}}}"


def _from_fields(found: dict[str, str], zone: tzinfo, pick: Pick | None) -> datetime:
    day = _date(found)
    nanos = int(found["S"][:9].ljust(9, "0") if "S" in found else found.get("n", 0))
    minute, second = int(found.get("m", 0)), int(found.get("s", 0))
    local = datetime(day.year, day.month, day.day, _hour(found), minute, second, nanos // 1000)
    name = found.get("X") or found.get("x") or found.get("V") or found.get("z")
    if not name:
        return in_utc(local, zone, pick)
    named = _zone_named(name)
    return in_utc(local, named, pick) if named else by_abbreviation(local, name, zone, pick)


def _date(found: dict[str, str]) -> date:
    if not (digits := found.get("y") or found.get("Y")):
        raise ValueError("it has no year")
    year = int(digits)
    if len(digits) == 2:
        year += 1900 + 100 * int(found.get("C", year < 70))
    weekday = _weekday(found)
    month = found.get("M") or str(int(found.get("Q", 1)) * 3 - 2)
    first = date(year, _MONTH_NUMBERS.get(month[:3].lower()) or int(month), 1)
    if "d" in found:
        return first.replace(day=int(found["d"]))
    if "D" in found:
        day = date(year, 1, 1) + timedelta(int(found["D"]) - 1)
        if day.year != year:
            raise ValueError(f"{year} has no day {found['D']}")
        return day
    if "w" in found:
        return date.fromisocalendar(year, int(found["w"]), weekday)
    if "W" in found:
        return max(first, first + timedelta(weeks=int(found["W"]) - 1, days=weekday - first.isoweekday()))
    return first


def _weekday(found: dict[str, str]) -> int:
    if "E" in found:
        return _WEEKDAY_NUMBERS[found["E"][:3].lower()]
    return (int(found["e"]) + 5) % 7 + 1 if "e" in found else int(found.get("u", 1))


def _hour(found: dict[str, str]) -> int:
    letter = next((letter for letter in _HOURS if letter in found), "H")
    (lowest, highest), hour = _HOURS[letter], int(found.get(letter, 0))
    if not lowest <= hour <= highest:
        raise ValueError(f"the hour must be from {lowest} to {highest}")
    return with_meridiem(hour % 24, found["a"]) if "a" in found else hour % 24


def _zone_named(name: str) -> tzinfo | None:
    """An offset or an IANA name. None for an abbreviation."""
    offset = name.upper().removeprefix("GMT").removeprefix("UTC") or "Z"
    if re.fullmatch(_OFFSET, offset):
        return parse_iso(f"1970-01-01T00:00{offset}").tzinfo
    if "/" in name:
        with suppress(ZoneInfoNotFoundError, OSError):
            return ZoneInfo(name)
    return None

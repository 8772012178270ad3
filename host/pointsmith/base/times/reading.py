"""Reads a time in a pattern. Parts that the pattern leaves out take their lowest value."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, tzinfo
from decimal import ROUND_FLOOR, Decimal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pointsmith.base.times.instants import EARLIEST, LATEST, to_micros
from pointsmith.base.times.letters import EPOCH_UNITS, MONTHS, WEEKDAYS, Field, Part, split_pattern
from pointsmith.base.times.local import in_utc
from pointsmith.errors import shorten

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
    def __init__(self, pattern: str) -> None:
        self.pattern = pattern
        self._name = pattern.lower()
        self._nanos = EPOCH_UNITS.get(self._name, 0)
        self._letters: list[str] = []
        self._regex = None
        if self._name == "tivoli":
            self._letters, self._regex = list("CyMdHmsS"), re.compile(r"(\d)" + r"(\d\d)" * 6 + r"(\d{3})", re.ASCII)
        elif self._name != "iso" and not self._nanos:
            self._regex = re.compile(self._expression(split_pattern(pattern)), re.IGNORECASE | re.ASCII)
            self._check_letters()

    def __str__(self) -> str:
        return self.pattern

    def read(self, value: object, zone: ZoneInfo) -> int:
        """Microseconds since 1970. `zone` is for a time with no offset. Raises ValueError."""
        if self._nanos and type(value) is int and EARLIEST <= (micros := value * self._nanos // 1000) <= LATEST:
            return micros
        text = str(value).strip()
        try:
            if self._nanos:
                return self._from_count(text)
            if self._regex is None:
                return to_micros(in_utc(self._from_iso(text), zone))
            if not (match := self._regex.fullmatch(text)):
                raise ValueError("its layout differs")
            found = {letter: part for letter, part in zip(self._letters, match.groups(), strict=True) if part}
            return _from_fields(found, zone)
        except (ValueError, OverflowError) as error:
            raise ValueError(f"the time {shorten(repr(value))} does not fit {self.pattern!r}: {error}") from None

    def _from_count(self, text: str) -> int:
        if not _NUMBER.fullmatch(text):
            raise ValueError("it is not a number")
        micros = int((Decimal(text) * self._nanos / 1000).to_integral_value(ROUND_FLOOR))
        if not EARLIEST <= micros <= LATEST:
            raise ValueError("it is outside the years 1 to 9999. Is it in a smaller unit?")
        return micros

    @staticmethod
    def _from_iso(text: str) -> datetime:
        if _NUMBER.fullmatch(text):
            raise ValueError(f"it is a number. Give its format: {', '.join(EPOCH_UNITS)}, or a pattern")
        try:
            return datetime.fromisoformat(text.upper())
        except ValueError:
            raise ValueError("it is not an ISO 8601 date and time. Give its pattern") from None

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

    def _check_letters(self) -> None:
        """Refuses the slips that would misread every time without a word."""
        letters = set(self._letters)
        slips = {
            "it has no pattern letters": not letters,
            "Y is the year of a numbered week, and needs w. For the calendar year write yyyy": (
                "Y" in letters and "w" not in letters
            ),
            "D is the day of the year. For the day of the month write dd": {"D", "M"} <= letters,
            "h and K count to 12, and need a for AM or PM. For hours from 0 to 23 write HH": (
                letters & set("hK") and "a" not in letters
            ),
            "m is the minute. For the month write MM": {"m", "d"} <= letters and "M" not in letters,
            "M is the month. For the minute write mm": self._letters.count("M") > 1 and "m" not in letters,
            "S is a fraction of a second. For the second write ss": {"S", "m"} <= letters and "s" not in letters,
        }
        for slip, made in slips.items():
            if made:
                raise ValueError(f"in the time pattern {self.pattern!r}: {slip}")


def _field_expression(field: Field, neighbours: list[Part]) -> str:
    if not field.numeric:
        return _WORDS[field.letter]
    if field.letter in "yY":
        return r"\d\d" if field.width == 2 else r"\d{4}"
    # Only their widths can tell adjacent numbers apart.
    if field.width > 1 and any(isinstance(part, Field) and part.numeric for part in neighbours):
        return rf"\d{{{field.width}}}"
    return rf"\d{{1,{max(field.width, _MOST_DIGITS.get(field.letter, 2))}}}"


def _from_fields(found: dict[str, str], zone: ZoneInfo) -> int:
    day = _date(found)
    nanos = int(found["S"][:9].ljust(9, "0") if "S" in found else found.get("n", 0))
    minute, second = int(found.get("m", 0)), int(found.get("s", 0))
    local = datetime(day.year, day.month, day.day, _hour(found), minute, second, nanos // 1000)
    name = found.get("X") or found.get("x") or found.get("V") or found.get("z")
    if not name:
        return to_micros(in_utc(local, zone))
    for fold in 0, 1:
        if (moment := local.replace(tzinfo=zone, fold=fold)).tzname() == name:
            return to_micros(moment)
    return to_micros(in_utc(local, _zone_named(name, zone)))


def _date(found: dict[str, str]) -> date:
    digits = found.get("y") or found.get("Y") or "1970"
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
    afternoon = 12 if found.get("a", "").upper() == "PM" else 0
    for letter, (lowest, highest) in _HOURS.items():
        if letter in found:
            if not lowest <= (hour := int(found[letter])) <= highest:
                raise ValueError(f"the hour must be from {lowest} to {highest}")
            return hour % 24 if highest > 12 else hour % 12 + afternoon
    return afternoon


def _zone_named(name: str, zone: ZoneInfo) -> tzinfo:
    offset = name.upper().removeprefix("GMT").removeprefix("UTC") or "Z"
    if re.fullmatch(_OFFSET, offset):
        return datetime.fromisoformat(f"1970-01-01T00:00{offset}").tzinfo or UTC
    # An abbreviation such as CST or IST means different things in different places.
    if "/" in name:
        with suppress(ZoneInfoNotFoundError, OSError):
            return ZoneInfo(name)
    raise ValueError(f"{name!r} is no zone, nor what {zone} is called then. Set the time zone")

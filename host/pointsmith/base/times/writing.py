"""Writes a time in a pattern."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from pointsmith.base.times.epochs import NANOSECONDS
from pointsmith.base.times.instants import to_micros
from pointsmith.base.times.letters import EPOCH_UNITS, MONTHS, WEEKDAYS, Part, Pattern, TimeField

_NAMED = {"iso": "yyyy-MM-dd'T'HH:mm:ss.SSSXXX", "tivoli": "yyMMddHHmmssSSS"}

_NUMBERS: dict[str, Callable[[datetime], int]] = {
    "y": lambda moment: moment.year,
    "Y": lambda moment: moment.isocalendar().year,
    "Q": lambda moment: (moment.month + 2) // 3,
    "M": lambda moment: moment.month,
    "w": lambda moment: moment.isocalendar().week,
    "W": lambda moment: (moment.day + moment.replace(day=1).weekday() + 6) // 7,
    "D": lambda moment: moment.timetuple().tm_yday,
    "d": lambda moment: moment.day,
    "u": lambda moment: moment.isoweekday(),
    "e": lambda moment: moment.isoweekday() % 7 + 1,
    "H": lambda moment: moment.hour,
    "k": lambda moment: moment.hour or 24,
    "K": lambda moment: moment.hour % 12,
    "h": lambda moment: moment.hour % 12 or 12,
    "m": lambda moment: moment.minute,
    "s": lambda moment: moment.second,
    "n": lambda moment: moment.microsecond * 1000,
}


class TimeWriter:
    """Writes times by the patterns and named formats of `TimeReader`. A wrong pattern raises ValueError."""

    def __init__(self, pattern: str) -> None:
        self._name = pattern.lower()
        pattern = "" if self._name in EPOCH_UNITS else _NAMED.get(self._name, pattern)
        checked = Pattern(pattern, reading=False)
        self._parts, self._in_utc = checked.parts, checked.says_utc or self._name == "iso"
        if "w" in checked.letters and not set(checked.letters) & set("MNdD"):
            self._parts = list(map(_with_week_year, self._parts))

    def write(self, moment: datetime) -> str:
        """An aware time as text, in its own zone. `iso`, and a pattern that ends in a literal Z, are in UTC."""
        if self._name in EPOCH_UNITS:
            return str(to_micros(moment) * 1000 // NANOSECONDS[EPOCH_UNITS[self._name]])
        century = str(moment.year // 100 - 19) if self._name == "tivoli" else ""
        return century + _text(self._parts, moment.astimezone(UTC) if self._in_utc else moment)


def _with_week_year(part: Part) -> Part:
    """Beside a week alone, the year is the week's, as in reading: 31 December 2024 is in week 1 of 2025."""
    if isinstance(part, list):
        return list(map(_with_week_year, part))
    return TimeField("Y", part.width) if isinstance(part, TimeField) and part.letter == "y" else part


def _text(part: Part, moment: datetime) -> str:
    if isinstance(part, str):
        return part
    if isinstance(part, list):
        return "".join(_text(inner, moment) for inner in part)
    letter, width = part.letter, part.width
    if letter == "S":
        return f"{moment.microsecond:06}".ljust(width, "0")[:width]
    if part.numeric:
        number = _NUMBERS[letter](moment)
        return str(number % 100 if letter in "yY" and width == 2 else number).zfill(width)
    if letter in "ME":
        name = MONTHS[moment.month - 1] if letter == "M" else WEEKDAYS[moment.weekday()]
        return name if width > 3 else name[:3]
    if letter in "Xx":
        return _offset(part, moment.utcoffset() or timedelta())
    words = {"G": "AD", "a": "AM" if moment.hour < 12 else "PM", "z": moment.tzname(), "V": moment.tzinfo}
    return str(words[letter])


def _offset(field: TimeField, offset: timedelta) -> str:
    if not offset and field.letter == "X":
        return "Z"
    hours, minutes = divmod(abs(offset) // timedelta(minutes=1), 60)
    text = f"{'-' if offset < timedelta() else '+'}{hours:02}"
    if field.width == 1 and not minutes:
        return text
    return f"{text}{':' if field.width > 2 else ''}{minutes:02}"

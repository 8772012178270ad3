"""Splits a Java pattern into its parts, and checks it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

from pointsmith.base.errors import did_you_mean
from pointsmith.base.times.checks import JAVA, check_letters, says_utc

EPOCH_UNITS = {"seconds": "s", "milliseconds": "ms", "microseconds": "us", "nanoseconds": "ns"}
"""The named formats that count from 1970."""
NAMED_FORMATS = ("iso", "tivoli", *EPOCH_UNITS)

MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")

_LETTERS = "GyYQMwWDdueEaHkKhmsSnzVZXx"
_PART = re.compile(r"'(?P<quoted>(?:[^']|'')*)'|(?P<run>(?P<letter>[A-SU-Za-z])(?P=letter)*)|.", re.DOTALL)


@dataclass(frozen=True)
class TimeField:
    """A run of one letter.

    Synonyms are spelt one way: `ZZZ` is `VV`, `Z` is `XX`, `ZZ` is `XXX`, `eee` is `EEE`, and `uuuu` is `yyyy`.
    """

    letter: str
    width: int

    @property
    def numeric(self) -> bool:
        return self.letter in "yYQwWDdueHkKhmsSn" or (self.letter == "M" and self.width < 3)


Part = str | TimeField | list["Part"]
"""Literal text, a field, or an optional section."""


class Pattern:
    """A checked pattern."""

    def __init__(self, text: str, *, reading: bool) -> None:
        self.parts = _split(text)
        flat = list(_flattened(self.parts))
        fields = [part for part in flat if isinstance(part, TimeField)]
        self.letters = "".join("N" if one.letter == "M" and not one.numeric else one.letter for one in fields)
        if reading and not fields:
            raise ValueError(f"in the time pattern {text!r}: it has no pattern letters")
        if "u" in self.letters and "M" in self.letters and not set(self.letters) & set("yY"):
            raise ValueError(f"in the time pattern {text!r}: one u is the day of the week. For the year write yyyy")
        check_letters(text, self.letters, JAVA, reading=reading)
        ending = takewhile(lambda part: isinstance(part, str), reversed(flat))
        self.says_utc = says_utc(self.letters, "".join(map(str, reversed(list(ending)))))


def _flattened(parts: list[Part]) -> Iterator[str | TimeField]:
    for part in parts:
        yield from _flattened(part) if isinstance(part, list) else [part]


def _split(pattern: str) -> list[Part]:
    sections: list[list[Part]] = [[]]
    for match in _PART.finditer(pattern):
        text, position = match[0], match.start()
        if match["quoted"] is not None:
            sections[-1].append(match["quoted"].replace("''", "'") or "'")
        elif match["run"]:
            if text[0] not in _LETTERS:
                hint = did_you_mean(pattern, NAMED_FORMATS) or " Put literal text in single quotes."
                raise _mistake(pattern, position, f"{text[0]!r} is not a pattern letter.{hint}")
            sections[-1].append(_field(text[0], len(text)))
        elif text == "[":
            sections.append([])
            sections[-2].append(sections[-1])
        elif text == "]" and len(sections) > 1:
            sections.pop()
        elif text in "']":
            raise _mistake(pattern, position, f"this {text} has no partner")
        elif text == "%" and pattern[position + 1 : position + 2].isalpha():
            raise _mistake(pattern, position, "% codes are strftime's. Write a Java pattern, such as yyyy-MM-dd HH:mm")
        else:
            sections[-1].append(text)
    if len(sections) > 1:
        raise _mistake(pattern, pattern.rindex("["), "this [ has no partner")
    return sections[0]


def _field(letter: str, width: int) -> TimeField:
    if letter == "Z":
        return TimeField("V", 2) if width >= 3 else TimeField("X", width + 1)
    if letter == "u" and width > 1:  # Java's older formatter has u for the weekday, and its newer one for the year.
        return TimeField("y", width)
    return TimeField("E" if letter == "e" and width >= 3 else letter, width)


def _mistake(pattern: str, position: int, what: str) -> ValueError:
    return ValueError(f"in the time pattern {pattern!r}, at character {position + 1}: {what}")

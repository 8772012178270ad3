"""Splits a pattern into its parts."""

import re
from dataclasses import dataclass

from pointsmith.errors import did_you_mean

EPOCH_UNITS = {"seconds": 10**9, "milliseconds": 10**6, "microseconds": 10**3, "nanoseconds": 1}
"""The named formats that count from 1970, with the nanoseconds in each unit."""
NAMED_FORMATS = ("iso", "tivoli", *EPOCH_UNITS)

MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")

_LETTERS = "GyYQMwWDdueEaHkKhmsSnzVZXx"
_PART = re.compile(r"'(?P<quoted>(?:[^']|'')*)'|(?P<run>(?P<letter>[A-SU-Za-z])(?P=letter)*)|.", re.DOTALL)


@dataclass(frozen=True)
class Field:
    """A run of one letter. Synonyms are spelt one way: `ZZZ` is `VV`, `Z` is `XX`, `ZZ` is `XXX`, `eee` is `EEE`."""

    letter: str
    width: int

    @property
    def numeric(self) -> bool:
        return self.letter in "yYQwWDdueHkKhmsSn" or (self.letter == "M" and self.width < 3)


Part = str | Field | list["Part"]
"""Literal text, a field, or an optional section."""


def split_pattern(pattern: str) -> list[Part]:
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


def _field(letter: str, width: int) -> Field:
    if letter == "Z":
        return Field("V", 2) if width >= 3 else Field("X", width + 1)
    return Field("E" if letter == "e" and width >= 3 else letter, width)


def _mistake(pattern: str, position: int, what: str) -> ValueError:
    return ValueError(f"in the time pattern {pattern!r}, at character {position + 1}: {what}")

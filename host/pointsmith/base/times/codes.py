"""Patterns in strftime's codes, such as `%d/%m/%Y %H:%M`."""

import re
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from functools import lru_cache

from pointsmith.base.errors import shorten
from pointsmith.base.times.checks import STRFTIME, check_letters, says_utc, with_meridiem
from pointsmith.base.times.local import Pick, by_abbreviation, in_utc

_CODE = re.compile(r"(%[-_0^#:]?.)", re.DOTALL)
_SHORTHANDS = {
    **{"%c": "%a %b %d %H:%M:%S %Y", "%x": "%m/%d/%y", "%D": "%m/%d/%y", "%F": "%Y-%m-%d"},
    **{"%X": "%H:%M:%S", "%T": "%H:%M:%S", "%R": "%H:%M", "%r": "%I:%M:%S %p"},
}
_LETTERS = {
    code: letter
    for letter, codes in {
        **{"y": "Yy", "Y": "Gg", "M": "m", "N": "bBh", "w": "V", "U": "UW", "D": "j", "d": "de", "E": "aAuw"},
        **{"H": "Hk", "h": "Il", "a": "pP", "m": "M", "s": "S", "S": "f", "X": "z", "z": "Z"},
    }.items()
    for code in codes
}
_ADJACENT_NUMBERS = re.compile(r"(?:%[YymdjHIMS]){2,}")
_PAST_MICROSECONDS = re.compile(r"(?<=\d\d[.,]\d{6})\d+")


class Codes:
    """A checked pattern for reading. `codes_reader` keeps those in use."""

    def __init__(self, pattern: str) -> None:
        self.pattern = pattern
        self._pieces, letters = _split(pattern)
        check_letters(pattern, letters, STRFTIME, reading=True)
        if len(set(codes := [code for code in self._pieces[1::2] if code != "%%"])) < len(codes):
            raise ValueError(f"in the time pattern {pattern!r}: a code is there twice")
        self.says_utc = says_utc(letters, self._pieces[-1])
        self.has_year = bool(set(letters) & set("yY"))
        self._runs = _ADJACENT_NUMBERS.findall("".join(self._pieces).replace("%%", " "))

    def parse(self, text: str) -> datetime:
        """As written: with no zone unless the text has an offset."""
        return self._parse(text, self._pieces)

    def read(self, text: str, zone: tzinfo, pick: Pick | None = None) -> datetime:
        """The instant, in UTC. `%Z` reads UTC, GMT and the abbreviations of `zone`."""
        if "%Z" not in self._pieces:
            return in_utc(self.parse(text), zone, pick)
        # strptime knows only the machine's abbreviations, so each word of the text is tried in that place.
        for word in re.findall(r"[A-Za-z]+|[+-]\d+", text)[:20]:
            try:
                moment = self._parse(text, _with("%Z", word, self._pieces))
            except ValueError:
                continue
            return moment.astimezone(UTC) if moment.tzinfo else by_abbreviation(moment, word, zone, pick)
        raise self._mismatch(text)

    def _parse(self, text: str, pieces: list[str]) -> datetime:
        if "%f" in pieces:
            text = _PAST_MICROSECONDS.sub("", text)
        if "%p" not in pieces or "%H" not in pieces:
            return self._strptime(text, pieces)
        for meridiem in "AM", "PM":  # Beside %H, strptime would ignore %p.
            with suppress(ValueError):
                moment = self._strptime(text, _with("%p", meridiem, pieces))
                return moment.replace(hour=with_meridiem(moment.hour, meridiem))
        raise self._mismatch(text)

    def _strptime(self, text: str, pieces: list[str]) -> datetime:
        if "%d" in pieces and not self.has_year:  # From Python 3.15, strptime wants a year with a day.
            try:
                moment = datetime.strptime(f"{text}|1900", "".join(pieces) + "|%Y")
            except ValueError:
                raise self._mismatch(text) from None
        else:
            moment = datetime.strptime(text, "".join(pieces))
        # Only their widths can tell adjacent numbers apart, and strptime would take "130" for 13:00.
        if any(moment.strftime(run) not in text for run in self._runs):
            raise self._mismatch(text, ": numbers with nothing between them need all their digits")
        return moment

    def _mismatch(self, text: str, detail: str = "") -> ValueError:
        return ValueError(f"time data {shorten(repr(text))} does not match format {self.pattern!r}{detail}")


codes_reader = lru_cache(maxsize=64)(Codes)


def read_pattern(text: str, pattern: str, zone: tzinfo = UTC) -> datetime:
    """The instant that text in strptime's codes names. `zone` is for a time that names none."""
    reader = codes_reader(pattern)
    return reader.read(text, UTC if reader.says_utc else zone)


@lru_cache(maxsize=64)
def check_codes_for_writing(pattern: str) -> None:
    letters = _split(pattern)[1]
    check_letters(pattern, letters, STRFTIME, reading=False)
    if {"y", "w"} <= set(letters) and not set(letters) & set("YMNdD"):
        raise ValueError(f"in the time pattern {pattern!r}: the weeks of %V cross New Year. For their year write %G")


def _split(pattern: str) -> tuple[list[str], str]:
    """Literal text and codes by turns, and the codes' letters for `check_letters`."""
    pieces = _CODE.split(_CODE.sub(lambda code: _SHORTHANDS.get(code[0], code[0]), pattern))
    return pieces, "".join(_LETTERS.get(code[-1], "") for code in pieces[1::2])


def _with(code: str, text: str, pieces: list[str]) -> list[str]:
    return [text if piece == code else piece for piece in pieces]

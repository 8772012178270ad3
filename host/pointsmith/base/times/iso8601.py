"""Times that need no pattern. Python's `fromisoformat` alone is too willing: it reads "1701011200123" as 1701."""

import re
from datetime import UTC, date, datetime, time, tzinfo

from pointsmith.base.errors import shorten
from pointsmith.base.times.epochs import read_epoch
from pointsmith.base.times.instants import to_datetime
from pointsmith.base.times.local import Pick, in_utc

_DATE = r"\d{4}-?(?:\d\d-?\d\d|W\d\d(?:-?\d)?)"
_OFFSET = r"Z|[+-]\d\d(?::?[0-5]\d){0,2}"
_USUAL = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:?[0-5]\d)?", re.ASCII).fullmatch
_ANY = re.compile(rf"({_DATE})(?:(?:T| +)(\d\d(?::?\d\d(?::?\d\d(?:[.,]\d+)?)?)?) *({_OFFSET})?)?", re.ASCII).fullmatch
_DATE_ONLY = re.compile(_DATE, re.ASCII).fullmatch
_TIME_OF_DAY = re.compile(r"\d\d:\d\d(:\d\d([.,]\d+)?)?(Z|[+-](0\d|1[0-5])(:?[0-5]\d){0,2})?", re.ASCII).fullmatch
_DOT_NET = re.compile(r"\\?/Date\((-?\d{1,20})(?:[+-]\d{4})?\)\\?/", re.ASCII).fullmatch


class NotIso(ValueError):
    """Text that is not ISO 8601, or that names a day or a time which no calendar has."""

    def __init__(self, text: str, wanted: str, cause: object = None) -> None:
        super().__init__(f"{shorten(repr(text))} is not an ISO 8601 {wanted}{f' ({cause})' if cause else ''}")


def parse_iso(text: str) -> datetime:
    """A date, or a date and time, as written: with no zone unless it has an offset. Digits past the sixth are cut."""
    spelling = text
    if not _USUAL(text):
        if not (parts := _ANY(text.strip().upper())):
            raise NotIso(text, "time")
        spelling = f"{parts[1]}T{parts[2] or '00'}{parts[3] or ''}"
    try:
        return datetime.fromisoformat(spelling)
    except ValueError as error:
        raise NotIso(text, "time", error) from None


def read_iso(text: str, zone: tzinfo = UTC, pick: Pick | None = None) -> datetime:
    """The instant, in UTC. `zone` is for a time with no offset."""
    moment = parse_iso(text)
    return moment if moment.tzinfo is UTC else in_utc(moment, zone, pick)


def read_text(text: str, zone: tzinfo = UTC, pick: Pick | None = None) -> datetime:
    """As `read_iso`, and also .NET's `/Date(1700000000123)/`, whose count is in UTC whatever offset follows it."""
    try:
        return read_iso(text, zone, pick)
    except NotIso:
        if not (count := _DOT_NET(text.strip())):
            raise
    return to_datetime(read_epoch(int(count[1]), "ms"))


def parse_iso_date(text: str) -> date:
    """A date with no time."""
    if not _DATE_ONLY(text):
        raise NotIso(text, "date")
    return parse_iso(text).date()


def parse_iso_time(text: str) -> time:
    """A time of day with no date, with its offset if it has one."""
    if not _TIME_OF_DAY(text):
        raise NotIso(text, "time of day")
    return parse_iso(f"1970-01-01T{text}").timetz()

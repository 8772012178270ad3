"""Finds the fields that could be the time."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import pairwise
from statistics import median_low
from typing import Any
from zoneinfo import ZoneInfo

from pointsmith.authoring.guesses.model import Certainty, GuessedField, PassedOver
from pointsmith.authoring.guesses.values import Columns, Keys, pointer_to, present, score, words
from pointsmith.base.times import read_epoch, read_pattern, read_text, to_datetime
from pointsmith.scripting.values import DECIMAL

UNITS = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}

_CLEAR_NAME = 8
_NAMES = {
    r"time_?stamp(_\w+)?|ts|time|date_?time|(event|unix|utc|sample|source)_?time(_?stamp)?|epoch|dt|t"
    r"|(ts|time|date|date_?time)_(utc|gmt|epoch|unix|ms|us|ns)|(measured|observed|sampled)(_at|_on|_time)?": 10,
    r"(recorded|reported|received)(_at|_on|_time)?|(measurement|observation|reading)_(time|date)|date|when": 8,
    r"(.*_)?(end|ends|to|stop|till)(_.*)?": 2,
    r"(.*_)?(created|generated|modified|ingested|inserted|processed|server)(_.*)?": 4,
    r"(.*_)?(timestamps?|ts|times?|dates?|datetime|stamp|tstamp|updated?|reported|seen|at|utc|epoch|unix)(_.*)?"
    r"|(.*_)?(start|starts|from|begin)|tst|zeit|hour|day|period": 5,
}
_NOT_NOW = re.compile(
    r"expir|boot|sunrise|sunset|next|install|birth|until|manufact|build|calibrat|reset|firmware|release|regist"
    r"|commission|maintenance|since|total_start|started|minute_ts|midnight|restart|last_(service|error|sync|login)"
)
_DATE = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}")
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d(:\d\d(\.\d+)?)?( [AP]M)?(Z|[+-]\d\d:?\d\d| [A-Z]{3})?")
_HAS_ZONE = re.compile(r".*\d:?\d\d(\.\d+)?( [AP]M)? ?(Z|[A-Z]{2}[TC]|[+-]\d\d(:?\d\d)?)( \d{4})?|/Date.*", re.I)
_FORMATS = (
    *(
        f"{date} {clock}{zone}"
        for date in ("%Y/%m/%d", "%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%d/%m/%Y", "%m-%d-%Y", "%d-%m-%Y", "%d %b %Y")
        for clock in ("%H:%M:%S", "%H:%M:%S.%f", "%H:%M", "%I:%M:%S %p", "%I:%M %p")
        for zone in ("", " %Z", " %z")
    ),
    *("%a, %d %b %Y %H:%M:%S %Z", "%a, %d %b %Y %H:%M:%S %z", "%a %b %d %H:%M:%S %Y", "%d/%b/%Y:%H:%M:%S %z"),
    *("%Y/%m/%d", "%d.%m.%Y", "%m/%d/%Y", "%d/%m/%Y"),
)
_COMPACT = "%Y%m%d%H%M%S"
# Dates with these are written month first. CST and CDT are left out, as they also stand for other zones.
_US_ZONES = {
    "EDT": "America/New_York",
    "EST": "America/New_York",
    "MDT": "America/Denver",
    "PDT": "America/Los_Angeles",
    "PST": "America/Los_Angeles",
}
_EPOCH_SECONDS = (946_684_800, 2**32)  # From the year 2000.
_UNSET_CLOCKS = ("0001-01", "1601-01", "1899-12", "1900-01", "1970-01", "2000-01-01")
_YEAR = timedelta(days=400)
_FAR = timedelta(days=2)
_TRIED_FIRST = 3
_MOST_MEASURED = 500
_MOST_COMPARED, _MOST_OFFERED = 8, 4

Moments = list[datetime | None]


@dataclass(frozen=True)
class TimeCandidate:
    field: GuessedField
    moments: Moments
    """One for each object."""
    named: int
    """How well its name speaks for it."""

    @property
    def is_text(self) -> bool:
        return self.field.reader not in UNITS

    @property
    def rank(self) -> tuple[bool, float, int, bool]:
        times = present(self.moments)
        only_dates = not self.field.time_of_day and bool(_DATE.fullmatch(str(self.field.example)))
        is_local = not names_zone(self.field) and not re.search("utc|gmt", words(*self.field.keys))
        points = self.named - len(self.field.keys) - 3 * only_dates - 1.5 * is_local
        return len(times) > 0.99 * len(self.moments), points, len(set(times)), self.is_text

    def distance(self, other: "TimeCandidate") -> timedelta:
        pairs = zip(self.moments[:_MOST_MEASURED], other.moments, strict=False)
        return median_low([abs(ours - theirs) for ours, theirs in pairs if ours and theirs] or [timedelta()])


def names_zone(time: GuessedField) -> bool:
    return time.reader in UNITS or bool(_HAS_ZONE.fullmatch(str((time.time_of_day or time).example)))


@lru_cache(maxsize=4096)
def is_time_name(key: Any) -> bool:
    return bool(score(words(key), _NAMES))


def time_candidates(columns: Columns, least_share: float) -> tuple[list[TimeCandidate], list[PassedOver]]:
    """The plausible ones, best first, and the others."""
    read, passed_over = [], []
    for keys in columns:
        found = _candidate(keys, columns, least_share)
        problem = found if isinstance(found, str) else found and _implausible(found)
        if problem:
            passed_over.append(PassedOver(keys, "time", problem))
        elif isinstance(found, TimeCandidate):
            read.append(found)
    read = sorted(read, key=lambda candidate: candidate.rank, reverse=True)[:_MOST_COMPARED]
    plausible = []
    for candidate in read:
        others = [other for other in read if other is not candidate]
        if witness := _contradicted_by(candidate, others):
            reason = f"it would be {candidate.distance(witness).days:,} days from {pointer_to(witness.field.keys)}"
            passed_over.append(PassedOver(candidate.field.keys, "time", reason))
        else:
            plausible.append(_with_certainty(candidate, others))
    return plausible[:_MOST_OFFERED], passed_over


def _candidate(keys: Keys, columns: Columns, least_share: float) -> TimeCandidate | str | None:
    """A text says why a field that holds times cannot be read."""
    values, named = columns[keys], score(words(keys[-1]), _NAMES)
    if len(keys) > 1 and words(keys[-1]) in ("", "value", "seconds", "iso"):  # {"time": {"seconds": 1700000000}}
        named = score(words(keys[-2]), _NAMES)
    if _NOT_NOW.search(words(*keys[-2:])):
        return None
    clock = _time_of_day(keys, columns)
    texts = values
    if clock:
        texts = [day and hour and f"{day} {hour}" for day, hour in zip(values, columns[clock.keys], strict=True)]
    first = present(texts)[:_TRIED_FIRST]
    zone = _US_ZONES.get(str(first[0])[-3:], "") if first else ""
    readings: dict[str, Moments] = {}
    for reader in _readers(first, bool(named), zone):
        if any(_read(text, reader, zone) for text in first):
            readings[reader] = [_read(text, reader, zone) for text in texts]
            if reader == "iso":
                break
    most = max((len(present(moments)) for moments in readings.values()), default=0)
    if not most or most < least_share * len(values):
        return None
    reader, *rivals = (reader for reader, moments in readings.items() if len(present(moments)) == most)
    if any(reader.startswith("%m") and rival.startswith("%d") for rival in rivals):
        return "the samples do not show whether the day or the month comes first. ParseDate reads either"
    example = next(value for value, moment in zip(values, readings[reader], strict=True) if moment)
    field = GuessedField(keys, example, reader=reader, zone=zone, time_of_day=clock)
    return TimeCandidate(field, readings[reader], 10 if clock and named >= _CLEAR_NAME else named)


def _time_of_day(date: Keys, columns: Columns) -> GuessedField | None:
    if not _DATE.fullmatch(str(present(columns[date])[0])):
        return None
    beside = [keys for keys in columns if keys[:-1] == date[:-1] and not _NOT_NOW.search(words(keys[-1]))]
    for keys in sorted(filter(lambda keys: is_time_name(keys[-1]), beside), key=lambda keys: len(str(keys[-1]))):
        values = present(columns[keys])
        if all(_TIME_OF_DAY.fullmatch(str(value)) for value in values):
            return GuessedField(keys, values[0])
    return None


def _readers(first: Sequence[Any], is_named: bool, us_zone: str) -> Iterator[str]:
    """A number, or text in a loose form, is a time only if its name says so."""
    if any(isinstance(value, str) and not DECIMAL.fullmatch(value) for value in first):
        yield "iso"
        if is_named:
            yield from (format for format in _FORMATS if not (us_zone and format.startswith(("%d/%m", "%d-%m"))))
    if is_named:
        yield from (*UNITS, _COMPACT)


def _read(value: Any, reader: str, zone: str) -> datetime | None:
    if value is None or len(text := str(value)) > 50:
        return None
    is_number = bool(DECIMAL.fullmatch(text))
    try:
        if reader in UNITS:
            moment = to_datetime(read_epoch(text, reader))
            return moment if _EPOCH_SECONDS[0] <= moment.timestamp() < _EPOCH_SECONDS[1] else None
        if reader == _COMPACT:
            return read_pattern(text, reader, UTC) if re.fullmatch(r"20\d{12}", text) else None
        if is_number:
            return None
        return read_text(text, UTC) if reader == "iso" else read_pattern(text, reader, ZoneInfo(zone) if zone else UTC)
    except (ValueError, OverflowError):
        return None


def _implausible(candidate: TimeCandidate) -> str:
    times = sorted(present(candidate.moments))
    middle = median_low(times)
    if middle > datetime.now(UTC) + _YEAR:
        return f"it would be in the year {middle.year}"
    if all(time.isoformat().startswith(_UNSET_CLOCKS) for time in times):
        return f"{middle.date()} is what a clock shows before it is set"
    steps = [later - earlier for earlier, later in pairwise(sorted(set(times)))]
    if not candidate.is_text and len(steps) > 1 and median_low(steps) > _YEAR:
        return "its samples would be years apart, so it is more likely a counter"
    return ""


def _contradicted_by(candidate: TimeCandidate, others: Sequence[TimeCandidate]) -> TimeCandidate | None:
    """Of a time that is far from all the others: one of those that is more credible."""
    if any(candidate.distance(other) <= _FAR for other in others):
        return None
    for other in others:
        is_running = len(set(present(other.moments))) > 1
        is_confirmed = any(third is not other and other.distance(third) <= _FAR for third in others)
        if candidate.is_text:
            if is_confirmed and other.named >= max(candidate.named, _CLEAR_NAME):
                return other
        elif (other.is_text or is_confirmed) and (is_running or other.named >= min(candidate.named, _CLEAR_NAME)):
            return other
    return None


def _with_certainty(candidate: TimeCandidate, others: Sequence[TimeCandidate]) -> TimeCandidate:
    times = present(candidate.moments)
    missing = len(candidate.moments) - len(times)
    is_clear, is_running = candidate.named >= _CLEAR_NAME, len(set(times)) > 1
    agreeing = next((other for other in others if candidate.distance(other) < timedelta(minutes=1)), None)
    if missing:
        verdict = Certainty.UNSURE, f"{missing:,} of {len(candidate.moments):,} samples lack it, and will be rejected"
    elif is_clear and is_running:
        verdict = Certainty.SURE, f"it keeps the readings of {len(times):,} samples apart"
    elif is_clear and agreeing:
        verdict = Certainty.SURE, f"{pointer_to(agreeing.field.keys)} agrees"
    elif is_clear:
        verdict = Certainty.LIKELY, "its name says so, but the samples show only one time"
    elif is_running:
        verdict = Certainty.LIKELY, "it keeps the readings apart, but its name is not clear"
    else:
        verdict = Certainty.UNSURE, "its name is not clear, and the samples show only one time"
    return replace(candidate, field=replace(candidate.field, certainty=verdict[0], reason=verdict[1]))

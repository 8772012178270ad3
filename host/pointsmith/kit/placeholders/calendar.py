"""Calendar expressions, such as `previous_day + 6 * hour`: parsed once, and evaluated against a clock and a zone."""

import re
from calendar import monthrange
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from pointsmith.base.errors import did_you_mean
from pointsmith.base.times import parse_iso, to_datetime

_ELAPSED = {"millisecond": 0.001, "second": 1, "minute": 60, "hour": 3600}
_DAYS = {"day": 1, "week": 7}
_MONTHS = {"month": 1, "quarter": 3, "year": 12}
UNITS = (*_ELAPSED, *_DAYS, *_MONTHS)

_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DIRECTIONS = {"previous": -1, "current": 0, "next": 1}
_DAY_KINDS = {"working_day": range(5), "vacation_day": range(5, 7)}
_ALIASES = {
    "time": "now",
    "today": "current_day",
    "yesterday": "previous_day",
    "tomorrow": "next_day",
    "first_day": "current_month",
    **{day[:3]: day for day in _WEEKDAYS},
}
_KEYWORDS = {
    "now",
    "current_working_day",
    *_WEEKDAYS,
    *(f"{which}_{unit}" for which in _DIRECTIONS for unit in UNITS[2:]),
    *(f"{which}_{kind}" for which in ("previous", "next", "first", "last") for kind in _DAY_KINDS),
}

_LITERAL = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d(?!\s*[*\d]))?)?"
_START = re.compile(rf"\s*(?:(?P<literal>{_LITERAL})|(?P<keyword>[a-z_]+))\s*", re.IGNORECASE)
_STEP = re.compile(r"([+-])\s*(\d{1,9})\s*\*?\s*([a-z]+)\s*", re.IGNORECASE)


@dataclass(frozen=True)
class CalendarExpression:
    """A time such as `previous_day + 2 * HOUR`, which is worked out from the present one."""

    start: str | datetime
    steps: tuple[tuple[int, str], ...] = ()

    @classmethod
    def parse(cls, text: str) -> "CalendarExpression":
        """Raises ValueError, with the position."""
        if not (match := _START.match(text)):
            raise _mistake(text, 0, "expected a keyword such as now or previous_day, or a date such as 2024-01-31")
        start: str | datetime
        if match["literal"]:
            try:
                start = parse_iso(match["literal"])
            except ValueError as error:
                raise _mistake(text, match.start("literal"), str(error)) from None
        else:
            keyword = match["keyword"].lower()
            start = _ALIASES.get(keyword, keyword)
            if start not in _KEYWORDS:
                hint = did_you_mean(keyword, sorted({*_KEYWORDS, *_ALIASES}))
                raise _mistake(text, match.start("keyword"), f"there is no keyword {keyword!r}.{hint}")
        steps, position = [], match.end()
        while position < len(text):
            if not (match := _STEP.match(text, position)):
                raise _mistake(text, position, "expected a step such as - 2 * day")
            try:
                steps.append((int(match[1] + match[2]), unit_named(match[3])))
            except ValueError as error:
                raise _mistake(text, match.start(3), str(error)) from None
            position = match.end()
        return cls(start, tuple(steps))

    def at(self, now: int, zone: ZoneInfo) -> datetime:
        """Its time in `zone`, when the clock reads `now` microseconds since 1970."""
        if isinstance(self.start, str):
            moment = _keyword_time(self.start, to_datetime(now).astimezone(zone))
        else:
            moment = self.start.astimezone(zone) if self.start.tzinfo else self.start.replace(tzinfo=zone)
        for count, unit in self.steps:
            moment = shift(moment, count, unit)
        return moment


def unit_named(name: str) -> str:
    unit = name.lower().removesuffix("s")
    if unit not in UNITS:
        raise ValueError(f"there is no unit {name!r}. The units are {', '.join(UNITS)}")
    return unit


def shift(moment: datetime, count: int, unit: str) -> datetime:
    """Hours and less are elapsed time. Days and more keep the time of day, across a change of the clocks."""
    try:
        if unit in _ELAPSED:
            return (moment.astimezone(UTC) + timedelta(seconds=_ELAPSED[unit]) * count).astimezone(moment.tzinfo)
        if unit in _DAYS:
            return moment + timedelta(days=count * _DAYS[unit])
        year, month = divmod(moment.year * 12 + moment.month - 1 + count * _MONTHS[unit], 12)
        return moment.replace(year=year, month=month + 1, day=min(moment.day, monthrange(year, month + 1)[1]))
    except (OverflowError, ValueError):
        raise ValueError(f"{count:+} * {unit} leaves the years 1 to 9999") from None


def _keyword_time(keyword: str, now: datetime) -> datetime:
    if keyword == "now":
        return now
    today = _start_of("day", now)
    if keyword in _WEEKDAYS:
        return _nearest_day(today, -1, [_WEEKDAYS.index(keyword)])
    which, _, what = keyword.partition("_")
    if what not in _DAY_KINDS:
        return shift(_start_of(what, now), _DIRECTIONS[which], what)
    month = _start_of("month", now)
    first_candidate, direction = {
        "previous": (shift(today, -1, "day"), -1),
        "current": (today, -1),
        "next": (shift(today, 1, "day"), 1),
        "first": (month, 1),
        "last": (shift(shift(month, 1, "month"), -1, "day"), -1),
    }[which]
    return _nearest_day(first_candidate, direction, _DAY_KINDS[what])


def _nearest_day(day: datetime, direction: int, weekdays: range | list[int]) -> datetime:
    while day.weekday() not in weekdays:
        day = shift(day, direction, "day")
    return day


def _start_of(unit: str, moment: datetime) -> datetime:
    moment = moment.replace(second=0, microsecond=0)
    if unit in _ELAPSED:
        return moment if unit == "minute" else moment.replace(minute=0)
    day = moment.replace(hour=0, minute=0, fold=0)
    if unit in _DAYS:
        return day if unit == "day" else _nearest_day(day, -1, [0])
    return day.replace(day=1, month=day.month - (day.month - 1) % _MONTHS[unit])


def _mistake(text: str, position: int, what: str) -> ValueError:
    return ValueError(f"in the calendar expression {text!r}, at character {position + 1}: {what}")

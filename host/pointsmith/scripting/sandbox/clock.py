"""`datetime` methods that would read the machine's clock or zone read the job's, so that runs can be repeated.

Those that read or write text go through the host's time parser and its check of patterns.
"""

from datetime import UTC, date, datetime, time, timezone, tzinfo
from functools import partial
from types import BuiltinMethodType
from typing import Any

from pointsmith.base.times import (
    check_codes_for_writing,
    codes_reader,
    in_utc,
    parse_iso,
    parse_iso_date,
    to_datetime,
)
from pointsmith.scripting import dates


def _in_utc(moment: datetime) -> datetime:
    return in_utc(moment, dates.calendar.zone, dates.calendar.pick)


def _astimezone(moment: datetime, tz: tzinfo | None = None) -> datetime:
    moment = _in_utc(moment)
    # A fixed offset, since a ZoneInfo has methods that open files.
    local = moment.astimezone(dates.calendar.zone)
    return moment.astimezone(tz or timezone(local.utcoffset(), local.tzname()))  # type: ignore[arg-type]


def _now(tz: tzinfo | None = None) -> datetime:
    return _astimezone(to_datetime(dates.calendar.now()), tz)


def _fromtimestamp(timestamp: float, tz: tzinfo | None = None) -> datetime:
    return _astimezone(dates.DateFromUnixTime(timestamp), tz)


def _strftime(moment: date | time, format: str) -> str:
    check_codes_for_writing(format)
    return moment.strftime(format)


_OF_CLASS: dict[tuple[type, str], Any] = {
    (datetime, "now"): _now,
    (datetime, "today"): _now,
    (datetime, "utcnow"): lambda: _now(UTC),
    (datetime, "fromtimestamp"): _fromtimestamp,
    (datetime, "utcfromtimestamp"): dates.DateFromUnixTime,
    (datetime, "fromisoformat"): parse_iso,
    (datetime, "strptime"): lambda text, format: codes_reader(format).parse(text),
    (date, "fromisoformat"): parse_iso_date,
    (date, "today"): lambda: _now().date(),
    (date, "fromtimestamp"): lambda timestamp: _fromtimestamp(timestamp).date(),
}
_OF_INSTANCE: dict[str, Any] = {
    "astimezone": _astimezone,
    "strftime": _strftime,
    "timestamp": lambda moment: _in_utc(moment).timestamp(),
}


def on_job_clock(method: Any) -> Any:
    """The replacement for such a method, or else what was passed."""
    if any(method is each for each in (datetime.astimezone, datetime.timestamp, date.strftime, time.strftime)):
        return _OF_INSTANCE[method.__name__]
    if not isinstance(method, BuiltinMethodType):
        return method
    owner, name = method.__self__, method.__name__
    if isinstance(owner, date | time) and name in _OF_INSTANCE:
        return partial(_OF_INSTANCE[name], owner)
    return _OF_CLASS.get((owner, name), method) if isinstance(owner, type) else method

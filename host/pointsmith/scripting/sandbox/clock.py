"""`datetime` methods that would read the machine's clock or zone read the job's, so that runs can be repeated."""

from datetime import UTC, date, datetime, timezone, tzinfo
from functools import partial
from types import BuiltinMethodType
from typing import Any

from pointsmith.records.times import in_utc, to_datetime
from pointsmith.scripting import dates


def _astimezone(moment: datetime, tz: tzinfo | None = None) -> datetime:
    moment = in_utc(moment, dates.calendar.zone)
    # A fixed offset, since a ZoneInfo has methods that open files.
    local = moment.astimezone(dates.calendar.zone)
    return moment.astimezone(tz or timezone(local.utcoffset(), local.tzname()))  # type: ignore[arg-type]


def _now(tz: tzinfo | None = None) -> datetime:
    return _astimezone(to_datetime(dates.calendar.now()), tz)


def _fromtimestamp(timestamp: float, tz: tzinfo | None = None) -> datetime:
    return _astimezone(dates.DateFromUnixTime(timestamp), tz)


_OF_CLASS: dict[tuple[type, str], Any] = {
    (datetime, "now"): _now,
    (datetime, "today"): _now,
    (datetime, "utcnow"): lambda: _now(UTC),
    (datetime, "fromtimestamp"): _fromtimestamp,
    (datetime, "utcfromtimestamp"): dates.DateFromUnixTime,
    (date, "today"): lambda: _now().date(),
    (date, "fromtimestamp"): lambda timestamp: _fromtimestamp(timestamp).date(),
}
_OF_INSTANCE: dict[str, Any] = {
    "astimezone": _astimezone,
    "timestamp": lambda moment: in_utc(moment, dates.calendar.zone).timestamp(),
}


def on_job_clock(method: Any) -> Any:
    """The replacement for such a method, or else what was passed."""
    if method is datetime.astimezone or method is datetime.timestamp:
        return _OF_INSTANCE[method.__name__]
    if not isinstance(method, BuiltinMethodType):
        return method
    owner, name = method.__self__, method.__name__
    if isinstance(owner, datetime) and name in _OF_INSTANCE:
        return partial(_OF_INSTANCE[name], owner)
    return _OF_CLASS.get((owner, name), method) if isinstance(owner, type) else method

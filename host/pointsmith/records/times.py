"""Times are whole microseconds since 1970, UTC."""

import time
from datetime import UTC, datetime, timedelta, tzinfo

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)


def clock() -> int:
    return time.time_ns() // 1000


def to_micros(moment: datetime) -> int:
    return (moment - EPOCH) // MICROSECOND


def to_datetime(micros: int) -> datetime:
    return EPOCH + MICROSECOND * micros


def in_utc(moment: datetime, zone: tzinfo) -> datetime:
    """A time with no offset is in `zone`. If it occurs twice it is the earlier, unless its `fold` says otherwise."""
    try:
        if moment.tzinfo is not None:
            return moment.astimezone(UTC)
        instant = moment.replace(tzinfo=zone).astimezone(UTC)
        exists = instant.astimezone(zone).replace(tzinfo=None) == moment
    except OverflowError:
        raise ValueError(f"{moment} is outside the years 1 to 9999 in UTC") from None
    if not exists:
        raise ValueError(f"the time {moment} does not exist in {zone}: the clocks went forward over it")
    return instant


def iso(moment: datetime) -> str:
    """A UTC datetime as ISO 8601, with a fraction only if it has one."""
    return moment.isoformat().replace("+00:00", "Z")


EARLIEST = to_micros(datetime.min.replace(tzinfo=UTC))
LATEST = to_micros(datetime.max.replace(tzinfo=UTC))

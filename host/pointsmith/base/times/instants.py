"""Times are whole microseconds since 1970, UTC."""

import time
from datetime import UTC, datetime, timedelta

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)


def clock() -> int:
    """The present time, in microseconds since 1970."""
    return time.time_ns() // 1000


def to_micros(moment: datetime) -> int:
    """An aware time as microseconds since 1970."""
    return (moment - EPOCH) // MICROSECOND


def to_datetime(micros: int) -> datetime:
    """Microseconds since 1970 as a time in UTC."""
    return EPOCH + MICROSECOND * micros


def iso(moment: datetime) -> str:
    """A UTC datetime as ISO 8601, with a fraction only if it has one."""
    return moment.isoformat().replace("+00:00", "Z")


EARLIEST = to_micros(datetime.min.replace(tzinfo=UTC))
LATEST = to_micros(datetime.max.replace(tzinfo=UTC))

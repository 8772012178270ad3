"""Where a window starts and ends."""

from datetime import date, datetime, time
from functools import lru_cache
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc

from pointsmith.kit import to_datetime, to_micros
from pointsmith_plugins.transforms.common import DAY, NEVER

_MONDAY = date(2000, 1, 3)
"""Windows are counted from here, as by SQL's time_bucket, so that weeks start on a Monday."""
_ORIGIN = 946_857_600_000_000
_UNITS = {"d": DAY, "h": 3_600_000_000, "m": 60_000_000, "s": 1_000_000, "ms": 1000, "us": 1}


class Buckets:
    """Whole days go from midnight to midnight in the zone, be that 23 hours or 25. Other lengths go by UTC."""

    def __init__(self, length: int, zone: ZoneInfo) -> None:
        self.length, self._zone = length, zone
        self.in_days = not length % DAY
        self.label = next(f"{length // size}{unit}" for unit, size in _UNITS.items() if not length % size)
        self._latest = 0, 0

    def around(self, moment: int) -> tuple[int, int]:
        """The start, and the end, which belongs to the next."""
        if not self.in_days:
            start = moment - (moment - _ORIGIN) % self.length
            return start, start + self.length
        if not self._latest[0] <= moment < self._latest[1]:
            day, days = to_datetime(moment).astimezone(self._zone).toordinal(), self.length // DAY
            day -= (day - _MONDAY.toordinal()) % days
            if moment >= _midnight(day + days, self._zone):  # The clocks were put back across midnight.
                day += days
            self._latest = _midnight(day, self._zone), _midnight(day + days, self._zone)
        return self._latest

    def starts(self, moments: pa.Array) -> pa.Array:
        """The start around each, for windows that are not `in_days`."""
        origin = self.around(NEVER)[0]  # Arrow's division rounds towards zero, so nothing may be before it.
        return pc.add(pc.multiply(pc.divide(pc.subtract(moments, origin), self.length), self.length), origin)


@lru_cache(maxsize=1024)
def _midnight(day: int, zone: ZoneInfo) -> int:
    return to_micros(datetime.combine(date.fromordinal(day), time(), zone))

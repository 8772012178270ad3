"""What the four transforms share."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from pointsmith import GOOD, Step, TransformSettings

DAY = 86_400_000_000
ON_TIME, AHEAD, FAR_AHEAD = TRACKS = range(3)
"""A series' times are followed apart by how far they are ahead of their arrival, or a stray one would make all later
ones late. With three, a device whose clock is always some hours ahead is not harmed by a point from 2099."""
NEVER = -(2**62)
"""A time before all others."""
_TOLERANCE = 60_000_000
LONGEST = 3660 * 86_400
"""For a setting that is a length of time, in seconds."""


class SeriesSettings(TransformSettings):
    max_series: int = Field(
        default=1_000_000, gt=0, description="The most series that it follows. Further ones pass as they are."
    )

    def has_room(self, step: Step, followed: int, points: int) -> bool:
        """For a new series. Its points are counted if there is none."""
        if followed >= self.max_series:
            step.skip(f"points of new series, past a transform's max_series ({self.max_series:,})", points, warn=True)
        return followed < self.max_series


def micros(seconds: float) -> int:
    """A length of time never rounds to none."""
    return max(round(seconds * 1_000_000), int(seconds > 0))


def track_of(lead: int) -> int:
    """`lead` is how far a time is ahead of its arrival."""
    return ON_TIME if lead <= _TOLERANCE else AHEAD if lead <= DAY else FAR_AHEAD


def previous(latest: Sequence[Any], track: int, lead: int) -> Any:
    """The point to compare with, or None. `latest` has one for each track, which starts with its time and its lead.

    A clock at the border of two tracks is now in one and now in the other, so a point with a like lead counts too.
    """
    found = latest[track]
    if latest[AHEAD] or track != ON_TIME:
        for other in latest:
            if other and abs(other[1] - lead) < _TOLERANCE / 2 and (not found or other[0] > found[0]):
                found = other
    return found


def as_array(numbers: Any, arrow_type: pa.DataType) -> pa.Array:
    """An `array` or a `memoryview`, without a copy."""
    return pa.Array.from_buffers(arrow_type, len(numbers), [None, pa.py_buffer(numbers)])


def good_numbers(points: pa.Table) -> pa.Table:
    """Booleans count as 1 and 0."""
    wanted = pc.and_(points["value"].is_valid(), pc.equal(points["quality"], pa.scalar(GOOD, pa.uint8())))
    return points.select(
        ["entity", "name", "tags", "time", "value", "replaces", "message", "row", "clock", "arrival"]
    ).filter(wanted)

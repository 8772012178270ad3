"""What the four transforms share."""

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from pointsmith import GOOD, Step, TransformSettings

DAY = 86_400_000_000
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


def is_ahead(time: int, arrival: int) -> bool:
    """Such times are followed apart from a series' others, or one point from 2099 would make all later ones late."""
    return time > arrival + DAY


def good_numbers(points: pa.Table) -> pa.Table:
    """Booleans count as 1 and 0."""
    wanted = pc.and_(points["value"].is_valid(), pc.equal(points["quality"], pa.scalar(GOOD, pa.uint8())))
    return points.select(
        ["entity", "name", "tags", "time", "value", "replaces", "message", "row", "clock", "arrival"]
    ).filter(wanted)

"""How fast a counter grows."""

import pyarrow as pa
from pydantic import Field

from pointsmith import Duration, Step, Transform
from pointsmith.kit import BySeries
from pointsmith_plugins.transforms.common import (
    LONGEST,
    TRACKS,
    SeriesSettings,
    good_numbers,
    micros,
    previous,
    track_of,
)


class RateSettings(SeriesSettings):
    per: Duration = Field(default=1.0, gt=0, le=LONGEST, description="The rate is the growth in this much time.")


class Rate(Transform[RateSettings]):
    """Its state is the time, lead and value of each series' latest point in each track."""

    def apply(self, step: Step) -> pa.Table:
        by_series, per = BySeries(good_numbers(step.points)), micros(self.settings.per)
        columns = [by_series.numbers(name) for name in ("time", "value", "arrival", "row")]
        for key, start, stop in by_series:
            latest = self.state.get(key)
            if latest is None and not self.settings.has_room(step, len(self.state), stop - start):
                continue
            latest = latest or [None] * len(TRACKS)
            entity, name, tags = BySeries.series(key)
            name += ".rate"
            for time, value, arrival, row in zip(*(column[start:stop] for column in columns), strict=True):
                track = track_of(lead := time - arrival)
                if before := previous(latest, track, lead):
                    if time <= before[0]:
                        step.skip("points for a rate that are no newer than their series' latest")
                        continue
                    growth = value - before[2] if value >= before[2] else max(value, 0.0)
                    step.write(entity, name, tags, time, growth * per / (time - before[0]), row=row)
                latest[track] = time, lead, value
            self.state[key] = latest
        return step.points

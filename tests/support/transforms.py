"""Gives points straight to transforms. Times are seconds from `ZERO`, a midnight in UTC."""

from datetime import UTC, datetime, timedelta

from pointsmith import Point
from pointsmith.base.times import to_micros
from pointsmith.jobs.loader import load_processing
from pointsmith.testing.contracts.transform import TransformRig

ZERO = datetime(2024, 3, 1, tzinfo=UTC)


def at(time):
    return time if isinstance(time, datetime) else ZERO + timedelta(seconds=time)


class Transforms(TransformRig):
    def __init__(self, *transforms, saved=None, **settings):
        super().__init__(load_processing({"process": {"type": "skip"}, "transforms": transforms, **settings}), saved)

    def send(self, *readings, arrival=None, entity="a", name="v", **fields):
        """One step, with a message for each (time, value). By default each arrives at its own time."""
        points = [Point(entity=entity, name=name, time=at(time), value=value, **fields) for time, value in readings]
        self.step([(to_micros(point.time if arrival is None else at(arrival)), [point]) for point in points])
        return self

    def until(self, time, is_end=False):
        self.tick(to_micros(at(time)), is_end=is_end)
        return self

    def end(self):
        return self.until(datetime(2025, 1, 1, tzinfo=UTC), is_end=True)

    def written(self, name, entity="a"):
        """Each (time, value) in the order written, revisions too."""
        points = (point for point in self.points if (point.entity, point.name) == (entity, name))
        return [((point.time - ZERO).total_seconds(), point.value) for point in points]

    def stored(self, name, entity="a"):
        """As a sink has them, by time. Only a revision may take another point's place."""
        found = {}
        for point in self.points:
            if (point.entity, point.name) == (entity, name):
                time = (point.time - ZERO).total_seconds()
                assert bool(point.replaces) == (time in found), point
                found[time] = point.value
        return found

"""Says when an entity stops sending, and when it is back."""

from bisect import bisect_left
from fnmatch import fnmatchcase

import pyarrow as pa
from pydantic import Field

from pointsmith import Duration, Step, Transform
from pointsmith.kit import BySeries, Deadlines
from pointsmith_plugins.transforms.common import LONGEST, SeriesSettings, micros


class SilenceSettings(SeriesSettings):
    after: Duration = Field(gt=0, le=LONGEST, description="An entity is silent when no point has come for so long.")
    name: str = Field(default="silent", min_length=1, description="The name of the points that it writes.")


class Silence(Transform[SilenceSettings]):
    """Its state has, for each entity, when its last point arrived and whether it is silent."""

    watches = True  # A value that a deadband drops is still a sign of life.

    def state_version(self) -> str:
        return self.settings.name

    def start(self) -> None:
        self._after = micros(self.settings.after)
        self._deadlines = Deadlines()
        for entity, (heard, silent) in list(self.state.items()):
            if not any(fnmatchcase(entity, glob.replace("[", "[[]")) for glob in self.settings.entities):
                del self.state[entity]  # It is no longer watched, and would seem silent.
            elif not silent:
                self._deadlines.set(entity, heard + self._after)

    def apply(self, step: Step) -> pa.Table:
        by_entity = BySeries(step.points, whole_entities=True)
        clocks, arrivals, rows = map(by_entity.numbers, ("clock", "arrival", "row"))
        for entity, at, stop in by_entity:
            known = self.state.get(entity)
            if known is None and not self.settings.has_room(step, len(self.state), stop - at):
                continue
            heard, silent = known or (arrivals[at], False)
            while at < stop:
                if not silent and clocks[at] >= heard + self._after:
                    silent = self._fall_silent(step, entity, heard)
                if silent:
                    step.write(entity, self.settings.name, "{}", arrivals[at], False, row=rows[at])
                unbroken = bisect_left(clocks, clocks[at] + self._after, at, stop)
                heard, silent, at = max(heard, *arrivals[at:unbroken]), False, unbroken
            self.state[entity] = heard, False
            self._deadlines.set(entity, heard + self._after)
        while (overdue := self._deadlines.pop(step.clock)) is not None:
            heard = self.state[overdue][0]
            self.state[overdue] = heard, self._fall_silent(step, overdue, heard)
        return step.points

    def due(self) -> int | None:
        return self._deadlines.earliest()

    def _fall_silent(self, step: Step, entity: str, heard: int) -> bool:
        step.write(entity, self.settings.name, "{}", heard + self._after, True, due=heard + self._after)
        return True

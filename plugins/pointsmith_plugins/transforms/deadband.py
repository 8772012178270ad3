"""Drops the points that say nothing new."""

import math
from bisect import bisect_right, insort
from operator import itemgetter
from typing import Annotated, Any

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import AfterValidator, Field

from pointsmith import Duration, JobContext, Step, Transform
from pointsmith.kit import BySeries
from pointsmith_plugins.transforms.common import LONGEST, TRACKS, SeriesSettings, micros, previous, track_of

_MOST_EARLIER = 256


def _check_change(text: str) -> str:
    try:
        if 0 <= float(text.strip().removesuffix("%")) < math.inf:
            return text.strip()
    except ValueError:
        pass
    raise ValueError(f'{text!r} is not an amount of 0 or more, such as 0.5, or a percentage, such as "2%"')


class DeadbandSettings(SeriesSettings):
    change: Annotated[str, AfterValidator(_check_change)] = Field(
        default="0",
        json_schema_extra={"type": ["number", "string"]},
        description="A number is kept if it is more than this from the last that was kept: an amount, or such as `2%`.",
    )
    heartbeat: Duration | None = Field(
        default=None, gt=0, le=LONGEST, description="A point this long after the last that was kept is kept too."
    )


class Deadband(Transform[DeadbandSettings]):
    """Its state is the time, lead, value and quality of the last point that each series kept in each track.

    Where points come again, as in overlapping polls, it also has the ones kept before, to judge those as it did.
    """

    def __init__(self, settings: DeadbandSettings, job: JobContext) -> None:
        super().__init__(settings, job)
        size = float(settings.change.removesuffix("%"))
        self._amount, self._share = (0.0, size / 100) if settings.change.endswith("%") else (size, 0.0)
        self._heartbeat = micros(settings.heartbeat) if settings.heartbeat else math.inf

    def apply(self, step: Step) -> pa.Table:
        by_series = BySeries(step.points)
        columns: list[Any] = [_values(by_series), by_series.column("replaces").to_pylist()]
        columns += [by_series.numbers(name) for name in ("time", "quality", "arrival", "row")]
        dropped = []
        for key, start, stop in by_series:
            saved = self.state.get(key)
            if saved is None and not self.settings.has_room(step, len(self.state), stop - start):
                continue
            kept: list[Any] = saved[0] if saved else [None] * len(TRACKS)
            earlier: list[Any] = saved[1] if saved else []
            changed = False
            for value, revises, time, quality, arrival, row in zip(
                *(each[start:stop] for each in columns), strict=True
            ):
                track = track_of(lead := time - arrival)
                last = previous(kept, track, lead)
                if is_old := last and time < last[0]:
                    place = bisect_right(earlier, time, key=itemgetter(0))
                    last = earlier[place - 1] if place else None
                if last and not revises and self._is_same(last, time, value, quality):
                    dropped.append(row)
                elif not is_old:
                    kept[track], changed = (time, lead, value, quality), True
                    if step.replaces_duplicates:
                        insort(earlier, kept[track], key=itemgetter(0))
                        del earlier[:-_MOST_EARLIER]
            if changed:
                self.state[key] = kept, earlier if step.replaces_duplicates else []
        step.skip("points within their deadband", len(dropped))
        if not dropped:
            return step.points
        return step.points.filter(pc.invert(pc.is_in(step.points["row"], pa.array(dropped, pa.int64()))))

    def _is_same(self, last: tuple[int, int, Any, int], time: int, value: Any, quality: int) -> bool:
        since, _, before, quality_before = last
        if quality != quality_before or time - since >= self._heartbeat:
            return False
        if type(value) is float and type(before) is float:
            return abs(value - before) <= self._amount + self._share * abs(before)
        return bool(value == before)


def _values(by_series: BySeries) -> list[Any]:
    """Numbers as floats, and all else as text or None, for which any change counts."""
    numbers, kinds = by_series.column("value"), by_series.column("type").cast(pa.string())
    flags = pc.if_else(pc.equal(kinds, "boolean"), numbers.cast(pa.string()), None)
    texts = pc.coalesce(by_series.column("text"), flags)
    values: list[Any] = numbers.to_pylist()
    for index, text in zip(
        pc.indices_nonzero(texts.is_valid()).to_pylist(), texts.drop_null().to_pylist(), strict=True
    ):
        values[index] = text
    return values

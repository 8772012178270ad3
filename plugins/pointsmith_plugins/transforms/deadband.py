"""Drops the points that say nothing new."""

import math
from typing import Annotated, Any

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import AfterValidator, Field

from pointsmith import Duration, JobContext, Step, Transform
from pointsmith.kit import BySeries
from pointsmith_plugins.transforms.common import LONGEST, SeriesSettings, is_ahead, micros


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
    """Its state is the time, value and quality of the last point that each series kept."""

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
            kept = self.state.get(key)
            if kept is None and not self.settings.has_room(step, len(self.state), stop - start):
                continue
            kept, changed = kept or [None, None], False
            for value, revises, time, quality, arrival, row in zip(
                *(each[start:stop] for each in columns), strict=True
            ):
                ahead = is_ahead(time, arrival)
                last = kept[ahead]
                if last and time < last[0]:
                    continue  # There is no telling what came before it.
                if last and not revises and self._is_same(last, time, value, quality):
                    dropped.append(row)
                else:
                    kept[ahead], changed = (time, value, quality), True
            if changed:
                self.state[key] = kept
        step.skip("points within their deadband", len(dropped))
        if not dropped:
            return step.points
        return step.points.filter(pc.invert(pc.is_in(step.points["row"], pa.array(dropped, pa.int64()))))

    def _is_same(self, last: tuple[int, Any, int], time: int, value: Any, quality: int) -> bool:
        since, before, quality_before = last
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

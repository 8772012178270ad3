"""Sums up each series over windows of its own time stamps.

Points are taken in runs: those of one series that follow each other in time, within one window. So the work for each
point is Arrow's sorting and the built-in `min` and `max`, and the results do not depend on where a step ends.
"""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BeforeValidator, Field

from pointsmith import Duration, Step, Transform
from pointsmith.kit import BySeries, Deadlines
from pointsmith_plugins.transforms import summaries
from pointsmith_plugins.transforms.buckets import Buckets
from pointsmith_plugins.transforms.common import (
    AHEAD,
    DAY,
    FAR_AHEAD,
    LONGEST,
    ON_TIME,
    TRACKS,
    SeriesSettings,
    micros,
    track_of,
)
from pointsmith_plugins.transforms.summaries import CLOSED, FINAL, OPEN, REOPENED, Function, Summary
from pointsmith_plugins.transforms.window_points import FIRST_TIME, LAST_TIME, WindowPoints

_TOO_LATE = "points that came too late for their window (see revise_for and max_windows)"
_NEVER = -(2**62)
_CHUNK_POINTS = 64
_RETIRED_SHARE = 8
"""With room to spare, old windows wait to be forgotten together, until they are one in so many of their series."""


class WindowSettings(SeriesSettings):
    every: Duration = Field(gt=0, le=LONGEST, description="The windows' length. Whole days follow the job's zone.")
    functions: Annotated[
        list[Function],
        BeforeValidator(
            lambda value: [value] if isinstance(value, str) else value, json_schema_input_type=Function | list[Function]
        ),
    ] = Field(default=["mean"], min_length=1, description="What is written for each. Default: the mean.")
    grace: Duration = Field(default=10.0, le=LONGEST, description="How long a window stays open after its end.")
    revise_for: Duration = Field(
        default=3600.0, le=LONGEST, description="How long after that a late point still revises it."
    )
    keep_input: bool = Field(default=True, description="With `false`, the raw points are dropped, all but text.")
    max_windows: int = Field(
        default=1_000_000, gt=0, description="The most windows in memory. Past it, the oldest cannot be revised."
    )


@dataclass(slots=True)
class _Series:
    """All this follows from its saved windows. `latest` and `final_before` have a time for each track."""

    key: str
    starts: list[int] = field(default_factory=list)
    """Of its windows, in order."""
    open: dict[int, int] = field(default_factory=dict)
    """The end of each open window, by its start."""
    latest: list[int] = field(default_factory=lambda: [_NEVER] * len(TRACKS))
    final_before: list[int] = field(default_factory=lambda: [_NEVER] * len(TRACKS))
    arrival: int = _NEVER


class Window(Transform[WindowSettings]):
    """Its state has a `Summary` under "START KEY", and where they are needed, the points under "N:START KEY"."""

    def state_version(self) -> str:
        buckets = Buckets(micros(self.settings.every), self.job.timezone)
        return f"{buckets.label} {self.job.timezone}" if buckets.in_days else buckets.label

    def start(self) -> None:
        settings = self.settings
        self._buckets = Buckets(micros(settings.every), self.job.timezone)
        self._suffixes = {function: f".{function}_{self._buckets.label}" for function in settings.functions}
        self._weighs_time = "time_weighted_mean" in settings.functions
        self._grace, self._silence = micros(settings.grace), micros(settings.every) + micros(settings.grace)
        self._too_late = self._grace + micros(settings.revise_for)
        self._series: dict[str, _Series] = {}
        self._deadlines = Deadlines()
        for name, saved in self.state.items():
            start, _, key = name.partition(" ")
            if ":" not in start:
                self._restore(self._series.setdefault(key, _Series(key)), int(start), Summary(*saved))
        for series in self._series.values():
            self._watch(series)

    def apply(self, step: Step) -> pa.Table:
        points, passed = WindowPoints(step), list[int]()
        is_ordinary = points.are_ordinary and not (step.replaces_duplicates or self._weighs_time)
        for key, start, stop in points.by_series:
            if (series := self._series.get(key)) is None:
                if not self.settings.has_room(step, len(self._series), stop - start):
                    passed += points.rows[start:stop]
                    continue
                series = self._series[key] = _Series(key)
            if is_ordinary:
                start = self._take_in_order(step, series, points, start, stop)
            while start < stop:
                start = self._take_run(step, series, points, start, stop)
            self._watch(series)
        while (silent := self._deadlines.pop(step.clock)) is not None:
            self._close_all(step, self._series[silent])
        for series in [self._series[key] for key in self._deadlines] if step.end is not None else ():
            for start, end in sorted(series.open.items()):
                if step.end is not None and end <= step.end:
                    self._close(step, series, start)
            self._watch(series)
        if self.settings.keep_input:
            return step.points
        is_passed = pc.is_in(step.points["row"], pa.array(passed, pa.int64()))
        return step.points.filter(pc.or_(step.points["text"].is_valid(), is_passed))

    def restate(self, step: Step) -> None:
        for series in self._series.values():
            for start in series.starts:
                if self._summary(series, start).status == CLOSED:
                    self._close(step, series, start, due=_NEVER)

    def due(self) -> int | None:
        return self._deadlines.earliest()

    def _take_in_order(self, step: Step, series: _Series, points: WindowPoints, first: int, stop: int) -> int:
        """A quicker `_take_run`, for as long as the series just goes on: in order, on time and never silent."""
        times, latest, open_ends, state, at = points.times, series.latest, series.open, self.state, first
        if times[first] < latest[ON_TIME] or latest[AHEAD] != _NEVER or latest[FAR_AHEAD] != _NEVER:
            return first
        if stop > first + 1:
            stop = min(stop, points.next_turn(first))
        arrival, has_added = series.arrival if open_ends else max(series.arrival, points.arrivals[first]), False
        while at < stop:
            start, end = self._buckets.around(times[at])
            until = stop if times[stop - 1] < end else bisect_left(times, end, at, stop)
            saved = state.get(name := f"{start} {series.key}")
            if points.clocks[until - 1] >= arrival + self._silence or (saved and (saved[0] != OPEN or saved[3])):
                break
            if not saved:
                if len(state) >= self.settings.max_windows:
                    break
                saved, open_ends[start], has_added = (OPEN, end, _NEVER, 0, *summaries.EMPTY), end, True
                series.starts.append(start)
            series.arrival = arrival = max(arrival, points.latest_arrival(at, until))
            state[name] = summaries.extended(saved, times[at:until], points.values[at:until], OPEN, arrival, 0)
            at = until
        if at > first:
            latest[ON_TIME] = times[at - 1]
            if len(open_ends) > 1:
                self._close_passed(step, series, points, first, at)
            if has_added:
                self._retire(series, ON_TIME)
        return at

    def _take_run(self, step: Step, series: _Series, points: WindowPoints, at: int, stop: int) -> int:
        """Takes the run that starts at `at`, and returns where the next one does."""
        times, clock = points.times, points.clocks[at]
        if series.open and clock >= series.arrival + self._silence:
            self._close_all(step, series)
        if not FIRST_TIME <= times[at] < LAST_TIME:
            step.skip("points for a window whose times are at the ends of the calendar", warn=True)
            return at + 1
        start, end = self._buckets.around(times[at])
        track = track_of(start - points.arrivals[at])
        lateness = series.latest[track] - end
        if stop > at + 1:
            stop = bisect_left(times, end, at, min(stop, points.next_turn(at)))
            stop = bisect_left(points.clocks, clock + self._silence, at, stop)
            if track != ON_TIME:
                stop = next((i for i in range(at, stop) if track_of(start - points.arrivals[i]) != track), stop)
            if lateness >= self._grace:  # Each message gives one revision.
                stop = bisect_right(points.messages, points.messages[at], at, stop)
        name = f"{start} {series.key}"
        saved = self.state.get(name)
        if lateness >= self._too_late or start < series.final_before[track] or (saved and saved[0] == FINAL):
            step.skip(_TOO_LATE, stop - at, warn=True)
            return stop
        if not self._add(step, series, name, saved or Summary(OPEN, end, _NEVER, 0), points, at, stop):
            return stop
        series.open[start] = end
        if times[stop - 1] > series.latest[track]:
            series.latest[track] = times[stop - 1]
        if not saved:
            insort(series.starts, start)
        if lateness >= self._grace:
            self._close(step, series, start, row=points.rows[stop - 1])
        elif len(series.open) > 1:
            self._close_passed(step, series, points, at, stop)
        if self._weighs_time and start != series.starts[-1] and (not saved or saved[-1] != self.state[name][-1]):
            self._revise_next(step, series, start, points.rows[stop - 1])
        if not saved:
            for each in TRACKS[: track + 1]:  # A window's later points may be less far ahead than its first.
                self._retire(series, each)
        return stop

    def _add(
        self, step: Step, series: _Series, name: str, saved: Sequence[Any], points: WindowPoints, at: int, stop: int
    ) -> bool:
        """False if the window has these very points already."""
        times, values = points.times[at:stop], points.values[at:stop]
        status, _, _, chunks, size, _, _, _, _, _, last_time, _ = saved
        # A sum cannot take back a value that is replaced, nor place a late one between two others.
        replacing = step.replaces_duplicates or bool(points.revisable and points.revisable[at])
        if chunks and replacing and times[0] <= last_time:
            known = dict(self._points_of(name, chunks))
            if all(known.get(time) == value for time, value in zip(times, values, strict=True)):
                return False
        if chunks or (not size and (replacing or self._weighs_time)):
            chunks = self._keep_points(name, chunks, list(times), list(values), replacing)
        series.arrival = max(series.arrival, points.latest_arrival(at, stop))
        self.state[name] = summaries.extended(saved, times, values, min(status, REOPENED), series.arrival, chunks)
        return True

    def _keep_points(self, name: str, chunks: int, times: list[int], values: list[float], replacing: bool) -> int:
        """In small pieces, so that a long window is not saved whole for each new point."""
        last = self.state.get(f"{chunks - 1}:{name}")
        if last and len(last[0]) < _CHUNK_POINTS:
            chunks, times, values = chunks - 1, [*last[0], *times], [*last[1], *values]
        self.state[f"{chunks}:{name}"] = times, values, replacing
        return chunks + 1

    def _points_of(self, name: str, chunks: int) -> list[tuple[int, float]]:
        saved = [self.state[f"{number}:{name}"] for number in range(chunks)]
        points = [point for times, values, _ in saved for point in zip(times, values, strict=True)]
        return list(dict(points).items()) if saved[-1][2] else points

    def _close_passed(self, step: Step, series: _Series, points: WindowPoints, at: int, stop: int) -> None:
        """The windows whose grace those points pass. They are in the order of their times."""
        for start, end in sorted(series.open.items()):
            if (passing := bisect_left(points.times, end + self._grace, at, stop)) < stop:
                self._close(step, series, start, points.rows[passing])

    def _close_all(self, step: Step, series: _Series) -> None:
        for start in sorted(series.open):
            self._close(step, series, start, due=series.arrival + self._silence)

    def _close(self, step: Step, series: _Series, start: int, row: int | None = None, due: int | None = None) -> None:
        name = f"{start} {series.key}"
        status, *fields = saved = self.state[name]
        found = self._results_of_points(series, start, Summary(*saved)) if saved[3] else summaries.results(saved)
        entity, point, tags = BySeries.series(series.key)
        revises = status != OPEN
        for function, suffix in self._suffixes.items():
            if function in found:  # A window from before the function was added may lack what it needs.
                step.write(entity, point + suffix, tags, start, found[function], row=row, due=due, replaces=revises)
        self.state[name] = CLOSED, *fields
        series.open.pop(start, None)

    def _results_of_points(self, series: _Series, start: int, summary: Summary) -> dict[Function, float]:
        place = bisect_left(series.starts, start)
        before = self._summary(series, series.starts[place - 1]).last if place else None
        points = self._points_of(f"{start} {series.key}", summary.chunks)
        return summaries.results_of_points(points, start, summary.end, before)

    def _revise_next(self, step: Step, series: _Series, start: int, row: int) -> None:
        """The time-weighted mean of the next window starts with this one's last value."""
        following = series.starts[bisect_right(series.starts, start)]
        summary = self._summary(series, following)
        if summary.status == CLOSED and track_of(following - summary.arrival) == track_of(start - series.arrival):
            self._close(step, series, following, row=row)

    def _retire(self, series: _Series, track: int) -> None:
        """Forgets the windows that no point can revise, and past `max_windows` two more. The last stays as final."""
        starts, latest, state = series.starts, series.latest[track], self.state
        can_wait = track == ON_TIME and 2 * len(state) < self.settings.max_windows
        if can_wait and latest - starts[len(starts) // _RETIRED_SHARE] < self._too_late:
            return
        spare = 2 * (len(state) > self.settings.max_windows)
        first = last = bisect_right(starts, _retires_after(series, track))
        final: Sequence[Any] = ()
        for at in range(first, len(starts)):
            status, end, _, chunks, *_ = saved = state[name := f"{starts[at]} {series.key}"]
            if status != FINAL:
                spare -= (is_early := latest - end < self._too_late)
                if status != CLOSED or end > latest or (is_early and spare < 0):
                    break
                for number in range(chunks):
                    del state[f"{number}:{name}"]
                last, final = at, saved
        if final:
            state[f"{starts[last]} {series.key}"] = summary = Summary(*final)._replace(status=FINAL, chunks=0)
            series.final_before[track] = max(series.final_before[track], summary.end)
            for start in starts[first:last]:
                del state[f"{start} {series.key}"]
            del starts[first:last]

    def _summary(self, series: _Series, start: int) -> Summary:
        return Summary(*self.state[f"{start} {series.key}"])

    def _restore(self, series: _Series, start: int, summary: Summary) -> None:
        track = track_of(start - summary.arrival)
        insort(series.starts, start)
        series.arrival = max(series.arrival, summary.arrival)
        series.latest[track] = max(series.latest[track], int(summary.last_time))
        if summary.status == FINAL:
            series.final_before[track] = max(series.final_before[track], summary.end)
        elif summary.status != CLOSED:
            series.open[start] = summary.end

    def _watch(self, series: _Series) -> None:
        if series.open:
            self._deadlines.set(series.key, series.arrival + self._silence)
        else:
            self._deadlines.discard(series.key)


def _retires_after(series: _Series, track: int) -> int:
    """Times that are ahead must leave the windows that the series' other points may yet reach."""
    if track == AHEAD:
        on_time = series.latest[ON_TIME]
        return on_time + DAY if on_time + DAY > series.arrival else on_time
    return _NEVER if track == ON_TIME else series.arrival + DAY

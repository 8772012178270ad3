"""Sums up each series over windows of its own time stamps.

Points are taken in runs: those of one series that follow each other in time, within one window. The results do not
depend on where a step ends.
"""

from bisect import bisect_left, bisect_right, insort
from dataclasses import dataclass, field
from typing import Annotated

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
    LONGEST,
    NEVER,
    ON_TIME,
    TRACKS,
    SeriesSettings,
    micros,
    track_of,
)
from pointsmith_plugins.transforms.summaries import CLOSED, FINAL, OPEN, REOPENED, Function, Summary, pack, unpack
from pointsmith_plugins.transforms.summed_runs import SummedRuns
from pointsmith_plugins.transforms.window_points import FIRST_TIME, LAST_TIME, WindowPoints

_TOO_LATE = "points that came too late for their window (see revise_for and max_windows)"
_CHUNK_POINTS = 64
_LARGE_STEP = 1000
"""From so many points on, it is quicker to sum them up by column."""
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
    latest: list[int] = field(default_factory=lambda: [NEVER] * len(TRACKS))
    final_before: list[int] = field(default_factory=lambda: [NEVER] * len(TRACKS))
    arrival: int = NEVER


class Window(Transform[WindowSettings]):
    """Its state has a packed `Summary` under "START KEY", and where they are needed, the points under "N:START KEY"."""

    def state_version(self) -> str:
        buckets = Buckets(micros(self.settings.every), self.job.timezone)
        return f"{summaries.LAYOUT.format} {buckets.label} {self.job.timezone if buckets.in_days else 'UTC'}"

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
                self._restore(self._series.setdefault(key, _Series(key)), int(start), unpack(saved))
        for series in self._series.values():
            self._watch(series)

    def apply(self, step: Step) -> pa.Table:
        points, passed = WindowPoints(step), list[int]()
        runs = self._summed_runs(step, points)
        for number, (key, start, stop) in enumerate(points.by_series):
            if (series := self._series.get(key)) is None:
                if not self.settings.has_room(step, len(self._series), stop - start):
                    passed += points.rows[start:stop]
                    continue
                series = self._series[key] = _Series(key)
            if runs and number not in runs.irregular and self._goes_on(series, points, start):
                self._take_summed(step, series, points, start, stop, runs, number)
            else:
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
                    self._close(step, series, start, due=NEVER)

    def due(self) -> int | None:
        return self._deadlines.earliest()

    def _summed_runs(self, step: Step, points: WindowPoints) -> SummedRuns | None:
        needs_points = step.replaces_duplicates or self._weighs_time
        if len(points) < _LARGE_STEP or needs_points or self._buckets.in_days or not points.are_ordinary():
            return None
        room = self.settings.max_windows - len(self.state)
        return SummedRuns(points, self._buckets, self._silence, self.state, room)

    def _goes_on(self, series: _Series, points: WindowPoints, at: int) -> bool:
        """Whether that point follows the series' latest: in order, and with no silence between."""
        on_time, ahead, far_ahead = series.latest
        return (
            ahead == far_ahead == NEVER
            and points.times[at] >= on_time
            and points.arrivals[at] >= series.arrival
            and (points.clocks[at] < series.arrival + self._silence or not series.open)
        )

    def _take_summed(
        self, step: Step, series: _Series, points: WindowPoints, at: int, stop: int, runs: SummedRuns, number: int
    ) -> None:
        """Gives the results of `_take_run`, for all the points of a series that just goes on."""
        known = len(series.starts)
        for run in range(runs.first_runs[number], runs.first_runs[number + 1]):
            self.state[runs.names[run]] = runs.summaries[run]
            if runs.are_new[run]:
                series.starts.append(start := runs.starts[run])
                series.open[start] = start + self._buckets.length
        series.latest[ON_TIME], series.arrival = points.times[stop - 1], points.arrivals[stop - 1]
        if len(series.open) > 1:
            self._close_passed(step, series, points, at, stop)
        if len(series.starts) > known:
            self._retire(series, ON_TIME)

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
        saved = unpack(packed) if (packed := self.state.get(name)) else None
        if lateness >= self._too_late or start < series.final_before[track] or (saved and saved.status == FINAL):
            step.skip(_TOO_LATE, stop - at, warn=True)
            return stop
        if not (summary := self._add(step, series, name, saved or Summary(end=end), points, at, stop)):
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
        if self._weighs_time and start != series.starts[-1] and (not saved or saved.last != summary.last):
            self._revise_next(step, series, start, points.rows[stop - 1])
        if not saved:
            for each in TRACKS[: track + 1]:  # A window's later points may be less far ahead than its first.
                self._retire(series, each)
        return stop

    def _add(
        self, step: Step, series: _Series, name: str, saved: Summary, points: WindowPoints, at: int, stop: int
    ) -> Summary | None:
        """None if the window has these very points already."""
        times, values = points.times[at:stop], points.values[at:stop]
        status, _, _, chunks, size, _, _, _, _, _, last_time, _ = saved
        # A sum cannot take back a value that is replaced, nor place a late one between two others.
        replacing = step.replaces_duplicates or bool(points.revisable and points.revisable[at])
        if chunks and replacing and times[0] <= last_time:
            known = dict(self._points_of(name, chunks))
            if all(known.get(time) == value for time, value in zip(times, values, strict=True)):
                return None
        if chunks or (not size and (replacing or self._weighs_time)):
            chunks = self._keep_points(name, chunks, list(times), list(values), replacing)
        series.arrival = max(series.arrival, *points.arrivals[at:stop])
        summary = summaries.extended(saved, times, values, min(status, REOPENED), series.arrival, chunks)
        self.state[name] = pack(summary)
        return summary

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
            if points.times[stop - 1] >= end + self._grace:
                self._close(step, series, start, points.rows[bisect_left(points.times, end + self._grace, at, stop)])

    def _close_all(self, step: Step, series: _Series) -> None:
        for start in sorted(series.open):
            self._close(step, series, start, due=series.arrival + self._silence)

    def _close(self, step: Step, series: _Series, start: int, row: int | None = None, due: int | None = None) -> None:
        name = f"{start} {series.key}"
        summary = unpack(self.state[name])
        found = self._results_of_points(series, start, summary) if summary.chunks else summaries.results(summary)
        entity, point, tags = BySeries.series(series.key)
        revises = summary.status != OPEN
        for function, suffix in self._suffixes.items():
            if function in found:  # A window from before the function was added may lack what it needs.
                step.write(entity, point + suffix, tags, start, found[function], row=row, due=due, replaces=revises)
        self.state[name] = pack((CLOSED, *summary[1:]))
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
        final: Summary | None = None
        for at in range(first, len(starts)):
            summary = unpack(state[name := f"{starts[at]} {series.key}"])
            if summary.status != FINAL:
                spare -= (is_early := latest - summary.end < self._too_late)
                if summary.status != CLOSED or summary.end > latest or (is_early and spare < 0):
                    break
                for number in range(summary.chunks):
                    del state[f"{number}:{name}"]
                last, final = at, summary
        if final:
            state[f"{starts[last]} {series.key}"] = pack(final._replace(status=FINAL, chunks=0))
            series.final_before[track] = max(series.final_before[track], final.end)
            for start in starts[first:last]:
                del state[f"{start} {series.key}"]
            del starts[first:last]

    def _summary(self, series: _Series, start: int) -> Summary:
        return unpack(self.state[f"{start} {series.key}"])

    def _restore(self, series: _Series, start: int, summary: Summary) -> None:
        track = track_of(start - summary.arrival)
        insort(series.starts, start)
        series.arrival = max(series.arrival, summary.arrival)
        series.latest[track] = max(series.latest[track], summary.last_time)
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
    return NEVER if track == ON_TIME else series.arrival + DAY

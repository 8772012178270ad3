"""Series as a chart draws them: thinned, broken at gaps, and with doubtful points apart."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from pointsmith.base.times import clock
from pointsmith.library.browsing.points import Latest, Selection, chosen_points
from pointsmith.library.browsing.reader import StoreReader

_MINUTE, _HOUR, _DAY = 60 * 10**6, 3600 * 10**6, 86_400 * 10**6
_GOOD = 192
"""The lowest of OPC's good qualities."""
_GAP = 4
"""A silence this many times as long as a series' usual interval is a gap."""
_STRAY_GAP, _FEWEST_KEPT = 5, 10
"""Points are strays if they are fewer than the rest, and this many times as far off as the rest are long."""

# Each step of time keeps its first, last, lowest and highest point, so no spike is lost.
_THINNED = """
{chosen}, lines AS MATERIALIZED (
    SELECT series, line, step FROM its_series JOIN (
        SELECT unnest($jobs) AS job, unnest($its_entities) AS entity, unnest($its_tags) AS tags,
            unnest($steps::BIGINT[]) AS step, unnest(range(len($jobs))) AS line
    ) USING (job, entity, tags)
)
SELECT line, grade, count(*), coalesce(min(quality), {good}),
    min(t), arg_min(value, t), max(t), arg_max(value, t), arg_min(t, value), min(value), arg_max(t, value), max(value)
FROM (
    SELECT line, step, epoch_us(time) AS t, CASE WHEN isfinite(value) THEN value END AS value, quality,
        CASE WHEN isfinite(value) THEN coalesce(quality, {good}) // 64 ELSE -1 END AS grade
    FROM its_readings JOIN lines USING (series)
) GROUP BY line, grade, t // step ORDER BY line, min(t)
"""
_HOURS = """
{chosen} SELECT epoch_us(min(time)), epoch_us(max(time)), count(*) FROM its_readings
WHERE series IN (SELECT series FROM its_series) GROUP BY epoch_us(time) // {hour} ORDER BY 1
"""


@dataclass(frozen=True)
class Line:
    """One series within a range. Times are microseconds since 1970."""

    count: int = 0
    stretches: list[list[tuple[int, float]]] = field(default_factory=list)
    """Its good points. A stretch ends at a gap, or at a doubtful point."""
    doubtful: list[tuple[int, float | None, int]] = field(default_factory=list)
    """The time, value and quality of points whose quality is not good, or which have no finite number."""


@dataclass(frozen=True)
class TimeSpan:
    """When most of some points were, in microseconds since 1970."""

    since: int
    until: int
    strays: int
    """How many lie far outside, such as those of a device whose clock was not set."""


class _Step(NamedTuple):
    points: int
    corners: list[tuple[int, float]]


def time_span(reader: StoreReader, selection: Selection) -> TimeSpan | None:
    """It ends with the latest point, unless that is a stray in the future. None if there are no points."""
    chosen, parameters = chosen_points(reader, selection)
    hours = reader.rows(_HOURS.format(chosen=chosen, hour=_HOUR), parameters)
    if not hours:
        return None
    total = sum(count for *_, count in hours)
    past = [hour for hour in hours if hour[0] < clock() + _DAY]
    if past and 2 * sum(count for *_, count in past) > total:
        is_far = past != hours and hours[len(past)][0] - past[-1][1] > past[-1][1] - past[len(past) // 2][0]
        hours = past if is_far else hours
    before = list(accumulate((count for *_, count in hours), initial=0))
    until, start = hours[-1][1], 0
    for index in range(1, len(hours)):
        gap, length, kept = hours[index][0] - hours[index - 1][1], until - hours[index][0], before[-1] - before[index]
        if gap > _STRAY_GAP * max(length, _MINUTE) and kept > before[index] and kept >= _FEWEST_KEPT:
            start = index
    return TimeSpan(hours[start][0], until, total - before[-1] + before[start])


def read_lines(reader: StoreReader, selection: Selection, series: Sequence[Latest], *, steps: int) -> list[Line]:
    """A line for each of the `series`. A long one is thinned to at most `steps` steps of its own span."""
    if not series:
        return []
    chosen, parameters = chosen_points(reader, selection)
    lengths = [_step_length(each, selection, steps) for each in series]
    parameters |= {"jobs": [each.job for each in series], "steps": lengths}
    parameters |= {"its_entities": [each.entity for each in series], "its_tags": [each.tags for each in series]}
    by_line: list[list[list[Any]]] = [[] for _ in series]
    for line, *row in reader.rows(_THINNED.format(chosen=chosen, good=_GOOD), parameters):
        by_line[line].append(row)
    return list(map(_line, by_line, lengths))


def _step_length(series: Latest, selection: Selection, steps: int) -> int:
    """A power of two stays the same while a live range grows, so that the line does not shiver."""
    if series.count <= 4 * steps:
        return 1
    since = series.first if selection.since is None else max(selection.since, series.first)
    until = series.time if selection.until is None else min(selection.until, series.time)
    return 1 << (max(until - since, 0) // max(steps - 1, 1)).bit_length()


def _line(rows: list[list[Any]], step: int) -> Line:
    good, doubtful = [], []
    for grade, count, quality, *flat in rows:
        corners = sorted({(time, value) for time, value in zip(flat[::2], flat[1::2], strict=True) if time is not None})
        if grade == _GOOD // 64:
            good.append(_Step(count, corners))
        else:
            doubtful += [(time, value, quality) for time, value in corners]
    doubtful.sort(key=lambda point: point[0])
    return Line(sum(row[1] for row in rows), _stretches(good, [time for time, *_ in doubtful], step), doubtful)


def _stretches(steps: list[_Step], doubts: list[int], step: int) -> list[list[tuple[int, float]]]:
    intervals = sorted((later.corners[0][0] - each.corners[0][0]) / each.points for each, later in pairwise(steps))
    # Above the median, so that a device which reports irregularly is not all gaps.
    longest = max(_GAP * intervals[int(0.8 * (len(intervals) - 1))], step) if intervals else 0
    stretches: list[list[tuple[int, float]]] = []
    for each in steps:
        start, end = each.corners[0][0], stretches[-1][-1][0] if stretches else None
        if end is None or start - end > longest or bisect_right(doubts, end) < bisect_left(doubts, start):
            stretches.append([])
        stretches[-1] += each.corners
    return stretches

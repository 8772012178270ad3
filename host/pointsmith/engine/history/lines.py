"""The numbers of each series on both sides of a `diff`, thinned as they come to what a chart can show."""

from collections import defaultdict
from collections.abc import Callable, Collection

import duckdb
import pyarrow as pa

Line = list[tuple[int, float]]
SeriesKey = tuple[str, str, str]
"""A name, an entity and tags."""

_MOST_STEPS = 200
_POINTS_KEPT = 400_000
"""The series share these, so with many of them each gets fewer steps."""
_TABLE = """
    CREATE TABLE lines (is_new BOOL, name TEXT, entity TEXT, tags TEXT, time BIGINT, value DOUBLE, weight DOUBLE)
"""
_ADD = """
    INSERT INTO lines SELECT ?, name, entity, tags, epoch_us(time), value, 1 FROM given_points WHERE isfinite(value)
"""
# A step holds an equal share of the points, not of the time, so that one point from 1970 does not flatten the rest.
# It keeps its first, last, lowest and highest. A point's weight is how many it stands for.
_THIN = """
    CREATE OR REPLACE TABLE lines AS
    WITH placed AS (
        SELECT *, {time: time, value: value} AS point, sum(weight) OVER series AS total,
            sum(weight) OVER (series ORDER BY time ROWS UNBOUNDED PRECEDING) - weight AS earlier
        FROM lines LEFT JOIN (SELECT *, $steps AS steps FROM differing) USING (name, entity, tags)
        WINDOW series AS (PARTITION BY is_new, name, entity, tags)
    ), stepped AS (
        SELECT is_new, name, entity, tags, sum(weight) AS weight,
            list_distinct([min(point), max(point), arg_min(point, value), arg_max(point, value)]) AS corners
        FROM placed GROUP BY is_new, name, entity, tags, floor(earlier * coalesce(steps, $fewer) / total)
    )
    SELECT is_new, name, entity, tags, unnest(corners, recursive := true), weight / len(corners) AS weight FROM stepped
"""
_SERIES = "SELECT count(DISTINCT (name, entity, tags)) FROM lines"
_READ = """
    SELECT is_new, name, entity, tags, list((time, value) ORDER BY time)
    FROM lines SEMI JOIN differing USING (name, entity, tags) GROUP BY ALL
"""
_KEY = pa.schema(dict.fromkeys(("name", "entity", "tags"), pa.string()))


class Lines:
    def __init__(self, connection: duckdb.DuckDBPyConnection, differing: Callable[[], Collection[SeriesKey]]) -> None:
        """`differing` gives the series that differ so far."""
        self._connection, self._differing = connection.execute(_TABLE), differing
        self._added, self._room = 0, _POINTS_KEPT

    def add(self, old: pa.Table, new: pa.Table) -> None:
        for is_new, points in enumerate((old, new)):
            self._connection.register("given_points", points).execute(_ADD, [bool(is_new)])
            self._added += len(points)
        if self._added > self._room:
            self._thin()

    def read(self) -> dict[SeriesKey, list[Line]]:
        """The old line and the new line of each series that differs."""
        self._thin()
        lines: dict[SeriesKey, list[Line]] = defaultdict(lambda: [[], []])
        for is_new, name, entity, tags, points in self._connection.execute(_READ).fetchall():
            lines[name, entity, tags][is_new] = points
        return lines

    def _thin(self) -> None:
        """Those that differ get more steps. The others are kept too, since they may yet differ."""
        keys = [dict(zip(_KEY.names, key, strict=True)) for key in self._differing()]
        run = self._connection.register("differing", pa.Table.from_pylist(keys, _KEY)).execute
        [(series,)] = run(_SERIES).fetchall()
        [(kept,)] = run(_THIN, {"steps": _steps(len(keys)), "fewer": _steps(series)}).fetchall()
        self._added, self._room = 0, max(kept, _POINTS_KEPT)


def _steps(series: int) -> int:
    """Each has two lines, with up to four points a step."""
    return max(min(_POINTS_KEPT // (8 * series or 1), _MOST_STEPS), 1)

"""The numbers of each series on both sides of a `diff`, thinned as they come to what a chart can show."""

from collections import defaultdict
from collections.abc import Collection

import duckdb
import pyarrow as pa

Line = list[tuple[int, float]]
SeriesKey = tuple[str, str, str]
"""A name, an entity and tags."""

_MOST_STEPS = 200
_POINTS_KEPT = 200_000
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
        FROM lines WINDOW series AS (PARTITION BY is_new, name, entity, tags)
    ), steps AS (
        SELECT is_new, name, entity, tags, sum(weight) AS weight,
            list_distinct([min(point), max(point), arg_min(point, value), arg_max(point, value)]) AS corners
        FROM placed GROUP BY is_new, name, entity, tags, floor(earlier * $steps / total)
    )
    SELECT is_new, name, entity, tags, unnest(corners, recursive := true), weight / len(corners) AS weight FROM steps
"""
_SIZE = "SELECT count(*), count(DISTINCT (is_new, name, entity, tags)) FROM lines"
_READ = "SELECT is_new, name, entity, tags, list((time, value) ORDER BY time) FROM lines GROUP BY ALL"


class Lines:
    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        self._connection = connection.execute(_TABLE)
        self._added, self._room = 0, _POINTS_KEPT

    def add(self, old: pa.Table, new: pa.Table) -> None:
        for is_new, points in enumerate((old, new)):
            self._connection.register("given_points", points).execute(_ADD, [bool(is_new)])
            self._added += len(points)
        if self._added > self._room:
            self._thin()

    def of(self, wanted: Collection[SeriesKey]) -> dict[SeriesKey, list[Line]]:
        """Each one's old line and new line."""
        self._thin()
        lines: dict[SeriesKey, list[Line]] = defaultdict(lambda: [[], []])
        for is_new, name, entity, tags, points in self._connection.execute(_READ).fetchall():
            if (name, entity, tags) in wanted:
                lines[name, entity, tags][is_new] = points
        return lines

    def _thin(self) -> None:
        [(_, series)] = self._connection.execute(_SIZE).fetchall()
        steps = max(min(_POINTS_KEPT // (4 * series or 1), _MOST_STEPS), 1)
        self._connection.execute(_THIN, {"steps": steps})
        [(kept, _)] = self._connection.execute(_SIZE).fetchall()
        self._added, self._room = 0, max(kept, _POINTS_KEPT)

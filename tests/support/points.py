"""Puts points straight into a store, for tests of what reads it."""

import pyarrow as pa

from pointsmith.store.database import Store

START = 1_700_000_000


def store_points(project, points, *, job="job", name="temp"):
    """Each is an entity, a time in seconds, a value, and perhaps a quality."""
    entities, times, values, qualities = zip(*((*point, 192)[:4] for point in points), strict=True)
    given = pa.table({"entity": entities, "time": times, "value": pa.array(values, pa.float64()), "quality": qualities})
    with Store(project.store).transaction() as connection:
        connection.register("given", given)
        connection.execute(
            "INSERT INTO _pointsmith.series SELECT (SELECT count(*) FROM _pointsmith.series) + row_number() OVER (), "
            "$job, entity, $name, '{}', 'float' FROM (SELECT DISTINCT entity FROM given) "
            "WHERE entity NOT IN (SELECT entity FROM _pointsmith.series WHERE job = $job AND name = $name)",
            {"job": job, "name": name},
        )
        connection.execute(
            "INSERT INTO _pointsmith.readings (series, time, value, quality) "
            "SELECT id, to_timestamp(time), value, quality FROM given JOIN _pointsmith.series USING (entity) "
            "WHERE job = $job AND name = $name",
            {"job": job, "name": name},
        )

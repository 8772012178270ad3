"""The store's format, which docs/reference/store-format.md describes. A change needs a new version and a migration."""

from typing import TYPE_CHECKING

from pointsmith.base.errors import PointsmithError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

FORMAT_VERSION = 2

_ORDERED_READINGS = 250_000
"""A join keeps no order, so the view sorts. To sort more would slow every query that reads a whole large store."""
_MIGRATED_AT_ONCE = 1_000_000

_JOINED = """
SELECT
    job, entity, name, time, value, CASE WHEN type = 'integer' THEN NULL ELSE r.text END AS text, quality, tags, type,
    CASE WHEN type = 'integer' THEN r.text END AS digits, stream, sequence
FROM _pointsmith.readings r JOIN _pointsmith.series s ON s.id = r.series
"""
# DuckDB would try every method on each row group. These columns suit one, whatever the data.
_POINT_TABLES = """
CREATE TABLE _pointsmith.series (
    id BIGINT, job VARCHAR, entity VARCHAR, name VARCHAR, tags JSON,
    type ENUM ('float', 'integer', 'boolean', 'text', 'null')
);
CREATE TABLE _pointsmith.readings (
    series BIGINT NOT NULL USING COMPRESSION bitpacking, time TIMESTAMPTZ, value DOUBLE, text VARCHAR,
    quality UTINYINT USING COMPRESSION rle, stream UBIGINT USING COMPRESSION rle, sequence BIGINT
);
"""
_POINTS_VIEW = f"""
CREATE VIEW points AS
({_JOINED} WHERE r.rowid < {_ORDERED_READINGS} ORDER BY r.rowid)
UNION ALL ({_JOINED} WHERE r.rowid >= {_ORDERED_READINGS});
"""
# A vacuum rewrites all of `memory`, and to compress it each time would cost half as much as the points do.
_CREATE = f"""
CREATE SCHEMA _pointsmith;
CREATE TABLE _pointsmith.format AS SELECT {FORMAT_VERSION} AS version;
CREATE TABLE _pointsmith.memory (job VARCHAR, kind VARCHAR, key VARCHAR, value VARCHAR USING COMPRESSION uncompressed);
CREATE SEQUENCE _pointsmith.reject_ids;
{_POINT_TABLES}
{_POINTS_VIEW}
CREATE TABLE properties (
    job VARCHAR, entity VARCHAR, type VARCHAR, time TIMESTAMPTZ, key JSON, "values" JSON,
    stream UBIGINT, sequence BIGINT
);
CREATE TABLE events (
    job VARCHAR, entity VARCHAR, time TIMESTAMPTZ, text VARCHAR, tags JSON, stream UBIGINT, sequence BIGINT
);
CREATE TABLE rejects (
    id BIGINT, job VARCHAR, time TIMESTAMPTZ, origin VARCHAR, stage VARCHAR, reason VARCHAR, sink VARCHAR, raw BLOB,
    metadata JSON, refused JSON, stream VARCHAR, sequence BIGINT
);
"""
_FORMAT_1_COLUMNS = 12
_OWN_TABLES = """
SELECT table_name FROM duckdb_tables() WHERE database_name = current_database() AND schema_name = '_pointsmith'
"""


def version(connection: "DuckDBPyConnection", name: str = "") -> int | None:
    """None if the database has no tables of the store's. A format that this release cannot read is an error."""
    import duckdb

    try:
        [(found,)] = connection.execute("SELECT version FROM _pointsmith.format").fetchall()
    except duckdb.CatalogException:
        return None
    if found > FORMAT_VERSION:
        raise PointsmithError(
            f"The store {name} has format version {found}, and this release reads up to version {FORMAT_VERSION}. "
            "Upgrade Pointsmith."
        )
    return int(found)


def make_current(connection: "DuckDBPyConnection", name: str) -> None:
    """Creates or migrates the tables in one transaction, so that a crash or a full disk changes nothing."""
    import duckdb

    found = version(connection, name)
    if found == FORMAT_VERSION:
        return
    connection.begin()
    if found == 1:
        _migrate_from_1(connection)
    else:
        try:
            connection.execute(_CREATE)
        except duckdb.CatalogException as error:
            raise PointsmithError(
                f"{name} is some other database ({error}). Name another file with --store."
            ) from error
    connection.commit()


def _migrate_from_1(connection: "DuckDBPyConnection") -> None:
    """Format 1 kept points in one wide table, and no sequence with rows and tombstones. All else is the same."""
    for (table,) in connection.execute(_OWN_TABLES).fetchall():
        if table == "row_tombstones" or table.startswith("rows:"):
            column, name = "_pointsmith_sequence" if ":" in table else "sequence", table.replace('"', '""')
            connection.execute(f'ALTER TABLE _pointsmith."{name}" ADD COLUMN IF NOT EXISTS {column} BIGINT')
    connection.execute(_POINT_TABLES)
    series = ("job", "entity", "name", "tags", "type")
    connection.execute(
        "INSERT INTO _pointsmith.series "
        f"SELECT row_number() OVER (), * FROM (SELECT DISTINCT {', '.join(series)} FROM points)"
    )
    same = " AND ".join(f"s.{column} IS NOT DISTINCT FROM p.{column}" for column in series)
    [(last,)] = connection.execute("SELECT coalesce(max(rowid), -1) FROM points").fetchall()
    for start in range(0, last + 1, _MIGRATED_AT_ONCE):
        connection.execute(f"""
            INSERT INTO _pointsmith.readings
            SELECT s.id, p.time, p.value, coalesce(p.text, p.digits), p.quality, p.stream, p.sequence
            FROM points p JOIN _pointsmith.series s ON {same}
            WHERE p.rowid >= {start} AND p.rowid < {start + _MIGRATED_AT_ONCE} ORDER BY p.rowid
        """)
    if len(connection.execute("DESCRIBE points").fetchall()) > _FORMAT_1_COLUMNS:
        connection.execute("CREATE TABLE points_format_1 AS FROM points")  # The user has added columns.
    connection.execute(f"DROP TABLE points; {_POINTS_VIEW} UPDATE _pointsmith.format SET version = 2")

"""The store's format. docs/store.md describes it. A change needs a new version and a migration from the one before."""

from typing import TYPE_CHECKING

from pointsmith.base.errors import PointsmithError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

FORMAT_VERSION = 1

_CREATE = f"""
CREATE SCHEMA _pointsmith;
CREATE TABLE _pointsmith.format AS SELECT {FORMAT_VERSION} AS version;
CREATE TABLE _pointsmith.memory (job VARCHAR, kind VARCHAR, key VARCHAR, value VARCHAR);
CREATE SEQUENCE _pointsmith.reject_ids;
CREATE TABLE points (
    job VARCHAR, entity VARCHAR, name VARCHAR, time TIMESTAMPTZ, value DOUBLE, text VARCHAR, quality UTINYINT,
    tags JSON, type ENUM ('float', 'integer', 'boolean', 'text', 'null'), digits VARCHAR,
    stream UBIGINT, sequence BIGINT
);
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
    import duckdb

    if version(connection, name) is None:
        try:
            connection.execute(f"BEGIN; {_CREATE} COMMIT;")
        except duckdb.CatalogException as error:
            raise PointsmithError(
                f"{name} is some other database ({error}). Name another file with --store."
            ) from error

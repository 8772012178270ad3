"""Arrow tables as DuckDB relations."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pyarrow as pa
    from duckdb import DuckDBPyConnection


def register(connection: "DuckDBPyConnection", name: str, table: "pa.Table") -> None:
    connection.register(name, _Stream(table))


class _Stream:
    """DuckDB reads this directly. Given the table itself, it would go through pyarrow.dataset and its threads."""

    def __init__(self, table: "pa.Table") -> None:
        self.__arrow_c_stream__ = table.__arrow_c_stream__

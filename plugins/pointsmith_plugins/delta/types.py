"""Delta Lake's types, as Arrow has them."""

from typing import Any

import pyarrow as pa

from pointsmith import PointsmithError
from pointsmith.tables import (
    StoredColumn,
    arrow_type,
    text_of,
)

_TYPES = {
    pa.string(): "text",
    pa.bool_(): "boolean",
    pa.float64(): "double",
    pa.float32(): "real",
    pa.date32(): "date",
    pa.timestamp("us", "UTC"): "timestamp",
    pa.timestamp("us"): "local timestamp",
}


def type_text(type: pa.DataType) -> str:
    return f"{type.value_type}[]" if pa.types.is_list(type) else str(type)


def native_type(field: StoredColumn) -> str:
    return field.native if field.origin == "foreign" else type_text(arrow_type(field))


def foreign_field(column: pa.Field) -> StoredColumn:
    is_list = pa.types.is_list(column.type)
    item = column.type.value_type if is_list else column.type
    facts: dict[str, Any] = {"type": _TYPES.get(item, "unsupported")}
    if pa.types.is_signed_integer(item):
        facts = {"type": "integer", "bounds": (-(2 ** (item.bit_width - 1)), 2 ** (item.bit_width - 1) - 1)}
    elif pa.types.is_decimal(item):
        facts = {"type": "decimal", "whole": item.precision - item.scale, "scale": item.scale}
    facts["type"] += "[]" * is_list
    return StoredColumn(name=column.name, native=type_text(column.type), required=not column.nullable, **facts)


def widen(values: pa.ChunkedArray, old: StoredColumn, new: pa.DataType) -> Any:
    if values.null_count == len(values):
        return pa.nulls(len(values), new)
    if old.type == "double" and new == pa.string():
        return pa.array([None if value is None else text_of(value) for value in values.to_pylist()], new)
    return values.cast(new)


def evaluate(expression: str, count: int) -> pa.ChunkedArray:
    """An `sql` constant for so many rows. Delta Lake has no SQL of its own, so this is DuckDB's."""
    import duckdb

    try:
        with duckdb.connect(config={"enable_external_access": False, "autoinstall_known_extensions": False}) as engine:
            engine.execute("SET TimeZone = 'UTC'")
            values = engine.sql(f"SELECT ({expression}) FROM range({count})").to_arrow_table().column(0)
    except duckdb.Error as error:
        raise PointsmithError(f"The SQL constant {expression!r} cannot be evaluated: {error}") from error
    if pa.types.is_timestamp(values.type):
        return values.cast(pa.timestamp("us", "UTC"))
    return values.cast(pa.string()) if foreign_field(pa.field("", values.type)).type == "unsupported" else values

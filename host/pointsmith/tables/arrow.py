"""Columns as Arrow types, for the targets that take Arrow."""

import pyarrow as pa

from pointsmith.tables.fields import DECIMAL_DIGITS, StoredColumn
from pointsmith.tables.table import Cells, Table

_TYPES = {
    "boolean": pa.bool_(),
    "integer": pa.int64(),
    "double": pa.float64(),
    "real": pa.float32(),
    "timestamp": pa.timestamp("us", "UTC"),
    "local timestamp": pa.timestamp("us"),
    "date": pa.date32(),
}


def arrow_type(field: StoredColumn) -> pa.DataType:
    name = field.stored_type.removesuffix("[]")
    item = pa.decimal128(DECIMAL_DIGITS, field.scale or 0) if name == "decimal" else _TYPES.get(name, pa.string())
    return pa.list_(item) if field.type.endswith("[]") else item


def to_arrow(table: Table, rows: Cells) -> dict[str, pa.Array]:
    fields = {field.name: field for field in table.fields or ()}
    return {name: pa.array(values, arrow_type(fields[name])) for name, values in rows.columns.items()}

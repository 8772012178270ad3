"""DuckDB's types, and what its catalog says of a table."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pointsmith.tables.fields import DECIMAL_DIGITS, EXACT_IN_DOUBLE, StoredColumn
from pointsmith.tables.names import quoted

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_NATIVE = {
    "text": "VARCHAR",
    "integer": "BIGINT",
    "double": "DOUBLE",
    "real": "FLOAT",
    "boolean": "BOOLEAN",
    "json": "JSON",
    "timestamp": "TIMESTAMP WITH TIME ZONE",
    "local timestamp": "TIMESTAMP",
    "date": "DATE",
    "time": "TIME WITH TIME ZONE",
    "local time": "TIME",
}
_TYPES = {native: name for name, native in _NATIVE.items()} | {
    "TIMESTAMP_NS": "local timestamp",
    "TIME_NS": "local time",
}
_BITS = {"TINYINT": 8, "SMALLINT": 16, "INTEGER": 32, "BIGINT": 64, "HUGEINT": 128}
_TIME_DIGITS = {"TIMESTAMP_S": 0, "TIMESTAMP_MS": 3}


@dataclass(frozen=True)
class Relation:
    schema: str
    name: str

    def __str__(self) -> str:
        return f"{self.schema}.{quoted(self.name)}"

    def listed(self, connection: "DuckDBPyConnection", function: str, columns: str) -> list[tuple[Any, ...]]:
        """Its rows in one of the catalog's table functions."""
        name = "view_name" if function == "duckdb_views" else "table_name"
        where = f"database_name = current_database() AND schema_name = ? AND lower({name}) = lower(?)"
        sql = f"SELECT {columns} FROM {function}() WHERE {where}"
        return connection.execute(sql, [self.schema, self.name]).fetchall()


def native_type(field: StoredColumn) -> str:
    if field.origin == "foreign":
        return field.native
    name = field.stored_type.removesuffix("[]")
    item = f"DECIMAL({DECIMAL_DIGITS},{field.scale})" if name == "decimal" else _NATIVE[name]
    return item + "[]" * field.type.endswith("[]")


def foreign_field(name: str, native: str, *, required: bool, has_default: bool) -> StoredColumn:
    item = native.removesuffix("[]")
    facts: dict[str, Any] = {"type": _TYPES.get(item, "other")}
    if bits := _BITS.get(item.removeprefix("U")):
        bounds = (0, 2**bits - 1) if item.startswith("U") else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)
        wide = {"type": "decimal", "whole": DECIMAL_DIGITS, "scale": 0}
        facts = (wide if bounds[1] >= 2**63 else {"type": "integer"}) | {"bounds": bounds}
    elif match := re.fullmatch(r"DECIMAL\((\d+),(\d+)\)", item):
        facts = {"type": "decimal", "whole": int(match[1]) - int(match[2]), "scale": int(match[2])}
    elif item in _TIME_DIGITS:
        facts = {"type": "local timestamp", "scale": _TIME_DIGITS[item]}
    elif item.startswith(("STRUCT", "MAP", "UNION", "BIGNUM")) or item.endswith("]"):
        facts = {"type": "unsupported"}  # A cast from text would round its numbers.
    facts["type"] += "[]" * native.endswith("[]")
    return StoredColumn(name=name, native=native, required=required, has_default=has_default, **facts)


def widening(old: StoredColumn, new: StoredColumn) -> str:
    """The SQL for a stored value in its wider type. Text is spelt as `text_of` spells it."""
    column = quoted(old.name)
    if (old.type, new.type) == ("double", "text"):
        whole = f"{column} = trunc({column}) AND abs({column}) <= {EXACT_IN_DOUBLE}"
        return f"CASE WHEN {whole} THEN {column}::BIGINT::VARCHAR ELSE {column}::VARCHAR END"
    return f"{column}::{native_type(new)}"

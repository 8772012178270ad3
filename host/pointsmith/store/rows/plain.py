"""The quick way in: DuckDB itself parses rows whose values all have their columns' types already."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pointsmith.tables.fields import StoredColumn

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_INTEGERS = ("UBIGINT", "BIGINT", "HUGEINT")
# What `json_structure` may find for a key, by its column's type. For a mixture it says JSON.
_HOLDS = {
    "null": (),
    "text": ("VARCHAR",),
    "boolean": ("BOOLEAN",),
    "int53": _INTEGERS,
    "integer": _INTEGERS,
    "double": ("DOUBLE", *_INTEGERS),
    "json": ("container",),
}


def plain_fields(connection: "DuckDBPyConnection", fields: Sequence[StoredColumn]) -> list[StoredColumn]:
    """The columns that the rows in `incoming.json` fill. None of them, unless they take every value as it is."""
    if not all(field.key and field.type in _HOLDS for field in fields):
        return []
    sql = "SELECT json_structure('[' || string_agg(json, ',') || ']') FROM incoming"
    [(structure,)] = connection.execute(sql).fetchall()
    found, by_key = json.loads(structure)[0], {field.key: field for field in fields}
    if not isinstance(found, dict) or len(set(map(str.lower, found))) < len(found):  # A struct's names ignore case.
        return []
    for key, kind in found.items():
        if key not in by_key or (kind if isinstance(kind, str) else "container") not in (
            "NULL",
            *_HOLDS[by_key[key].type],
        ):
            return []
    return [by_key[key] for key in found]

"""The quick way in: DuckDB itself parses rows whose values all have their columns' types already."""

import json
import re
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from pointsmith.base.exact_json import to_json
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
# Spellings that read and print the same in any JSON parser.
_INTEGER = "-?[0-9]{1,15}"
_NUMBER = rf"{_INTEGER}|-?[1-9][0-9]{{0,6}}\.(?:0|[0-9]{{0,6}}[1-9])|-?0\.(?:0|0{{0,3}}[1-9](?:[0-9]{{0,6}}[1-9])?)"
_SPELLINGS = {
    "null": "null",
    "text": r'"(?:[^"\\]|\\[^u])*"',
    "boolean": "true|false",
    "int53": _INTEGER,
    "integer": _INTEGER,
    "double": _NUMBER,
    "json": rf"\[(?:(?:{_NUMBER}|true|false|null)(?:,(?:{_NUMBER}|true|false|null))*)?\]",
}
_MANY_ROWS, _MOST_KEYS = 1000, 100


def plain_fields(connection: "DuckDBPyConnection", fields: Sequence[StoredColumn]) -> list[StoredColumn]:
    """The columns that the rows in `incoming.json` fill. None of them, unless they take every value as it is."""
    if not (by_key := _by_key(fields)):
        return []
    sql = "SELECT json_structure('[' || string_agg(json, ',') || ']') FROM incoming"
    [(structure,)] = connection.execute(sql).fetchall()
    if not isinstance(found := json.loads(structure)[0], dict) or not _are_known(found, by_key):
        return []
    for key, kind in found.items():
        if (kind if isinstance(kind, str) else "container") not in ("NULL", *_HOLDS[by_key[key].type]):
            return []
    return [by_key[key] for key in found]


def alike_fields(texts: pa.Array, fields: Sequence[StoredColumn]) -> list[StoredColumn]:
    """The same for many rows that all have the first one's keys, and simple values. It needs no other check."""
    if len(texts) < _MANY_ROWS or not (by_key := _by_key(fields)):
        return []
    first = texts[0].as_py()
    if first.count("{") > 1 or first.count("[") > _MOST_KEYS:
        return []
    keys = json.loads(first, parse_int=len)
    if len(keys) > _MOST_KEYS or not _are_known(keys, by_key) or "\\u" in to_json(list(keys)):
        return []
    members = ",".join(f"{re.escape(to_json(key))}:(?:null|{_SPELLINGS[by_key[key].type]})" for key in keys)
    return [] if pc.match_substring_regex(texts, rf"^\{{{members}\}}$").false_count else [by_key[key] for key in keys]


def _by_key(fields: Sequence[StoredColumn]) -> dict[str, StoredColumn]:
    """Empty if DuckDB cannot fill one of them."""
    by_key = {field.key: field for field in fields if field.key and field.type in _HOLDS}
    return by_key if len(by_key) == len(fields) else {}


def _are_known(keys: Collection[str], by_key: dict[str, StoredColumn]) -> bool:
    return by_key.keys() >= set(keys) and len(set(map(str.lower, keys))) == len(keys)  # A struct's names ignore case.

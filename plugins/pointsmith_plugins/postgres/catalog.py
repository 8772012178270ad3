"""PostgreSQL's types, and what its catalog says of a table."""

import re
from typing import Any

from pointsmith.toolkit.tables.fields import EXACT_IN_DOUBLE, Field
from pointsmith.toolkit.tables.names import quoted
from pointsmith_plugins.postgres.database import Database

_NATIVE = {
    "text": "text",
    "integer": "bigint",
    "decimal": "numeric",
    "double": "double precision",
    "real": "real",
    "boolean": "boolean",
    "json": "jsonb",
    "timestamp": "timestamp with time zone",
    "local timestamp": "timestamp without time zone",
    "date": "date",
    "time": "time with time zone",
    "local time": "time without time zone",
}
_BITS = {"smallint": 16, "integer": 32}
_TYPES = {native: name for name, native in _NATIVE.items()} | {"json": "json", "character varying": "text"}

# Follows each column's domains down to a base type, whose limits decide what would be rounded.
# A trigger may fill a NOT NULL column, so with one it is left to the server to refuse a row.
_COLUMNS = """
    WITH RECURSIVE typed AS (
        SELECT attnum, attname, atttypid AS type, atttypmod AS modifier,
               attnotnull AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = attrelid AND NOT tgisinternal)
                   AS required,
               atthasdef OR attidentity <> '' AS has_default
        FROM pg_attribute WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped
      UNION ALL
        SELECT attnum, attname, typbasetype, typtypmod, required, has_default OR typdefault IS NOT NULL
        FROM typed JOIN pg_type ON oid = type WHERE typtype = 'd'
    )
    SELECT attname, format_type(type, modifier), format_type(type, -1), required, has_default
    FROM typed JOIN pg_type ON oid = type WHERE typtype <> 'd' ORDER BY attnum
"""


def read_columns(database: Database, table: str) -> tuple[list[Field], dict[str, str]]:
    """The columns, and for each the type to cast its text to. That has no length, since a cast would cut to it."""
    columns = database.run(_COLUMNS, database.qualified(table))
    fields = [
        Field(name=name, native=native, required=required, has_default=has_default, **_facts(native, unlimited))
        for name, native, unlimited, required, has_default in columns
    ]
    return fields, {name: unlimited for name, _, unlimited, *_ in columns}


def _facts(native: str, unlimited: str) -> dict[str, Any]:
    item = unlimited.removesuffix("[]")
    facts: dict[str, Any] = {"type": _TYPES.get(item, "other")}
    limits = list(map(int, re.findall(r"-?\d+", native)))
    if bits := _BITS.get(item):
        facts = {"type": "integer", "bounds": (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)}
    elif limits and item == "numeric":
        facts |= {"whole": limits[0] - limits[1], "scale": limits[1]}
    elif limits and item.startswith("time"):
        facts["scale"] = limits[0]
    elif limits and item == "character varying":
        facts["longest"] = limits[0]
    facts["type"] += "[]" * native.endswith("[]")
    return facts


def would_round(field: Field, unlimited: str) -> str | None:
    """For a type that the server parses, and rounds or cuts: SQL for whether it would do so to the text c1."""
    item, whole = field.native.removesuffix("[]"), unlimited.removesuffix("[]")
    if whole in ("interval", "bpchar", '"bit"', "bit varying") and item != whole:
        condition = f"c1::{item} <> c1::{whole}"
    elif whole == "money":
        condition = "abs(c1::money::numeric) <> substring(replace(c1, ',', ''), '[0-9]*[.][0-9]+')::numeric"
    elif whole in ("name", '"char"'):
        condition = f"c1::{whole}::text <> c1"
    else:
        return None
    return condition if whole == unlimited else f"EXISTS (SELECT FROM unnest(c1::text[]) AS c1 WHERE {condition})"


def native_type(field: Field) -> str:
    if field.origin == "foreign":
        return field.native
    if field.origin == "inferred" and field.type == "json":
        return "json"  # It may widen to text, and jsonb would have respelt it by then.
    return _NATIVE[field.stored_type.removesuffix("[]")] + "[]" * field.type.endswith("[]")


def widening(old: Field, new: Field) -> str:
    """The SQL for a stored value in its wider type. Text is spelt as `text_of` spells it."""
    column = quoted(old.name)
    if (old.type, new.type) == ("double", "text"):
        plain = f"abs({column}) BETWEEN 1 AND {EXACT_IN_DOUBLE} OR {column} = 0"
        return f"CASE WHEN {plain} THEN {column}::text::numeric::text ELSE {column}::text END"
    if (old.type, new.type) == ("int53", "double"):
        # Another writer may have put in an integer that the notes do not know of. The cast of this text then fails.
        return f"({column} || CASE WHEN abs({column}) > {EXACT_IN_DOUBLE} THEN ' would be rounded' ELSE '' END)::float8"
    return f"{column}::{native_type(new)}"

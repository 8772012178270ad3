"""PostgreSQL's types, and what its catalog says of a table."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pointsmith.tables import (
    EXACT_IN_DOUBLE,
    StoredColumn,
    quoted,
)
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
# A view does not show the defaults of its table.
_COLUMNS = """
    WITH RECURSIVE typed AS (
        SELECT attnum, attname, atttypid AS type, atttypmod AS modifier,
               attnotnull AND NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = attrelid AND NOT tgisinternal)
                   AS required,
               atthasdef OR attidentity <> '' OR (SELECT relkind = 'v' FROM pg_class WHERE oid = attrelid)
                   AS has_default
        FROM pg_attribute WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped
      UNION ALL
        SELECT attnum, attname, typbasetype, typtypmod, required, has_default OR typdefault IS NOT NULL
        FROM typed JOIN pg_type ON oid = type WHERE typtype = 'd'
    )
    SELECT attname, format_type(type, modifier), format_type(type, -1), required, has_default
    FROM typed JOIN pg_type ON oid = type WHERE typtype <> 'd' ORDER BY attnum
"""

# A view with only an INSTEAD OF INSERT trigger or rule has no column that counts as updatable.
_TRAITS = """
    SELECT relkind IN ('r', 'p') OR relkind IN ('v', 'f') AND pg_relation_is_updatable(oid, true) & 8 = 8,
    relkind = 'v', relhasrules, relrowsecurity, ARRAY(
        SELECT attname::text FROM pg_attribute WHERE attrelid = pg_class.oid AND attnum > 0 AND (
            attgenerated <> '' OR relkind = 'v' AND pg_relation_is_updatable(attrelid, true) & 20 = 20
                AND NOT pg_column_is_updatable(attrelid, attnum, true)
        )
    )
    FROM pg_class WHERE oid = to_regclass($1)
"""

# PostgreSQL rebuilds a plain index or a key when a column's type changes. Anything else may stand in the way.
_DEPENDENTS = """
    SELECT attname, objid IS NOT NULL AND NOT (
        classid = 'pg_class'::regclass AND objid IN (
            SELECT indexrelid FROM pg_index WHERE indexprs IS NULL AND indpred IS NULL
        ) OR classid = 'pg_constraint'::regclass AND objid IN (
            SELECT oid FROM pg_constraint WHERE contype IN ('p', 'u', 'n')
        )
    )
    FROM pg_attribute
    LEFT JOIN pg_depend ON refclassid = 'pg_class'::regclass AND refobjid = attrelid AND refobjsubid = attnum
    WHERE attrelid = to_regclass($1) AND attnum > 0 AND (objid IS NOT NULL OR attacl IS NOT NULL)
"""


@dataclass(frozen=True)
class Traits:
    """What decides how a table can be written."""

    takes_rows: bool = True
    is_view: bool = False
    has_rules: bool = False
    has_policies: bool = False
    generated: Sequence[str] = ()
    """The columns whose values the server computes."""


def read_traits(database: Database, table: str) -> Traits:
    return Traits(*next(iter(database.run(_TRAITS, database.qualified(table))), ()))


def columns_in_use(database: Database, table: str) -> tuple[set[str], set[str]]:
    """The columns that an index, a grant, a view or the like needs, and those of them whose type cannot change."""
    found = database.run(_DEPENDENTS, database.qualified(table))
    return {name for name, _ in found}, {name for name, is_pinned in found if is_pinned}


def read_columns(database: Database, table: str) -> tuple[list[StoredColumn], dict[str, str]]:
    """The columns, and for each the type to cast its text to. That has no length, since a cast would cut to it."""
    columns = database.run(_COLUMNS, database.qualified(table))
    fields = [
        StoredColumn(name=name, native=native, required=required, has_default=has_default, **_facts(native, unlimited))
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


def would_round(database: Database, field: StoredColumn, unlimited: str) -> str | None:
    """For a type that the server parses, and rounds or cuts: SQL for whether it would do so to the text c1."""
    item, whole = field.native.removesuffix("[]"), unlimited.removesuffix("[]")
    if whole in ("interval", "bpchar", '"bit"', "bit varying") and item != whole:
        condition = f"c1::{item} <> c1::{whole}"
    elif whole == "money":
        condition = "abs(c1::money::numeric) <> substring(replace(c1, ',', ''), '[0-9]*[.][0-9]+')::numeric"
    elif whole in ("name", '"char"'):
        condition = f"c1::{whole}::text <> c1"
    elif whole in ("daterange", "datemultirange"):
        condition = r"c1 ~ '\d:\d' AND c1 !~ '^[^:]*([ T]00:00(:00)?[^:]*)*$'"
    elif whole in ("tsrange", "tsmultirange"):
        condition = f"c1::{whole}::text::{whole.replace('ts', 'tstz')} <> c1::{whole.replace('ts', 'tstz')}"
    elif database.run("SELECT FROM pg_type WHERE oid = to_regtype($1) AND typtype = 'c'", whole):
        # Its fields have limits of their own. Each fraction that went in has to come out again.
        fractions = r"ARRAY(SELECT (regexp_matches({}, '[.](\d*[1-9])0*(?![\d.eE])', 'g'))[1])".format
        condition = f"NOT {fractions('c1')} <@ {fractions(f'c1::{whole}::text')}"
    else:
        return None
    return condition if whole == unlimited else f"EXISTS (SELECT FROM unnest(c1::text[]) AS c1 WHERE {condition})"


def native_type(field: StoredColumn) -> str:
    if field.origin == "foreign":
        return field.native
    if field.origin == "inferred" and field.type == "json":
        return "json"  # It may widen to text, and jsonb would have respelt it by then.
    return _NATIVE[field.stored_type.removesuffix("[]")] + "[]" * field.type.endswith("[]")


def widening(old: StoredColumn, new: StoredColumn) -> str:
    """The SQL for a stored value in its wider type. Text is spelt as `text_of` spells it."""
    column = quoted(old.name)
    if (old.type, new.type) == ("double", "text"):
        plain = f"abs({column}) BETWEEN 1 AND {EXACT_IN_DOUBLE} OR {column} = 0"
        return f"CASE WHEN {plain} THEN {column}::text::numeric::text ELSE {column}::text END"
    if (old.type, new.type) == ("int53", "double"):
        # Another writer may have put in an integer that the notes do not know of. The cast of this text then fails.
        return f"({column} || CASE WHEN abs({column}) > {EXACT_IN_DOUBLE} THEN ' would be rounded' ELSE '' END)::float8"
    return f"{column}::{native_type(new)}"

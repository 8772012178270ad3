"""Finds the rows that would break a constraint of a user's table.

DuckDB has no savepoints, so a statement that failed on one would cost the whole commit.
"""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from pointsmith.store.rows.catalog import Relation
from pointsmith.tables.names import quoted

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

PLACE = "_pointsmith_place"


def conditions(
    connection: "DuckDBPyConnection",
    table: Relation,
    stored: Relation,
    given: set[str],
    key: list[str],
    parent_of: Callable[[str], Relation],
) -> Iterator[tuple[str, str]]:
    """Each constraint's text, and the SQL that is true for a row of `fresh` that breaks it.

    `stored` holds the rows so far, and `given` names the columns of `fresh`. A merge may rewrite a row by its `key`.
    """
    wanted = "constraint_type, constraint_text, expression, constraint_column_names, "
    found = table.listed(connection, "duckdb_constraints", wanted + "referenced_table, referenced_column_names")
    # Uniqueness comes last, since a row that is refused anyway takes no value from another.
    for kind, text, expression, columns, parent, parent_columns in sorted(found):
        if not given.issuperset(columns):
            continue
        if kind == "CHECK":
            yield text, f"NOT ({expression})"
        elif kind == "FOREIGN KEY":
            parents = [parent_of(parent), *["fresh"] * (parent == table.name)]
            missing = [f"NOT {_exists(source, _same(parent_columns, columns))}" for source in parents]
            yield text, " AND ".join([*(f"{quoted(name)} IS NOT NULL" for name in columns), *missing])
        elif kind in ("PRIMARY KEY", "UNIQUE"):
            clash = _same(columns, columns) + (f" AND NOT ({_same(key, key)})" if key else "")
            yield text, f"{_exists(stored, clash)} OR {_exists('fresh', f'{clash} AND other.{PLACE} < this.{PLACE}')}"


def _exists(source: object, condition: str) -> str:
    return f"EXISTS (SELECT 1 FROM {source} AS other WHERE {condition})"


def _same(theirs: list[str], ours: list[str]) -> str:
    return " AND ".join(f"other.{quoted(one)} = this.{quoted(two)}" for one, two in zip(theirs, ours, strict=True))

"""The job file's `targets`: how rows land in each table."""

from collections.abc import Callable, Mapping
from typing import Any

from pointsmith.api.tables import Column, Columns, Target
from pointsmith.base.errors import did_you_mean


def check_target(target: Target) -> Target:
    """Raises ValueError for a `delete_when` that is wrong as JMESPath."""
    if isinstance(target.delete_when, str):
        from pointsmith.tables.deletions import check_condition  # It loads jmespath.

        check_condition(target.delete_when)
    return target


def delete_test(target: Target) -> Callable[[dict[str, Any]], bool]:
    """The test of whether a row is a deletion."""
    from pointsmith.tables.deletions import deletion_test

    return deletion_test(target.delete_when) if target.delete_when else lambda row: False


def delete_columns(target: Target) -> set[str]:
    """The columns that `delete_when` reads."""
    from pointsmith.tables.deletions import columns_of

    return columns_of(target.delete_when) if target.delete_when else set()


APPEND = Target.model_construct()
"""For a table that `targets` does not name."""


def replaced_tables(targets: Mapping[str, Target]) -> list[str]:
    """The tables that have `mode: replace`. A job that has any is a full load."""
    return [name for name, target in targets.items() if target.mode == "replace"]


def declare_columns(targets: Mapping[str, Target], tables: dict[str, list[Column]]) -> None:
    """Adds each target's `columns` to those that processors have declared in `tables`. Raises ValueError."""
    for table, target in targets.items():
        for name, type in target.columns.items():
            declared, column = tables.setdefault(table, Columns()), Column(name, type)
            if column not in declared:
                if any(other.name == name for other in declared):
                    raise ValueError(f"the column {name!r} of {table!r} has another type in the `process` block")
                declared.append(column)


def check_targets(targets: Mapping[str, Target], tables: Mapping[str, object], *, complete: bool = False) -> None:
    """Raises ValueError. `tables` are those that the job is known to write, and `complete` says that it has no more."""
    for name, target in targets.items():
        if complete and name not in tables:
            raise ValueError(f"the job writes no table named {name!r}.{did_you_mean(name, tables)}")
        if complete and isinstance(columns := tables[name], Columns) and columns.row_keys is not None:
            _check_columns(name, target, columns.row_keys)
    if replaced := replaced_tables(targets):
        for name in *targets, *tables:
            if targets.get(name, APPEND).mode == "append":
                raise ValueError(cannot_append(name, replaced[0]))


def _check_columns(table: str, target: Target, keys: frozenset[str]) -> None:
    named = {
        "columns": tuple(target.columns),
        "key": target.key,
        "order_by": target.order_by,
        "delete_when": sorted(delete_columns(target)),
    }
    for setting, names in named.items():
        for name in names:
            if name not in keys:
                hint = did_you_mean(name, keys) or " Add it to the table's `cols`."
                raise ValueError(f"`{setting}` reads the column {name!r}, which the rows of {table!r} lack.{hint}")


def cannot_append(table: str, replaced: str) -> str:
    return (
        f"the table {table!r} is appended to, but {replaced!r} has mode: replace, which reads every file again. "
        f"Give {table!r} the mode replace or merge under `targets`, or a job of its own"
    )

"""The job file's `targets`: how rows land in each table."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from pointsmith.api.setting_types import OneOrMore
from pointsmith.api.settings import Settings
from pointsmith.base.errors import did_you_mean
from pointsmith.tables.columns import Column, Columns, type_name

Names = Annotated[tuple[str, ...], OneOrMore]


class Target(Settings):
    """One entry of the job file's `targets`: how rows land in a table."""

    mode: Literal["append", "replace", "merge"] = Field(
        "append", description="Add the rows, swap them in for the whole table when the run ends, or merge them by key."
    )
    key: Names = Field((), description="For merge: the columns that identify a row.")
    order_by: Names = Field((), description="For merge: the columns whose highest value wins. Default: the later row.")
    delete_when: dict[str, Any] | str | None = Field(
        None, description="For merge: which rows delete their key, as {column: value or values} or JMESPath."
    )
    on_change: Literal["evolve", "reject"] = Field(
        "evolve", description="Whether a late key or a wider type changes the table, or rejects the row."
    )

    columns: dict[str, str] = Field(
        {}, description="Column types by key, such as {at: timestamp, price: decimal}. Other columns are inferred."
    )

    @field_validator("columns")
    @classmethod
    def _are_types(cls, columns: dict[str, str]) -> dict[str, str]:
        types = {name: type_name(spelling) for name, spelling in columns.items()}
        if "sql" in types.values():
            raise ValueError("a column of the type sql needs an expression, which only the `tables` processor takes")
        return types

    @field_validator("delete_when")
    @classmethod
    def _is_a_condition(cls, condition: dict[str, Any] | str | None) -> dict[str, Any] | str | None:
        if condition == {}:
            raise ValueError("an empty delete_when would delete every row. Name a column, as in {op: delete}")
        if isinstance(condition, str):
            from pointsmith.tables.deletions import check_condition  # It loads jmespath.

            check_condition(condition)
        return condition

    @model_validator(mode="after")
    def _suits_the_mode(self) -> Self:
        if self.mode == "merge" and not self.key:
            raise ValueError("mode: merge needs `key`, the columns that identify a row")
        if self.mode != "merge" and (self.key or self.order_by or self.delete_when):
            raise ValueError("key, order_by and delete_when apply only to mode: merge")
        return self

    def deletes(self) -> Callable[[dict[str, Any]], bool]:
        """The test of whether a row is a deletion."""
        from pointsmith.tables.deletions import deletion_test

        return deletion_test(self.delete_when) if self.delete_when else lambda row: False

    def delete_columns(self) -> set[str]:
        """The columns that `delete_when` reads."""
        from pointsmith.tables.deletions import columns_of

        return columns_of(self.delete_when) if self.delete_when else set()


APPEND = Target.model_construct()
"""For a table that `targets` does not name."""


def replaced_tables(targets: Mapping[str, Target]) -> list[str]:
    """The tables that have `mode: replace`. A job that has any is a full load."""
    return [name for name, target in targets.items() if target.mode == "replace"]


def declare_columns(targets: Mapping[str, Target], tables: dict[str, Any]) -> None:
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
        "delete_when": sorted(target.delete_columns()),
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

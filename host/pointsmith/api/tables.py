"""What a job declares of its row tables: `JobContext.targets` and `columns`. `pointsmith.tables` exports these."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from pointsmith.api.setting_types import OneOrMore
from pointsmith.api.settings_model import Settings
from pointsmith.base.errors import did_you_mean

_ALIASES = {
    "text": ("varchar",),
    "integer": ("int",),
    "decimal": ("dec", "numeric", "float"),
    "double": (),
    "boolean": ("bool",),
    "timestamp": (),
    "date": (),
}
TYPES = {
    **{alias + of: name + of for name, aliases in _ALIASES.items() for alias in (name, *aliases) for of in ("", "[]")},
    **{"json": "json", "jsonb": "json", "sql": "sql", "raw": "sql"},
}
"""Every spelling of a type, and the name that the code knows it by."""


def type_name(spelling: str) -> str:
    """A column type's own name, such as integer for int. Raises ValueError for an unknown type."""
    if name := TYPES.get(spelling.lower()):
        return name
    hint = did_you_mean(spelling, TYPES) or f" The types are {', '.join(_ALIASES)}, arrays of those, json and sql."
    raise ValueError(f"there is no type {spelling!r}.{hint}")


@dataclass(frozen=True, slots=True)
class Column:
    """A declared column, which a processor puts in `job.columns[table]`. `type` is spelt as in a job file."""

    name: str
    type: str = "text"
    expression: str | None = None
    """For the type `sql`: what the target evaluates. Rows carry no value for such a column."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "type", type_name(self.type))
        if (self.type == "sql") != bool(self.expression):
            raise ValueError(f"the column {self.name!r} needs the type sql and an expression together")


class Columns(list[Column]):
    """A table's declared columns, from a processor that may also know that its rows have no other keys than these."""

    row_keys: frozenset[str] | None = None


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
    def _is_not_empty(cls, condition: dict[str, Any] | str | None) -> dict[str, Any] | str | None:
        if condition == {}:
            raise ValueError("an empty delete_when would delete every row. Name a column, as in {op: delete}")
        return condition

    @model_validator(mode="after")
    def _suits_the_mode(self) -> Self:
        if self.mode == "merge" and not self.key:
            raise ValueError("mode: merge needs `key`, the columns that identify a row")
        if self.mode != "merge" and (self.key or self.order_by or self.delete_when):
            raise ValueError("key, order_by and delete_when apply only to mode: merge")
        return self

"""The job file's `targets`: how rows land in each table."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from pointsmith.errors import did_you_mean
from pointsmith.plugins.settings import Settings

Names = Annotated[
    tuple[str, ...],
    BeforeValidator(lambda names: [names] if isinstance(names, str) else names, json_schema_input_type=str | list[str]),
]


class Target(Settings):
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

    @field_validator("delete_when")
    @classmethod
    def _is_a_condition(cls, condition: dict[str, Any] | str | None) -> dict[str, Any] | str | None:
        if condition == {}:
            raise ValueError("an empty delete_when would delete every row. Name a column, as in {op: delete}")
        if isinstance(condition, str):
            for node in _nodes(_compile(condition).parsed):
                if node["type"] == "comparator" and all(side["type"] == "field" for side in node["children"]):
                    raise ValueError(
                        "this compares two columns. In JMESPath, text takes single quotes (op == 'D') "
                        "and other values take backticks (gone == `true`)"
                    )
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
        if isinstance(self.delete_when, str):
            search = _compile(self.delete_when).search
            return lambda row: bool(search(row))
        wanted = {name: one if isinstance(one, list) else [one] for name, one in (self.delete_when or {}).items()}
        return lambda row: bool(wanted) and all(row.get(name) in values for name, values in wanted.items())

    def delete_columns(self) -> set[str]:
        """The columns that `delete_when` reads."""
        if isinstance(self.delete_when, str):
            return {node["value"] for node in _nodes(_compile(self.delete_when).parsed) if node["type"] == "field"}
        return set(self.delete_when or ())


APPEND = Target.model_construct()
"""For a table that `targets` does not name."""


def replaced_tables(targets: Mapping[str, Target]) -> list[str]:
    """A job that has any is a full load."""
    return [name for name, target in targets.items() if target.mode == "replace"]


def check_targets(targets: Mapping[str, Target], tables: Iterable[str], *, complete: bool = False) -> None:
    """Raises ValueError. `tables` are those that the job is known to write, and `complete` says that it has no more."""
    tables = list(tables)
    for name in targets:
        if complete and name not in tables:
            raise ValueError(f"the job writes no table named {name!r}.{did_you_mean(name, tables)}")
    if replaced := replaced_tables(targets):
        for name in *targets, *tables:
            if targets.get(name, APPEND).mode == "append":
                raise ValueError(cannot_append(name, replaced[0]))


def cannot_append(table: str, replaced: str) -> str:
    return (
        f"the table {table!r} is appended to, but {replaced!r} has mode: replace, which reads every file again. "
        f"Give {table!r} the mode replace or merge under `targets`, or a job of its own"
    )


def _compile(expression: str) -> Any:
    import jmespath

    return jmespath.compile(expression)  # Its errors are ValueErrors.


def _nodes(node: Any) -> Iterator[dict[str, Any]]:
    if isinstance(node, dict):
        yield node
        for child in node["children"]:
            yield from _nodes(child)

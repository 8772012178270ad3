"""The `process` block of type `tables`."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from pointsmith import Settings
from pointsmith.kit import did_you_mean, exact, spelt
from pointsmith.tables import check_expression, convert, only_selects, plain_keys, type_name

AUTO = "auto"
ROW_FACTS = ("id", "index", "file")

Expressions = Annotated[
    tuple[Annotated[str, AfterValidator(check_expression)], ...],
    BeforeValidator(lambda one: [one] if isinstance(one, str) else one, json_schema_input_type=str | list[str]),
]


class ColumnSettings(Settings):
    name: str = Field(min_length=1, description="The column's name.")
    source: Literal["data", "extract", "params", "envelope", "row", "const"] = Field(
        alias="from", description="What `data` is read from."
    )
    data: Any = Field(description="JMESPath. For const, the value; for row, one of id, index and file.")
    type: str = Field("text", description="The column's type. With auto, the sink infers and widens it.")
    level: int | None = Field(
        None, ge=0, description="For extract and row: which parent, counting `extract` steps from the record, 0."
    )

    def numbers(self, written: Any) -> Any:
        """A value from the job file, for this column. A text column that only copies it takes 007 as it is spelt."""
        is_copied = self.source == "const" or only_selects(self.data)
        return spelt(written) if is_copied and self.type in ("text", "text[]") else exact(written)

    @field_validator("type")
    @classmethod
    def _is_known(cls, spelling: str) -> str:
        return AUTO if spelling.lower() == AUTO else type_name(spelling)

    @model_validator(mode="after")
    def _suits_its_source(self) -> Self:
        if self.level is not None and self.source not in ("extract", "row"):
            raise ValueError("`level` applies only to from: extract and from: row")
        if self.type == "sql":
            if self.source != "const":
                raise ValueError("the types sql and raw need from: const, so that no message can ever become SQL")
            if not isinstance(self.data, str | int | float) or self.data == "":
                raise ValueError("the types sql and raw need an SQL expression as `data`, such as current_timestamp")
        elif self.source == "const":
            if self.type != AUTO:
                convert(self.numbers(self.data), self.type)
        elif not isinstance(self.data, str):
            raise ValueError(f"with from: {self.source}, `data` must be text. For a fixed value, use from: const")
        elif self.source != "row":
            check_expression(self.data)
        elif self.data not in ROW_FACTS:
            raise ValueError(
                f"from: row offers id, index and file, not {self.data!r}.{did_you_mean(self.data, ROW_FACTS)}"
            )
        return self


class TableSettings(Settings):
    table: str = Field(min_length=1, description="The table's name.")
    extract: Expressions = Field((), description="JMESPath for the child rows of each record; a list for more levels.")
    cols: tuple[ColumnSettings, ...] = Field((), description="The columns. Default: inferred from each row's keys.")
    infer: bool | None = Field(
        None, description="Whether keys that `cols` leaves get columns. Default: with no `cols`."
    )
    omit: Expressions = Field((), description="Paths within a row that get no inferred column.")
    exclude: re.Pattern[str] | None = Field(None, description="Files whose path has a match give this table no rows.")
    parent: Literal[False] | str | None = Field(
        None, description="The merged table whose rows these follow, or false. Default: the one that `cols` point to."
    )

    @property
    def infers(self) -> bool:
        return not self.cols if self.infer is None else self.infer

    def level_of(self, column: ColumnSettings) -> int:
        """0 is the record, and the last level is the row."""
        if column.source == "data":
            return 0
        return len(self.extract) if column.level is None else column.level

    @field_validator("omit")
    @classmethod
    def _are_plain_paths(cls, paths: tuple[str, ...]) -> tuple[str, ...]:
        for path in paths:
            if not plain_keys(path):
                raise ValueError(f"{path!r} is not a plain path of keys, such as contact.phones")
        return paths

    @model_validator(mode="after")
    def _columns_suit_the_table(self) -> Self:
        if not self.cols and not self.infers:
            raise ValueError("with infer: false, the table needs `cols`")
        if self.omit and not self.infers:
            raise ValueError("`omit` applies to inferred columns: add infer: true, or remove it")
        if name := _repeated(column.name for column in self.cols):
            raise ValueError(f"two columns are named {name!r}; case does not tell names apart")
        for column in self.cols:
            if column.source == "extract" and not self.extract:
                raise ValueError(f"the column {column.name!r} has from: extract, but the table has no `extract`")
            if self.level_of(column) > len(self.extract):
                raise ValueError(
                    f"the column {column.name!r} has level {column.level}, but the deepest is {len(self.extract)}"
                )
        return self


class TablesSettings(Settings):
    tables: tuple[TableSettings, ...] = Field(min_length=1, description="The tables, all filled in one pass.")


def _repeated(names: Iterable[str]) -> str | None:
    return next((name for name, count in Counter(map(str.casefold, names)).items() if count > 1), None)

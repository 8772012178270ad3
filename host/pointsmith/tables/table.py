"""What a target implements so that `land` can write to one of its tables."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import pyarrow as pa

from pointsmith.tables.fields import DECIMAL_DIGITS, StoredColumn
from pointsmith.tables.names import NameRules
from pointsmith.tables.origins import Origins

_ARROW_TYPES = {
    "boolean": pa.bool_(),
    "integer": pa.int64(),
    "double": pa.float64(),
    "real": pa.float32(),
    "timestamp": pa.timestamp("us", "UTC"),
    "local timestamp": pa.timestamp("us"),
    "date": pa.date32(),
}


def arrow_type(field: StoredColumn) -> pa.DataType:
    """The Arrow type that holds a column's cells."""
    name = field.stored_type.removesuffix("[]")
    item = pa.decimal128(DECIMAL_DIGITS, field.scale or 0) if name == "decimal" else _ARROW_TYPES.get(name, pa.string())
    return pa.list_(item) if field.type.endswith("[]") else item


@dataclass(frozen=True)
class Cells:
    """Typed rows, by column name. A column that is left out takes its default."""

    places: Sequence[int]
    """Each row's index in what `land` was given."""
    columns: dict[str, list[Any]]
    computed: dict[str, str] = field(default_factory=dict)
    """SQL expressions for further columns."""

    def __len__(self) -> int:
        return len(self.places)

    def take(self, indices: Sequence[int]) -> "Cells":
        columns = {name: [values[index] for index in indices] for name, values in self.columns.items()}
        return Cells([self.places[index] for index in indices], columns, self.computed)

    def select(self, names: Sequence[str]) -> "Cells":
        return Cells(self.places, {name: self.columns[name] for name in names})


class Table(ABC):
    """One table of a target. Rows reach it typed, and a merge reaches it decided."""

    names: ClassVar[NameRules] = NameRules()
    unlimited_decimals: ClassVar[bool] = False
    holds_nul: ClassVar[bool] = True

    fields: list[StoredColumn] | None
    """None until the table exists."""
    can_alter: bool = True
    origins: Origins | None = None
    """Set while the table has `Origins.COLUMNS`. It then fills them, and `find` can give them."""
    landing: pa.Table | None = None
    """The `stream` and `sequence` of the rows that `land` was given, to which the places of the cells refer."""

    @abstractmethod
    def reshape(self, fields: list[StoredColumn], expressions: dict[str, str]) -> None:
        """Creates or alters the table, and updates `fields`. A new `sql` column takes the type of its expression."""

    def landing_at(self, places: Sequence[int]) -> pa.Table:
        """Those rows of `landing`."""
        assert self.landing is not None
        if isinstance(places, range):
            return self.landing.slice(places.start, len(places))
        return self.landing.take(pa.array(places, pa.int64()))

    def spared(self, keys: Cells) -> set[int]:
        """In a replacement of older messages: the indices of the keys whose stored rows are from other messages."""
        if not (self.origins and self.origins.replacement) or self.origins.replacement.is_latest:
            return set()
        if not (found := self.find(keys, list(Origins.COLUMNS))):
            return set()
        numbers, *columns = zip(*found, strict=True)
        covered = self.origins.covers(pa.table(list(map(pa.array, columns)), names=Origins.COLUMNS))
        return {number for number, is_covered in zip(numbers, covered.to_pylist(), strict=True) if not is_covered}

    def screen(self, rows: Cells, key: list[str]) -> dict[int, str]:
        """Why rows would break a constraint, by index, for a target that cannot try and take back."""
        return {}

    def insert_alike(self, texts: pa.Array, places: range) -> bool:
        """As `insert_plain`, but it is asked first, of rows that nothing has checked."""
        return False

    def insert_plain(self, texts: pa.Array, places: range) -> bool:
        """For speed, may insert rows straight from their JSON if they fit as they are. Returns whether it did.

        No number in them has more than 15 digits or an exponent, and no text has a \\u escape.
        """
        return False

    @abstractmethod
    def insert(self, rows: Cells) -> None:
        """Adds the rows."""

    @abstractmethod
    def find(self, keys: Cells, columns: list[str]) -> list[Sequence[Any]]:
        """For each stored row with one of these keys: the key's index, then these columns as text."""

    @abstractmethod
    def tombstones(self, keys: list[str]) -> dict[str, str]:
        """The order of those of these keys that were deleted."""

    @abstractmethod
    def delete(self, keys: Cells) -> None:
        """Removes the rows that have these values."""

    @abstractmethod
    def keep_tombstones(self, keys: list[str], orders: list[str], places: list[int]) -> None:
        """Remembers deletions, so that an older row cannot undo one. Keys and orders are JSON lists of text."""

    def update(self, rows: Cells, key: list[str]) -> None:
        """Overwrites the stored rows that have these keys. A table implements this, or `merge`."""
        raise NotImplementedError

    def merge(self, key: list[str], inserts: list[Cells], updates: list[Cells], deletes: Cells) -> None:
        """Makes a merge's changes. The deletes come first, and no key is written twice."""
        if deletes:
            self.delete(deletes)
        for rows in updates:
            self.update(rows, key)
        for rows in inserts:
            self.insert(rows)

    def to_arrow(self, rows: Cells) -> dict[str, pa.Array]:
        """The cells as Arrow arrays, by column."""
        fields = {field.name: field for field in self.fields or ()}
        return {name: pa.array(values, arrow_type(fields[name])) for name, values in rows.columns.items()}

    def field(self, name: str) -> StoredColumn:
        return next(field for field in self.fields or () if field.name == name)

"""What a target implements so that `land` can write to one of its tables."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

from pointsmith.tables.fields import StoredColumn
from pointsmith.tables.names import Names

if TYPE_CHECKING:
    import pyarrow as pa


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


@dataclass(frozen=True, slots=True)
class Tombstone:
    """Remembers a deletion, so that an older row cannot undo it. `key` and `order` are JSON lists of text."""

    key: str
    order: str
    place: int


@dataclass(frozen=True)
class Changes:
    """What a merge does to a table. The deletes come first, and no key is written twice."""

    key: list[str]
    inserts: list[Cells]
    updates: list[Cells]
    deletes: Cells
    tombstones: list[Tombstone]


class Table(ABC):
    names: ClassVar[Names] = Names()
    unlimited_decimals: ClassVar[bool] = False
    holds_nul: ClassVar[bool] = True

    fields: list[StoredColumn] | None
    """None until the table exists."""
    can_alter: bool = True

    @abstractmethod
    def reshape(self, fields: list[StoredColumn], expressions: dict[str, str]) -> None:
        """Creates or alters the table, and updates `fields`. A new `sql` column takes the type of its expression."""

    def begin_landing(self, rows: "pa.Table") -> None:  # noqa: B027
        """Shows the target what `land` was given, to which the places of the cells refer."""

    def screen(self, rows: Cells, key: list[str]) -> dict[int, str]:
        """Why rows would break a constraint, by index, for a target that cannot try and take back."""
        return {}

    def insert_plain(self, texts: "pa.Array", places: range) -> bool:
        """For speed, may insert rows straight from their JSON if they fit as they are. Returns whether it did.

        No number in them has more than 15 digits or an exponent, and no text has a \\u escape.
        """
        return False

    @abstractmethod
    def insert(self, rows: Cells) -> None: ...

    @abstractmethod
    def find(self, keys: Cells, columns: list[str]) -> list[Sequence[Any]]:
        """For each stored row with one of these keys: the key's index, then these columns as text."""

    @abstractmethod
    def tombstones(self, keys: list[str]) -> dict[str, str]:
        """The `order` of those of these keys that were deleted."""

    @abstractmethod
    def delete(self, keys: Cells) -> None:
        """Removes the rows that have these values."""

    @abstractmethod
    def merge(self, changes: Changes) -> None: ...

    def field(self, name: str) -> StoredColumn:
        return next(field for field in self.fields or () if field.name == name)

"""Fits rows to a table's columns. The result is that of taking them one by one, wherever a batch ends."""

from collections.abc import Collection, Mapping, Sequence
from datetime import tzinfo
from itertools import repeat
from typing import Any

from pointsmith.api.tables import Column
from pointsmith.base.errors import did_you_mean, shorten
from pointsmith.tables.columns import show
from pointsmith.tables.fields import StoredColumn, cell, cells, first_typed, type_of, widened
from pointsmith.tables.table import Table

MOST_COLUMNS = 1000

Values = dict[str, Any]


class Layout:
    """The columns of a table, as they are and as rows make them."""

    def __init__(self, table: Table, declared: Sequence[Column], *, evolves: bool, zone: tzinfo) -> None:
        self.fields = {field.name: field for field in table.fields or ()}
        self._names = table.names
        self._evolves = evolves
        self._can_alter = table.can_alter
        self._unlimited_decimals = table.unlimited_decimals
        self._zone = zone
        self._settled = bool(self.fields or declared)
        self._by_key = {field.key: field.name for field in self.fields.values() if field.key is not None}
        foreign = [field.name for field in self.fields.values() if field.key is None]
        self._foreign = {name.lower(): name for name in foreign} | {name: name for name in foreign}
        self._taken = set(map(self._names.folded, self.fields))
        for column in declared:
            if self.name_of(column.name) is None:
                limited = column.type.startswith("decimal") and not table.unlimited_decimals
                name, scale = self._names.choose(column.name, self._taken), 0 if limited else None
                self._set(StoredColumn(name=name, key=column.name, type=column.type, origin="declared", scale=scale))

    def name_of(self, key: str) -> str | None:
        """The column that a key fills. As in SQL, a foreign one may be spelt in another case."""
        if (name := self._by_key.get(key)) or not self._foreign:
            return name
        spellings = key, key.lower(), self._names.choose(key)
        if name := next(filter(None, map(self._foreign.get, spellings)), None):
            self._by_key[key] = name
        return name

    def admit(self, rows: list[Values], types: Sequence[Mapping[str, str]]) -> dict[int, str]:
        """Adds and widens columns for these rows, and returns why it refuses some, by index. Those change nothing.

        `types` has each row's `Row.types`.
        """
        refused = {}
        fitting: set[tuple[str, ...]] = set()
        for index, row in enumerate(rows):
            # After a row that fits inferred columns as they are, so does any with the same keys and types.
            outline = None if types[index] else (*row, *map(type_of, row.values()))
            if outline in fitting:
                continue
            try:
                changed = self._changes(row, types[index])
            except ValueError as error:
                refused[index] = str(error)
                continue
            for field in changed:
                self._set(field)
            if changed:
                fitting.clear()
            elif outline and all(self.fields[self.name_of(key) or key].origin == "inferred" for key in row):
                fitting.add(outline)
            self._settled = self._settled or bool(row)
        return refused

    def fit(self, rows: list[Values], *, has_decimals: bool) -> tuple[dict[str, list[Any]], set[str]]:
        """The cells of the columns that hold their values as they stand, and the keys that have no such column."""
        columns: dict[str, list[Any]] = {}
        misfits: set[str] = set()
        for name, keys in self._keys_by_column(set[str]().union(*rows)).items():
            if name is None or (len(keys) > 1 and any(len(row.keys() & keys) > 1 for row in rows)):
                misfits.update(keys)
                continue
            values = list(map(dict.get, rows, repeat(keys[0])))
            for key in keys[1:]:
                values = [row.get(key, value) for row, value in zip(rows, values, strict=True)]
            try:
                columns[name] = cells(self.fields[name], values, self._zone, has_decimals=has_decimals)
            except ValueError:
                misfits.update(keys)
        return columns, misfits

    def _keys_by_column(self, keys: Collection[str]) -> dict[str | None, list[str]]:
        by_column: dict[str | None, list[str]] = {}
        for key in keys:
            by_column.setdefault(self.name_of(key), []).append(key)
        return by_column

    def _changes(self, row: Values, types: Mapping[str, str]) -> list[StoredColumn]:
        changed: list[StoredColumn] = []
        filled: dict[str, str] = {}
        taken: set[str] = set()
        for key, value in row.items():
            if name := self.name_of(key):
                if filled.setdefault(name, key) != key:
                    raise ValueError(f"the keys {filled[name]!r} and {key!r} would both fill the column {name!r}")
                field = self.fields[name]
            else:
                taken = taken or set(self._taken)
                field = self._late_field(key, taken)
            try:
                typed = first_typed(field, types.get(key), value, unlimited_decimals=self._unlimited_decimals)
                wider = self._holding(typed, value)
            except ValueError as error:
                raise ValueError(f"the column {shorten(field.name)!r}: {error}") from None
            if name is None or wider is not field:
                changed.append(wider)
        return changed

    def _late_field(self, key: str, taken: set[str]) -> StoredColumn:
        if self._settled and not self._evolves:
            raise ValueError(f"there is no column for the key {shorten(key)!r}, and on_change is reject")
        if not self._can_alter:
            hint = did_you_mean(key, self.fields)
            raise ValueError(f"there is no column {shorten(key)!r}, and the sink may not add one.{hint}")
        if len(taken) >= MOST_COLUMNS:
            raise ValueError(
                f"the key {shorten(key)!r} would pass the limit of {MOST_COLUMNS:,} columns. "
                "If the keys are data, write a row for each"
            )
        name = self._names.choose(key, taken)
        taken.add(self._names.folded(name))
        return StoredColumn(name=name, key=key, type="null", origin="inferred")

    def _holding(self, field: StoredColumn, value: Any) -> StoredColumn:
        wider = widened(field, value)
        if not self._evolves and field.type != "null" and wider.stored_type != field.stored_type:
            change = f"from {field.stored_type} to {wider.stored_type}"
            raise ValueError(f"{show(value)} would widen it {change}, and on_change is reject")
        if field.origin != "inferred":
            cell(wider, value, self._zone)
        return wider

    def _set(self, field: StoredColumn) -> None:
        self.fields[field.name] = field
        self._taken.add(self._names.folded(field.name))
        if field.key is not None:
            self._by_key[field.key] = field.name

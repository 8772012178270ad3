"""Lands rows in a table: the one path from their JSON text to any target."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import tzinfo
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import ujson

from pointsmith.api.sink import Refusal
from pointsmith.api.tables import Column, Target
from pointsmith.base.errors import PointsmithError
from pointsmith.records.batch import read_records
from pointsmith.records.kinds import parse_values
from pointsmith.tables.fields import StoredColumn
from pointsmith.tables.layout import Layout, Values
from pointsmith.tables.merge import Winners, merge
from pointsmith.tables.table import Cells, Table
from pointsmith.tables.targets import delete_columns, delete_test

# A row with no match reads and prints the same in any JSON parser, so a quick one will do.
_DELICATE = r"[0-9.]{16}|[0-9][eE][-+]|\.[0-9]+0[,}\]]|0\.0000|\\u"
_NUL = re.compile(r"(?<!\\)(\\\\)*\\u0000")
_ADDED_AT_ONCE = 8192
_PLAIN_AT_ONCE = 32_768  # While the target parses them itself, and they take little memory here.
_MERGED_AT_ONCE = 65_536  # Each step searches the table.


class UnusableTable(PointsmithError):
    """A table can take no records, for its name or for what it is. An error only if the job declares the table.

    Otherwise the records are refused, since sending them again could not help, and all later ones would wait.
    """

    def refusals(self, kind: str, records: pa.Table) -> list[Refusal]:
        """A refusal for each record in one of the tables of `Records`, or in a part of one."""
        return [Refusal(record, str(self)) for record in read_records(kind, records)]


@dataclass(frozen=True)
class TableSpec:
    """What a job says about one table. `target` has its mode and its merge key."""

    target: Target
    columns: Sequence[Column]
    zone: tzinfo

    def declare(self, table: Table) -> None:
        """Gives the table its declared columns, so that it is there even if no row comes."""
        if self.columns:
            _Landing(table, self, {}).reshape()

    def land(
        self, table: Table, rows: pa.Table, before_merge: Callable[[Winners], None] | None = None
    ) -> list[Refusal]:
        """Writes one table's part of `Records.rows`, and returns the rows that it refuses."""
        refused: dict[int, str] = {}
        table.landing = rows.select(["stream", "sequence"])
        step = _MERGED_AT_ONCE if self.target.mode == "merge" else _ADDED_AT_ONCE
        start, was_plain = 0, False
        while start < len(rows):
            texts = rows["values"].slice(start, _PLAIN_AT_ONCE if was_plain else step).combine_chunks()
            if not table.holds_nul:
                for index in pc.indices_nonzero(pc.match_substring(texts, "\\u0000")).to_pylist():
                    if _NUL.search(texts[index].as_py()):
                        refused[start + index] = "it holds a NUL character (\\u0000), which this target cannot store"
            places = range(start, start + len(texts))
            was_plain = _Landing(table, self, refused, before_merge).write(places, texts, rows["types"])
            start = places.stop
        where = f"the table {rows['table'][0].as_py()!r}" if refused else ""
        return refusals("row", rows, {place: f"{where}: {reason}" for place, reason in refused.items()})


def refusals(kind: str, records: pa.Table, reasons: Mapping[int, str]) -> list[Refusal]:
    places = sorted(reasons)
    refused = read_records(kind, records.take(places)) if places else ()
    return [Refusal(record, reasons[place]) for place, record in zip(places, refused, strict=True)]


def _parse(texts: pa.Array, exact: pa.Array) -> list[Values]:
    quick = pa.ListArray.from_arrays([0, len(texts)], pc.if_else(exact, "0", texts))
    rows: list[Any] = ujson.loads(f"[{pc.binary_join(quick, ',')[0].as_py()}]")
    for index, text in zip(pc.indices_nonzero(exact).to_pylist(), texts.filter(exact).to_pylist(), strict=True):
        rows[index] = parse_values(text)
    return rows


class _Landing:
    """One slice of rows on its way into a table. What it refuses goes into `refused`, by place."""

    def __init__(
        self,
        table: Table,
        spec: TableSpec,
        refused: dict[int, str],
        before_merge: Callable[[Winners], None] | None = None,
    ) -> None:
        self._table = table
        self._before_merge = before_merge
        self._target = spec.target
        self._zone = spec.zone
        self._refused = refused
        self._places: Sequence[int] = ()
        self._rows: list[Values] = []
        self._deleting: set[int] = set()
        evolves = spec.target.on_change == "evolve"
        # A table that cannot gain a column needs none for the flag that marks deletions.
        flags = () if table.can_alter else delete_columns(spec.target)
        stored = Layout(table, (), evolves=evolves, zone=spec.zone) if flags else None
        self._unstored = {key for key in flags if stored and not stored.name_of(key)}
        self._declared = [column for column in spec.columns if column.name not in self._unstored]
        self._layout = Layout(table, self._declared, evolves=evolves, zone=spec.zone)
        self._computed = {self._name(one.name): one.expression for one in self._declared if one.expression}

    @property
    def _is_shaped(self) -> bool:
        return list(self._layout.fields.values()) == self._table.fields

    def reshape(self) -> None:
        if not self._is_shaped:
            self._table.reshape(list(self._layout.fields.values()), self._computed)

    def write(self, places: range, texts: pa.Array, types: pa.ChunkedArray) -> bool:
        """Returns whether the table took the texts as they are."""
        only_adds = self._target.mode != "merge" and self._is_shaped
        if only_adds and self._table.insert_alike(texts, places):
            return True
        delicate = pc.match_substring_regex(texts, _DELICATE)
        if only_adds and not delicate.true_count and self._table.insert_plain(texts, places):
            return True
        self._places, self._rows = places, _parse(texts, delicate)
        self._write_parsed(types, has_decimals=delicate.true_count > 0)
        return False

    def _write_parsed(self, types: pa.ChunkedArray, *, has_decimals: bool) -> None:
        if self._target.mode == "merge":
            self._mark_deletions()
        self._refuse_nulls()
        columns = self._typed(types, has_decimals=has_decimals)
        if not self._rows:
            return
        self.reshape()
        key, order_by = (list(map(self._name, keys)) for keys in (self._target.key, self._target.order_by))
        blank = [None] * len(self._rows)
        for field in self._table.fields or ():
            if not self._is_optional(field) and field.name not in self._computed:
                columns.setdefault(field.name, blank)
        cells = Cells(self._places, columns, {name: sql for name, sql in self._computed.items() if name not in columns})
        writes = (self._screened(group, key) for group in self._groups(cells))
        if key:
            deletions = [index for index, place in enumerate(self._places) if place in self._deleting]
            deletes = cells.select(key + order_by).take(deletions)
            merge(self._table, list(writes), deletes, key, order_by, self._zone, self._before_merge)
        else:
            for group in filter(len, writes):
                self._table.insert(group)

    def _name(self, key: str) -> str:
        return self._layout.name_of(key) or key

    def _is_optional(self, field: StoredColumn) -> bool:
        """Whether a row without its key leaves it to its default, or in a merge as it is, instead of making it NULL."""
        return field.has_default or (field.origin == "foreign" and bool(self._declared))

    def _mark_deletions(self) -> None:
        """Cuts a deletion down to its key and order, and refuses the rows that lack those."""
        is_deletion, needed = delete_test(self._target), (*self._target.key, *self._target.order_by)
        for index, (place, row) in enumerate(zip(self._places, self._rows, strict=True)):
            try:
                for key in needed:
                    if row.get(key) is None or isinstance(row[key], dict | list):
                        raise ValueError(f"a merge needs text, a number or a boolean in {key!r}")
                if is_deletion(row):
                    self._deleting.add(place)
                    self._rows[index] = {key: value for key, value in row.items() if key in needed}
                for key in self._unstored:
                    row.pop(key, None)
            except (ValueError, TypeError) as error:
                self._refused[place] = str(error)

    def _refuse_nulls(self) -> None:
        required = [field for field in self._table.fields or () if field.required and field.name not in self._computed]
        for place, row in zip(self._places, self._rows, strict=True) if required else ():
            given = {self._layout.name_of(key): value for key, value in row.items()}
            for field in required if place not in self._deleting else ():
                if given.get(field.name) is None and (field.name in given or not field.has_default):
                    self._refused.setdefault(place, f"the column {field.name!r} is NOT NULL, and the row has no value")

    def _typed(self, types: pa.ChunkedArray, *, has_decimals: bool) -> dict[str, list[Any]]:
        """Works a column at a time, and row by row only for the keys that change the table or do not fit it."""
        self._drop_refused()
        columns, misfits = self._layout.fit(self._rows, has_decimals=has_decimals)
        if misfits:
            parts = [{key: value for key, value in row.items() if key in misfits} for row in self._rows]
            given = [ujson.loads(text or "{}") for text in types.take(list(self._places)).to_pylist()]
            refused = self._layout.admit(parts, given)
            self._refused |= {self._places[index]: reason for index, reason in refused.items()}
            self._drop_refused()
            columns, misfits = self._layout.fit(self._rows, has_decimals=has_decimals)
            assert not misfits
        return columns

    def _drop_refused(self) -> None:
        if self._refused:
            kept = [index for index, place in enumerate(self._places) if place not in self._refused]
            self._places, self._rows = [self._places[index] for index in kept], [self._rows[index] for index in kept]

    def _groups(self, cells: Cells) -> Iterator[Cells]:
        """The rows to write. Those that leave the same columns to their defaults go together."""
        defaulted = {
            field.name for field in self._table.fields or () if self._is_optional(field)
        } & cells.columns.keys()
        if not defaulted and not self._deleting:
            yield cells
            return
        groups: dict[frozenset[str], list[int]] = {}
        for index, (place, row) in enumerate(zip(self._places, self._rows, strict=True)):
            if place not in self._deleting:
                absent = frozenset(defaulted and defaulted.difference(map(self._name, row)))
                groups.setdefault(absent, []).append(index)
        for absent, indices in groups.items():
            group = cells.take(indices)
            for name in absent:
                del group.columns[name]
            yield group

    def _screened(self, rows: Cells, key: list[str]) -> Cells:
        broken = self._table.screen(rows, key)
        self._refused |= {rows.places[index]: reason for index, reason in broken.items()}
        return rows.take([index for index in range(len(rows)) if index not in broken]) if broken else rows

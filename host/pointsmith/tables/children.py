"""Child tables follow a merged parent: when a parent row is replaced or deleted, its child rows go with it.

A processor declares the link, and writes each child row after its parent and before that table's next row.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pointsmith.api.settings import JobContext
from pointsmith.api.sink import Refusal
from pointsmith.api.tables import Columns
from pointsmith.base.errors import PointsmithError
from pointsmith.records.kinds import parse_values
from pointsmith.tables.fields import cell
from pointsmith.tables.landing import TableSpec, UnusableTable, refusals
from pointsmith.tables.layout import Layout, Values
from pointsmith.tables.merge import Winners
from pointsmith.tables.table import Cells, Table
from pointsmith.tables.targets import APPEND, cannot_append, replaced_tables

RowId = tuple[int, int]
"""Its message and its group."""


@dataclass(frozen=True)
class Link:
    """Ties a child table to its parent, so that its rows are replaced and deleted with the parent's."""

    parent: str
    keys: Mapping[str, str]
    """The keys of a child row that name its parent, and the parent's keys that have the same values."""


class ChildColumns(Columns):
    """The declared columns of a table that follows another."""

    link: Link


class JobTables:
    """What a job says about its row tables."""

    def __init__(self, job: JobContext) -> None:
        self._job = job
        self.zone = job.timezone
        self.declared = list(dict.fromkeys([*job.columns, *job.targets]))
        """The tables that the job file or a processor names. A script may write to others too."""
        self.replaced = replaced_tables(job.targets)
        """Those that have `mode: replace`."""
        self.links = {name: one.link for name, one in job.columns.items() if isinstance(one, ChildColumns)}
        """By child table."""

    def spec(self, table: str) -> TableSpec:
        """A table's mode, merge key and declared columns."""
        target = self._job.targets.get(table, APPEND)
        if target.mode == "append" and self.replaced:
            raise PointsmithError(f"Nothing was loaded: {cannot_append(table, self.replaced[0])}.")
        return TableSpec(target, self._job.columns.get(table, ()), self.zone)

    def children(self, table: str) -> dict[str, Link]:
        """The tables that follow this one."""
        return {name: link for name, link in self.links.items() if link.parent == table}

    def lineage(self, table: str) -> list[str]:
        """The table, its parent, and so on up."""
        return [table, *self.lineage(self.links[table].parent)] if table in self.links else [table]


class RowLander:
    """Lands one commit's rows in their tables, at once or in consecutive parts."""

    def __init__(self, tables: JobTables, rows: pa.Table, open_table: Callable[[str], Table]) -> None:
        self._tables = tables
        self._open = open_table
        self._links = tables.links
        self._parents: dict[RowId, RowId] = {}
        self._stands: dict[RowId, bool] = {}
        """For each parent row that was not refused, whether it is in its table now."""
        self._last_landed: list[RowId] = []
        if self._links:
            latest: dict[str, RowId] = {}
            for row, table in sorted(zip(_ids(rows), rows["table"].to_pylist(), strict=True)):
                parent = latest.get(self._links[table].parent) if table in self._links else None
                if parent and parent[0] == row[0]:
                    self._parents[row] = parent
                latest[table] = row

    def land(self, rows: pa.Table) -> list[Refusal]:
        """Writes all or a part of the rows, and returns those that are refused."""
        self._last_landed = []
        refused = []
        names = rows["table"].unique().to_pylist()
        for name in sorted(names, key=lambda name: len(self._tables.lineage(name))):
            part = rows if len(names) == 1 else rows.filter(pc.equal(rows["table"], name))
            if name in self._links:
                part, orphans = self._with_standing_parents(name, part)
                refused += orphans
            try:
                if len(part) and self._tables.children(name):
                    refused += self._land_parents(name, part)
                elif len(part):
                    refused += self._tables.spec(name).land(self._open(name), part)
            except UnusableTable as error:
                if name in self._tables.declared:
                    raise
                refused += error.refusals("row", part)
        return refused

    def undo(self) -> None:
        """The target has taken back what the last `land` wrote."""
        for row in self._last_landed:
            self._stands.pop(row, None)

    def _with_standing_parents(self, name: str, rows: pa.Table) -> tuple[pa.Table, list[Refusal]]:
        """Drops the rows whose parent lost its merge or is a deletion, and refuses those whose parent was refused."""
        ids = _ids(rows)
        # A replay may bring a child row alone.
        fates = [self._stands.get(self._parents[row]) if row in self._parents else True for row in ids]
        self._settle({row: False for row, fate in zip(ids, fates, strict=True) if fate is False})
        reason = f"the table {name!r}: its parent row in {self._links[name].parent!r} was refused"
        orphans = refusals("row", rows, {place: reason for place, fate in enumerate(fates) if fate is None})
        return rows.filter(pa.array(map(bool, fates), pa.bool_())), orphans

    def _land_parents(self, name: str, rows: pa.Table) -> list[Refusal]:
        spec, winners = self._tables.spec(name), Winners()

        def values_at(places: Iterable[int]) -> list[Values]:
            return list(map(parse_values, rows["values"].take(pa.array(places, pa.int64())).to_pylist()))

        def before_merge(decided: Winners) -> None:
            winners.update(decided)
            self._remove_children(name, values_at([place for place, _ in decided.values()]), spec.target.key)

        refused = spec.land(self._open(name), rows, before_merge)
        failed, ids = {(one.record.message, one.record.group) for one in refused}, _ids(rows)
        standing = {place for place, is_deletion in winners.values() if not is_deletion}
        if spec.target.mode != "merge":
            standing = {place for place, row in enumerate(ids) if row not in failed}
            # In Delta Lake, a crash may have left their children without them.
            self._remove_children(name, values_at(sorted(standing)), ())
        self._settle({row: place in standing for place, row in enumerate(ids) if row not in failed})
        return refused

    def _settle(self, stands: dict[RowId, bool]) -> None:
        self._stands |= stands
        self._last_landed += stands

    def _remove_children(self, name: str, parents: list[Values], key: Sequence[str]) -> None:
        """Those of these rows, and those of the stored rows that have the same `key`."""
        for child, link in self._tables.children(name).items():
            wanted = list(link.keys.values())
            stored = self._stored(name, parents, key, wanted) if key and set(wanted) != set(key) else []
            gone = [{own: row.get(theirs) for own, theirs in link.keys.items()} for row in (*parents, *stored)]
            self._remove_children(child, gone, list(link.keys))
            table = self._open(child)
            if keys := self._cells(table, gone, list(link.keys)):
                table.delete(keys)

    def _stored(self, name: str, rows: list[Values], key: Sequence[str], wanted: list[str]) -> list[Values]:
        table = self._open(name)
        if not (keys := self._cells(table, rows, key)) or not (columns := self._columns(table, wanted)):
            return []
        return [dict(zip(wanted, values, strict=True)) for _, *values in table.find(keys, columns)]

    def _columns(self, table: Table, keys: Sequence[str]) -> list[str]:
        """The columns for these keys. None of them, unless the table has all."""
        names = list(filter(None, map(Layout(table, (), evolves=False, zone=self._tables.zone).name_of, keys)))
        return names if len(names) == len(keys) else []

    def _cells(self, table: Table, rows: list[Values], keys: Sequence[str]) -> Cells | None:
        """The rows' values for these keys, as the table holds them. What does not fit it cannot be in it."""
        if not (names := self._columns(table, keys)):
            return None
        typed = [partial(cell, table.field(name), zone=self._tables.zone) for name in names]
        found: dict[tuple[Any, ...], None] = {}
        for row in rows:
            with suppress(ValueError):
                if None not in (values := [row.get(key) for key in keys]):
                    found[tuple(convert(value) for convert, value in zip(typed, values, strict=True))] = None
        columns = {name: [values[number] for values in found] for number, name in enumerate(names)}
        return Cells(range(len(found)), columns)


def _ids(rows: pa.Table) -> list[RowId]:
    return list(zip(rows["message"].to_pylist(), rows["group"].to_pylist(), strict=True))

"""Tables for people to read: one for each kind of record, and for each table that rows name."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TextIO

from pointsmith.records.formats.base import Printer, blocks, write_lines
from pointsmith.records.formats.grid import Grid
from pointsmith.records.kinds import GOOD, Point, Record, Row

if TYPE_CHECKING:
    from pointsmith.records.batch import Records

_BLOCK = 5000
_LOOKS_LIKE_NO_TEXT = re.compile(r"|true|false|[-+]?[\d.]+(?:[eE][-+]?\d+)?|\s.*|.*\s", re.DOTALL)


class RecordPrinter(Printer):
    _grid: Grid | None = None
    _title = ""

    def lines(self, records: "Records") -> Iterator[str]:
        for block in blocks(records, _BLOCK):
            tables: dict[str, list[dict[str, Any]]] = {}
            for record in block:
                title = f"rows of {record.table!r}" if isinstance(record, Row) else record.kind
                tables.setdefault(title, []).append(_cells(record))
            for title, rows in tables.items():
                yield from self._table(title, rows)

    def _table(self, title: str, rows: list[dict[str, Any]]) -> Iterator[str]:
        """Carries on under the last heading, if that has these columns."""
        names = list(dict.fromkeys(name for row in rows for name in row)) or [""]
        if self._grid is None or title != self._title or not set(names) <= set(self._grid.names):
            if self._grid:
                yield "\n"
            if title != "point":
                yield {"property": "properties", "event": "events"}.get(title, title) + "\n"
            self._grid, self._title = Grid(self.out, names), title
        yield from self._grid.lines([list(map(row.get, self._grid.names)) for row in rows])


def print_rows(out: TextIO, names: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    grid = Grid(out, names)
    for block in blocks(rows, _BLOCK):
        write_lines(out, grid.lines(block))
    write_lines(out, grid.lines([]))  # The heading of an empty result.


def _cells(record: Record) -> dict[str, Any]:
    """Without what is ordinary, so that a column for quality or tags shows only where there is something to see."""
    if isinstance(record, Row):
        return record.values
    cells = {name: value for name, value in record.as_json().items() if name != "kind" and value != {}}
    if isinstance(record, Point):
        if record.quality == GOOD:
            del cells["quality"]
        if isinstance(record.value, str) and _LOOKS_LIKE_NO_TEXT.fullmatch(record.value):
            cells["value"] = f'"{record.value}"'
    return cells

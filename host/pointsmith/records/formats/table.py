"""Tables for people to read: one for each kind of record, and for each table that rows name."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any, TextIO

from pointsmith.records.formats.base import Printer, blocks, write_lines
from pointsmith.records.formats.grid import Grid
from pointsmith.records.formats.spelling import PointColumns, iso_time, spell_records
from pointsmith.records.kinds import GOOD, Point, Record, Row
from pointsmith.records.values import NO_TAGS

if TYPE_CHECKING:
    from pointsmith.records.batch import Records

Titled = tuple[str, dict[str, Any]]
"""A record's cells, after the title of its table. Points have no title."""

_BLOCK = 5000
_TITLES = {"property": "properties\n", "event": "events\n", "message": "messages to publish\n"}
_LOOKS_LIKE_NO_TEXT = re.compile(r"|true|false|[-+]?[\d.]+(?:[eE][-+]?\d+)?|\s.*|.*\s", re.DOTALL)


class RecordPrinter(Printer):
    _grid: Grid | None = None
    _title = ""

    def lines(self, records: "Records") -> Iterator[str]:
        for block in blocks(spell_records(records, _points, _other), _BLOCK):
            tables: dict[str, list[dict[str, Any]]] = {}
            for title, cells in block:
                tables.setdefault(title, []).append(cells)
            for title, rows in tables.items():
                yield from self._table(title, rows)

    def _table(self, title: str, rows: list[dict[str, Any]]) -> Iterator[str]:
        """Carries on under the last heading, if that has these columns."""
        names = list(dict.fromkeys(chain.from_iterable(rows))) or [""]
        if not title:  # Quality and tags show only where there is something to see.
            names = [name for name in names if name == "value" or any(row[name] is not None for row in rows)]
        if self._grid is None or title != self._title or not set(names) <= set(self._grid.names):
            yield "\n" + title if self._grid else title
            self._grid, self._title = Grid(self.out, names), title
        yield from self._grid.lines([list(map(row.get, self._grid.names)) for row in rows])


def print_rows(out: TextIO, names: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    grid = Grid(out, names)
    for block in blocks(rows, _BLOCK):
        write_lines(out, grid.lines(block))
    write_lines(out, grid.lines([]))  # The heading of an empty result.


def _points(points: PointColumns) -> Iterator[Titled]:
    columns = zip(
        points.spelt("entity", str),
        points.spelt("name", str),
        points.spelt("time", iso_time),
        map(_value, points.values()),
        points.spelt("quality", lambda quality: None if quality == GOOD else quality),
        points.spelt("tags", lambda tags: None if tags == NO_TAGS else tags),
        strict=True,
    )
    return (("", dict(zip(Point.FIELDS, cells, strict=True))) for cells in columns)


def _value(value: Any) -> Any:
    return f'"{value}"' if type(value) is str and _LOOKS_LIKE_NO_TEXT.fullmatch(value) else value


def _other(record: Record) -> Titled:
    if isinstance(record, Row):
        return f"rows of {record.table!r}\n", record.values
    fields = record.as_json()
    return _TITLES[fields.pop("kind")], {name: value or None for name, value in fields.items()}

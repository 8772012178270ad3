"""CSV that is safe to open in a spreadsheet. All kinds of record share one header."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any, TextIO

from pointsmith.records.formats.base import Printer, write_lines
from pointsmith.records.formats.cells import NUMBERS, cell_text, json_value
from pointsmith.records.formats.spelling import PointColumns, in_blocks, in_bulk, iso_time, spell_records

if TYPE_CHECKING:
    from pointsmith.records.batch import Records
    from pointsmith.records.formats.bulk import BulkPoints, Part
    from pointsmith.records.kinds import Record

CSV_COLUMNS = ("kind", "entity", "name", "time", "value", "quality", "tags", "text", "type", "key", "table", "values")
"""The columns of `csv_lines`, which serve all kinds of record."""
CSV_HEADER = ",".join(CSV_COLUMNS) + "\n"
"""The line that goes before `csv_lines`."""

# Text that already starts with apostrophes gets one more, so that a reader can always take the first one off.
_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[=+\-@])")
# Spreadsheets in many countries split at semicolons.
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]|^$')


class RecordPrinter(Printer):
    _header = CSV_HEADER

    def lines(self, records: "Records") -> Iterator[str]:
        header, self._header = self._header, ""
        return chain([header], csv_lines(records))

    def close(self) -> None:
        write_lines(self.out, [self._header])


def csv_lines(records: "Records") -> Iterator[str]:
    """A CSV line for each record, with its line end. Text that a spreadsheet would run as a formula is escaped."""
    return spell_records(records, in_bulk(_parts, _points), _other)


def csv_blocks(records: "Records") -> Iterator[memoryview]:
    """What `csv_lines` gives, as UTF-8 and many lines at a time."""
    return in_blocks(records, _parts, _points, csv_lines)


def print_rows(out: TextIO, names: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    write_lines(out, map(_line, chain([names], rows)))


def _points(points: PointColumns) -> list[str]:
    return [
        f"point,{entity},{name},{time},{value if type(value) in NUMBERS else _value(value)},{quality},{tags},,,,,\n"
        for entity, name, time, value, quality, tags in zip(
            points.spelt("entity", _cell),
            points.spelt("name", _cell),
            points.spelt("time", iso_time),
            points.values(),
            points.spelt("quality", str),
            points.spelt("tags", _cell),
            strict=True,
        )
    ]


def _parts(points: "BulkPoints") -> list["Part"]:
    return [
        points.spelt("entity", lambda entity: f"point,{_cell(entity)},"),
        points.spelt("name", lambda name: f"{_cell(name)},"),
        points.iso_times(","),
        points.values(_value),
        points.spelt("quality", lambda quality: f",{quality},"),
        points.spelt("tags", lambda tags: f"{_cell(tags)},,,,,\n"),
    ]


def _other(record: "Record") -> str:
    fields = record.as_json()
    if record.kind == "message":
        flags = {name: True for name in ("retain", "base64") if fields.get(name)}
        fields |= {"name": fields["topic"], "text": fields["payload"], "tags": fields["headers"], "values": flags}
    return _line(map(fields.get, CSV_COLUMNS))


def _line(values: Iterable[Any]) -> str:
    # Readers skip an empty line, which a lone null would give.
    return (",".join(map(_cell, values)) or '""') + "\n"


def _value(value: Any) -> str:
    """A text value is always quoted, which tells "18" from 18."""
    return _cell(value, quoted=type(value) is str)


def _cell(value: Any, quoted: bool = False) -> str:
    if value is None:
        return ""
    text = cell_text(value)
    if _FORMULA.match(text) and type(json_value(value)) not in NUMBERS:
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if quoted or _NEEDS_QUOTES.search(text) else text

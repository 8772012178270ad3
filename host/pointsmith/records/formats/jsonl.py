"""JSON Lines: an object a line."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TextIO

from pointsmith.base.exact_json import to_json
from pointsmith.records.formats.base import Printer, write_lines
from pointsmith.records.formats.cells import distinct_names, json_value
from pointsmith.records.formats.spelling import PointColumns, in_blocks, in_bulk, iso_time, spell_records

if TYPE_CHECKING:
    from pointsmith.records.batch import Records
    from pointsmith.records.formats.bulk import BulkPoints, Part


class RecordPrinter(Printer):
    def lines(self, records: "Records") -> Iterator[str]:
        return json_lines(records)


def json_lines(records: "Records") -> Iterator[str]:
    """A line of JSON for each record, with its line end."""
    return spell_records(records, in_bulk(_parts, _points), lambda record: _json(record.as_json()) + "\n")


def json_blocks(records: "Records") -> Iterator[memoryview]:
    """What `json_lines` gives, as UTF-8 and many lines at a time."""
    return in_blocks(records, _parts, _points, json_lines)


def print_rows(out: TextIO, names: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    keys = distinct_names(names)
    write_lines(out, (_json(dict(zip(keys, map(json_value, row), strict=True))) + "\n" for row in rows))


def _points(points: PointColumns) -> list[str]:
    return [
        f'{{"kind":"point","entity":{entity},"name":{name},"time":"{time}",'
        f'"value":{value if type(value) in (float, int) else _json(value)},"quality":{quality},"tags":{tags}}}\n'
        for entity, name, time, value, quality, tags in zip(
            points.spelt("entity", _json),
            points.spelt("name", _json),
            points.spelt("time", iso_time),
            points.values(),
            points.spelt("quality", str),
            points.spelt("tags", _on_one_line),
            strict=True,
        )
    ]


def _parts(points: "BulkPoints") -> list["Part"]:
    return [
        points.spelt("entity", lambda entity: f'{{"kind":"point","entity":{_json(entity)},"name":'),
        points.spelt("name", lambda name: f'{_json(name)},"time":"'),
        points.iso_times('","value":'),
        points.values(_json),
        points.spelt("quality", lambda quality: f',"quality":{quality},"tags":'),
        points.spelt("tags", lambda tags: f"{_on_one_line(tags)}}}\n"),
    ]


def _json(value: Any) -> str:
    return _on_one_line(to_json(value))


def _on_one_line(text: str) -> str:
    """Escapes the line breaks that JSON allows and some readers split at."""
    if text.isascii():
        return text
    return text.replace("\x85", r"\u0085").replace("\u2028", r"\u2028").replace("\u2029", r"\u2029")

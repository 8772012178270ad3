"""InfluxDB's line protocol. A point's name is the measurement, or else starts its field's name.

The value's type chooses the field, which so has one type for ever: no two values can conflict, in any order.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, partial
from typing import TYPE_CHECKING, NamedTuple

import ujson

from pointsmith.base.times import to_micros
from pointsmith.records.formats.base import Inexpressible, Printer
from pointsmith.records.formats.spelling import PointColumns, as_columns, in_bulk, spell_records
from pointsmith.records.kinds import GOOD, Event, Property, Record
from pointsmith.records.values import Scalar

if TYPE_CHECKING:
    import pyarrow as pa

    from pointsmith.records.batch import Records
    from pointsmith.records.formats.bulk import BulkPoints, Part

_LATEST = (2**63 - 2) // 1000
_RESERVED = re.compile(r"(?:entity|time|_field|_measurement|value|integer|digits|boolean|text|quality)_*")
_RESERVED_FIELD = re.compile(r"(?:entity|time|_field|_measurement|.*_(?:integer|digits|boolean|text|quality))_*", re.S)
# The protocol has no escape for a control character, or for a backslash that looks like an escape.
_UNWRITABLE = re.compile(r'[\x00-\x1f]|\\(?=[ ,="]|x[0-9a-f]{2}|\Z)')


class _Place(NamedTuple):
    """Where a name's values go, escaped."""

    measurement: str
    number: str
    """The field for numbers."""
    prefix: str
    """What the other fields start with."""


class RecordPrinter(Printer):
    def lines(self, records: "Records") -> Iterator[str]:
        for line in protocol_lines(records):
            if isinstance(line, str):
                yield line
            else:
                self.left_out[str(line)] += 1


def protocol_lines(records: "Records", measurement: str | None = None) -> Iterator[str | Inexpressible]:
    """Each record in InfluxDB's line protocol, or why it has no lines. With a `measurement`, names are its fields."""
    points = in_bulk(partial(_parts, measurement), partial(_points, measurement))
    return spell_records(records, points, partial(_other, measurement))


def protocol_column(records: "Records", measurement: str | None = None) -> "pa.ChunkedArray | None":
    """`protocol_lines` as a column, with a null for a record that has no line. None unless they are many points."""
    import pyarrow as pa

    chunks = as_columns(records, partial(_parts, measurement), partial(_points, measurement))
    return chunks and pa.chunked_array(chunks)


def _points(measurement: str | None, points: PointColumns) -> Iterable[str | Inexpressible]:
    return map(
        _line,
        points.spelt("name", partial(_place, measurement)),
        points.spelt("entity", _entity),
        points.spelt("tags", lambda tags: _tags(ujson.loads(tags))),
        points.values(),
        points.spelt("quality", int),
        points.spelt("time", _time),
    )


def _parts(measurement: str | None, points: "BulkPoints") -> list["Part"]:
    """For points of Good quality, but for large integers."""
    place_of, bare = cache(partial(_place, measurement)), _Place("", "", "")

    def by_name(spell: Callable[[_Place], str]) -> "Part":
        return points.spelt("name", lambda name: spell(place) if (place := place_of(name)) else None)

    numbers, others = by_name(lambda place: f"{place.number}="), by_name(lambda place: place.prefix)
    return [
        by_name(lambda place: place.measurement),
        points.spelt("entity", _entity),
        points.spelt("tags", lambda tags: _tags(ujson.loads(tags))),
        points.spelt("quality", lambda quality: " " if quality == GOOD else None),
        points.by_type(("float", "integer"), numbers, others),
        points.values(partial(_field, bare), _field(bare, False), _field(bare, True)),
        points.nanoseconds(_LATEST, " ", "\n"),
    ]


def _other(measurement: str | None, record: Record) -> str | Inexpressible:
    """An event is a point named `events`. A property is a point for each value, named TYPE.NAME."""
    values: Mapping[str, Scalar]
    if isinstance(record, Event):
        values, tags = {"events": record.text}, record.tags
    elif isinstance(record, Property):
        values, tags = {f"{record.type}.{name}": value for name, value in record.values.items()}, record.key
    else:
        return Inexpressible(f"{record.kind}s, which have no time")
    entity, tag_set, time = _entity(record.entity), _tags(tags), _time(to_micros(record.time))
    lines = [_line(_place(measurement, name), entity, tag_set, value, GOOD, time) for name, value in values.items()]
    if not lines:
        return Inexpressible("properties with no value")
    return lines[0] if isinstance(lines[0], Inexpressible) else "".join(map(str, lines))


def _line(
    place: _Place | None, entity: str, tags: str | None, value: Scalar, quality: int, time: str
) -> str | Inexpressible:
    if place is None or tags is None:
        return Inexpressible("records with an empty name or tag name")
    if not time:
        return Inexpressible("records with a time outside InfluxDB's range, 1677-09-21 to 2262-04-11")
    fields = _field(place, value)
    if quality != GOOD:
        fields += f"{fields and ','}{place.prefix}quality={quality}i"
    return f"{place.measurement}{entity}{tags} {fields} {time}\n"


def _place(measurement: str | None, name: str) -> _Place | None:
    if not name:
        return None
    if measurement is None:
        return _Place(_measurement(name), "value", "")
    field = _tag_text(name).replace('"', r"\x22") + ("_" if _RESERVED_FIELD.fullmatch(name) else "")
    return _Place(_measurement(measurement), field, field + "_")


def _field(place: _Place, value: Scalar) -> str:
    if type(value) is float:
        return f"{place.number}={value}"
    if type(value) is int:
        if abs(value) <= 2**53:
            return f"{place.number}={value}"
        return place.prefix + (f"integer={value}i" if -(2**63) <= value < 2**63 else f'digits="{value}"')
    if type(value) is str:
        return place.prefix + 'text="' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'
    return "" if value is None else f"{place.prefix}boolean={'true' if value else 'false'}"


def _time(micros: int) -> str:
    """Empty if out of range."""
    return str(micros * 1000) if abs(micros) <= _LATEST else ""


def _entity(entity: str) -> str:
    return f",entity={_tag_text(entity)}" if entity else ""


def _tags(tags: Mapping[str, str]) -> str | None:
    """None if a name is empty. To InfluxDB an empty value and a missing tag are the same."""
    if "" in tags:
        return None
    return "".join(
        f",{_tag_text(name)}{'_' if _RESERVED.fullmatch(name) else ''}={_tag_text(value)}"
        for name, value in tags.items()
        if value
    )


def _measurement(name: str) -> str:
    escaped = _escaped(name)
    return r"\x23" + escaped[1:] if name.startswith("#") else escaped  # The line would be a comment.


def _tag_text(text: str) -> str:
    return _escaped(text).replace("=", r"\=")


def _escaped(text: str) -> str:
    return _UNWRITABLE.sub(lambda match: f"\\x{ord(match[0]):02x}", text).replace(",", r"\,").replace(" ", r"\ ")

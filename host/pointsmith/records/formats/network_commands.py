"""Axibase network commands: `series`, `property` and `message`."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from typing import TYPE_CHECKING

from pointsmith.base.exact_json import as_text
from pointsmith.records.formats.base import Inexpressible, Printer
from pointsmith.records.kinds import Event, Point, Property, Publication, Record, Row

if TYPE_CHECKING:
    from pointsmith.records.batch import Records

MAX_COMMAND_BYTES = 131_072
"""The size limit of one network command, with its line end."""

_BLANK = re.compile(r"[\s\x00-\x1f\x7f-\x9f]")
_NEEDS_QUOTES = re.compile(rf'["=]|^$|{_BLANK.pattern}')
_TOO_LONG = f"records too long for a command of {MAX_COMMAND_BYTES:,} bytes"


@dataclass(slots=True)
class Command:
    """An ATSD network command, and the records that it carries."""

    records: list[Record]
    text: str = ""
    """With no line end."""
    fault: str = ""
    """Why these records have no command, if so."""


class RecordPrinter(Printer):
    def lines(self, records: "Records") -> Iterator[str]:
        for command in commands(records):
            if command.fault:
                self.left_out[command.fault] += len(command.records)
            else:
                yield command.text + "\n"


def commands(records: Iterable[Record]) -> Iterator[Command]:
    """The records as ATSD network commands. Every record is in exactly one of the results."""
    for _, of_message in groupby(records, lambda record: record.message):
        for together in _written_together(of_message):
            first = together[0]
            try:
                if first.command:
                    yield Command(together, first.command)
                elif isinstance(first, Point):
                    yield from _series([point for point in together if isinstance(point, Point)])
                else:
                    yield Command(together, _whole(first))
            except Inexpressible as fault:
                yield Command(together, fault=str(fault))


@lru_cache(maxsize=4096)
def command_name(name: str) -> str:
    """A name as a network command spells it: the protocol has no blanks in names, so each becomes an underscore."""
    return _BLANK.sub("_", name)


def _written_together(records: Iterable[Record]) -> Iterator[list[Record]]:
    together: list[Record] = []
    for record in records:
        if together and not _continues(together[0], record):
            yield together
            together = []
        together.append(record)
    yield together


def _continues(first: Record, record: Record) -> bool:
    if first.command or record.command:
        return bool(first.command) and record.command == ""
    return (
        isinstance(first, Point)
        and isinstance(record, Point)
        and (first.group, first.entity, first.time, first.tags)
        == (record.group, record.entity, record.time, record.tags)
    )


def _series(points: list[Point]) -> Iterator[Command]:
    """Starts another command where a name repeats, or at the size limit."""
    head = f"series{_entity_and_time(points[0])}{_pairs('t', points[0].tags)}"
    room = MAX_COMMAND_BYTES - 1 - len(head.encode())
    fields: dict[str, str] = {}
    members: list[Record] = []
    used = 0
    for point in points:
        try:
            key = f" {'x' if isinstance(point.value, str) else 'm'}:{_name(point.name)}="
            field = key + _metric_value(point.value)
            if (size := len(field.encode())) > room:
                raise Inexpressible(_TOO_LONG)
        except Inexpressible as fault:
            yield Command([point], fault=str(fault))
            continue
        if key in fields or used + size > room:
            yield Command(members, head + "".join(fields.values()))
            fields, members, used = {}, [], 0
        fields[key] = field
        members.append(point)
        used += size
    if members:
        yield Command(members, head + "".join(fields.values()))


def _whole(record: Property | Event | Row | Publication) -> str:
    if isinstance(record, Row):
        raise Inexpressible("rows, which have no network command")
    if isinstance(record, Publication):
        raise Inexpressible("messages to publish, which have no network command")
    if isinstance(record, Property):
        values = {name: _text(value) for name, value in record.values.items()}
        if not any(values.values()):
            raise Inexpressible("properties with no value")
        text = (
            f"property t:{_name(record.type)}{_entity_and_time(record)}{_pairs('k', record.key)}{_pairs('v', values)}"
        )
    else:
        if not record.text and not record.tags:
            raise Inexpressible("events with neither text nor tags")
        text = f"message{_entity_and_time(record)}{_pairs('t', record.tags)} m:{_quoted(record.text)}"
    if len(text.encode()) >= MAX_COMMAND_BYTES:
        raise Inexpressible(_TOO_LONG)
    return text


def _entity_and_time(record: Point | Property | Event) -> str:
    return f" e:{_name(record.entity)} d:{record.time.isoformat(timespec='milliseconds').removesuffix('+00:00')}Z"


def _pairs(prefix: str, pairs: Mapping[str, str]) -> str:
    return "".join(f" {prefix}:{_name(name)}={_quoted(value)}" for name, value in pairs.items())


def _metric_value(value: bool | int | float | str | None) -> str:
    if isinstance(value, str):
        return _quoted(value)
    return "NaN" if value is None else _text(int(value) if isinstance(value, bool) else value)


def _text(value: bool | int | float | str) -> str:
    return repr(value).removesuffix(".0") if isinstance(value, float) else as_text(value, "a value")


@lru_cache(maxsize=4096)
def _name(name: str) -> str:
    if not name:
        raise Inexpressible("records with an empty name, entity, type or tag name")
    return _quoted(command_name(name))


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text

"""Records by column: an Arrow table for each kind."""

import heapq
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from operator import attrgetter
from typing import Any

import pyarrow as pa
import ujson

from pointsmith.base.exact_json import parse_values
from pointsmith.base.times import to_datetime
from pointsmith.records.arrays import compute
from pointsmith.records.kinds import CLASSES, Record
from pointsmith.records.schemas import CODED, OWN_COLUMNS, SCHEMAS, TEXT, TIME, WORKER_SCHEMAS, empty_table

__all__ = [
    "CODED",
    "OWN_COLUMNS",
    "SCHEMAS",
    "TEXT",
    "TIME",
    "WORKER_SCHEMAS",
    "Records",
    "by_replacing",
    "has_revisions",
    "point_value",
    "read_records",
]


@dataclass(frozen=True)
class Records:
    """Iterating gives `Point`, `Property`, `Event`, `Row` and `Publication` objects, in the order of their writing.

    For speed, read the tables. Their columns are the records' fields, with mappings as JSON text. A point's value
    is in `value` (numbers and booleans) or `text`, as its `type` says; `digits` has an integer that `value` rounds.
    A row's `types` is null, or as `Row.types`.
    """

    points: pa.Table
    properties: pa.Table
    events: pa.Table
    rows: pa.Table
    messages: pa.Table = field(default_factory=lambda: empty_table("message"))

    @classmethod
    def of(cls, records: Iterable[Record]) -> "Records":
        """From objects, which keep their `stream`, `sequence`, `message` and `group`."""
        from pointsmith.records.columns import from_objects

        return cls(*from_objects(records))

    @classmethod
    def concat(cls, parts: Sequence["Records"]) -> "Records":
        if not parts:
            return cls(*map(empty_table, SCHEMAS))
        if len(parts) == 1:
            return parts[0]
        return cls(*(pa.concat_tables(tables) for tables in zip(*(part.tables for part in parts), strict=True)))

    @property
    def tables(self) -> tuple[pa.Table, ...]:
        return self.points, self.properties, self.events, self.rows, self.messages

    def counts(self) -> list[int]:
        """How many there are of each kind, in the order of `tables`."""
        return list(map(len, self.tables))

    def __len__(self) -> int:
        return sum(self.counts())

    def __iter__(self) -> Iterator[Record]:
        kinds = [read_records(kind, table) for kind, table in zip(SCHEMAS, self.tables, strict=True) if len(table)]
        return kinds[0] if len(kinds) == 1 else heapq.merge(*kinds, key=attrgetter("message", "group"))

    def marks(self) -> dict[str, int]:
        """The highest sequence of each stream. Messages from a source with no position have none."""
        marks: dict[str, int] = {}
        for table in filter(len, self.tables):
            numbered = table.select(["stream", "sequence"]).unify_dictionaries()
            highest = numbered.group_by("stream", use_threads=False).aggregate([("sequence", "max")])
            for stream, sequence in zip(*(column.to_pylist() for column in highest.columns), strict=True):
                marks[stream] = max(sequence, marks.get(stream, sequence))
        marks.pop("", None)
        return marks

    def after(self, marks: Mapping[str, int]) -> "Records":
        """Without the records at or below their stream's mark."""
        import pyarrow.compute as pc

        streams, sequences = pa.array(marks.keys(), TEXT), pa.array(marks.values(), pa.int64())

        def is_new(table: pa.Table) -> Any:
            mark = pc.take(sequences, pc.index_in(table["stream"].cast(TEXT), value_set=streams))
            return pc.fill_null(pc.greater(table["sequence"], mark), True)

        return self._filter(is_new) if marks else self

    def _filter(self, keep: Callable[[pa.Table], Any]) -> "Records":
        return Records(*(table.filter(keep(table)) if len(table) else table for table in self.tables))


def read_records(kind: str, table: pa.Table) -> Iterator[Record]:
    """The objects for one of the tables of `Records`, or a part of one."""
    for chunk in table.to_batches(4096):
        columns = {name: _python_values(column) for name, column in zip(chunk.schema.names, chunk.columns, strict=True)}
        if kind == "point":
            parts = (columns.pop("type"), columns["value"], columns.pop("text"), columns.pop("digits"))
            columns["value"] = list(map(point_value, *parts))
        for name in ("headers",) if kind == "message" else columns.keys() & {"tags", "key", "values"}:
            columns[name] = list(map(parse_values if kind == "row" else ujson.loads, columns[name]))
        if "types" in columns:
            columns["types"] = [text and ujson.loads(text) for text in columns["types"]]
        build = CLASSES[kind]
        for fields in zip(*columns.values(), strict=True):
            yield build(**dict(zip(columns, fields, strict=True)))


def by_replacing(records: pa.Table, replaces_duplicates: bool) -> list[tuple[pa.Table, bool]]:
    """One of the tables of `Records`, in parts to write in order. Each says whether it replaces stored duplicates.

    Revisions always do, and come last.
    """
    if replaces_duplicates or not has_revisions(records):
        return [(records, replaces_duplicates)]
    is_revision = records["replaces"].fill_null(False)
    parts = (records.filter(compute("invert", is_revision)), False), (records.filter(is_revision), True)
    return [part for part in parts if len(part[0])]


def has_revisions(records: pa.Table) -> bool:
    """Whether one of the tables of `Records` has a point with `replaces` set."""
    return "replaces" in records.column_names and bool(compute("any", records["replaces"]).as_py())


def point_value(value_type: str, value: Any, text: str | None, digits: str | None) -> bool | int | float | str | None:
    """A point's value, from its four columns."""
    if value_type == "integer":
        return int(digits or value)
    if value_type == "boolean":
        return bool(value)
    return text if value is None else float(value)


_cached_datetime = lru_cache(maxsize=64)(to_datetime)


def _python_values(column: pa.Array) -> list[Any]:
    if column.type == TIME:
        return list(map(_cached_datetime, column.view(pa.int64()).to_pylist()))
    if column.type == CODED and len(column.dictionary) <= len(column):
        return list(map(column.dictionary.to_pylist().__getitem__, column.indices.to_pylist()))
    values: list[Any] = column.to_pylist()
    return values

"""Spells records a line each. Points are many, so they go by column, and each distinct item is spelt once."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from operator import itemgetter
from typing import TYPE_CHECKING, Any, TypeVar

from pointsmith.base.times import iso, to_datetime
from pointsmith.records.formats.base import blocks, one_ahead

if TYPE_CHECKING:
    import pyarrow as pa

    from pointsmith.records.batch import Records
    from pointsmith.records.formats.bulk import BulkPoints, Part
    from pointsmith.records.kinds import Record

T = TypeVar("T")

_BULK = 2000
"""Fewer points are spelt sooner in Python than Arrow's calls take."""
_CHUNK = 65_536


class PointColumns:
    """Some consecutive points. A time is in microseconds, and tags are JSON text."""

    def __init__(self, chunk: "pa.RecordBatch") -> None:
        self.chunk = chunk

    def spelt(self, name: str, spell: Callable[[Any], T]) -> Iterator[T]:
        from pointsmith.records.arrays import compute

        column = self.chunk[name]
        if name == "time":
            column = column.view("int64")
        elif hasattr(column, "dictionary") and len(column.dictionary) > len(column):
            column = column.dictionary_decode()  # Most of that dictionary belongs to other chunks.
        coded = compute("dictionary_encode", column)
        return map(list(map(spell, coded.dictionary.to_pylist())).__getitem__, coded.indices.to_pylist())

    def values(self) -> Iterator[Any]:
        from pointsmith.records.batch import point_value

        parts = (self.chunk[name].to_pylist() for name in ("value", "text", "digits"))
        return map(point_value, self.spelt("type", str), *parts)


def in_bulk(
    parts: Callable[["BulkPoints"], Iterable["Part"]], plainly: Callable[[PointColumns], Iterable[T]]
) -> Callable[[PointColumns], Iterable[str | T]]:
    """A quicker `plainly`, for many points. `parts` gives the pieces of the same lines."""

    def spell(points: PointColumns) -> Iterable[str | T]:
        if len(points.chunk) < _BULK:
            return plainly(points)
        from pointsmith.records.formats.bulk import BulkPoints

        bulk = BulkPoints(points.chunk)
        return bulk.lines(parts(bulk), lambda left: plainly(PointColumns(left)))

    return spell


def as_columns(
    records: "Records",
    parts: Callable[["BulkPoints"], Iterable["Part"]],
    plainly: Callable[[PointColumns], Iterable[T]],
) -> "Iterator[pa.Array] | None":
    """For many points and nothing else: their lines, never made as Python objects. One that is no text is null."""
    if not len(records) == len(records.points) >= _BULK:
        return None
    from pointsmith.records.formats.bulk import BulkPoints

    chunks = map(BulkPoints, _chunks(records.points))
    return (bulk.column(parts(bulk), lambda left: plainly(PointColumns(left))) for bulk in chunks)


def in_blocks(
    records: "Records",
    parts: Callable[["BulkPoints"], Iterable["Part"]],
    plainly: Callable[[PointColumns], Iterable[str]],
    lines: Callable[["Records"], Iterable[str]],
) -> Iterator[memoryview]:
    """What `lines` gives, joined and encoded."""
    if columns := as_columns(records, parts, plainly):
        return one_ahead(map(joined_bytes, columns))
    return (memoryview("".join(block).encode()) for block in blocks(lines(records), _CHUNK))


def joined_bytes(texts: "pa.Array") -> memoryview:
    """The bytes of an Arrow array of large strings with no nulls, one text after the other and not copied."""
    _, offsets, data = texts.buffers()
    ends = memoryview(offsets)[8 * texts.offset :][: 8 * (len(texts) + 1)].cast("q")
    return memoryview(data or b"").cast("B")[ends[0] : ends[-1]]


def spell_records(
    records: "Records", points: Callable[[PointColumns], Iterable[T]], other: Callable[["Record"], T]
) -> Iterator[T]:
    """One item for each record, in the order that iterating over `records` has."""
    from pointsmith.records.batch import read_records
    from pointsmith.records.schemas import SCHEMAS

    def spell_kind(kind: str, table: "pa.Table") -> Iterator[T]:
        if kind == "point":
            return chain.from_iterable(points(PointColumns(chunk)) for chunk in _chunks(table))
        return map(other, read_records(kind, table))

    kinds = [
        (spell_kind(kind, table), table) for kind, table in zip(SCHEMAS, records.tables, strict=True) if len(table)
    ]
    if len(kinds) == 1:
        return kinds[0][0]
    placed = (zip(t["message"].to_pylist(), t["group"].to_pylist(), items, strict=True) for items, t in kinds)
    return map(itemgetter(2), heapq.merge(*placed, key=itemgetter(0, 1)))


def _chunks(points: "pa.Table") -> "list[pa.RecordBatch]":
    """A sink that is behind gets many small commits as one table, in a piece for each."""
    chunks: list[pa.RecordBatch] = points.to_batches(_CHUNK)
    return points.combine_chunks().to_batches(_CHUNK) if _BULK <= len(points) < _BULK * len(chunks) else chunks


def iso_time(micros: int) -> str:
    return iso(to_datetime(micros))

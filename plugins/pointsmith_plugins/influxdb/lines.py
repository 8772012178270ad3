"""Cuts records into the lines of each request.

A conflict costs a whole measurement. Side by side, its lines are found in a few requests, so each batch is sorted.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING, Any

from pointsmith.records.formats import blocks, joined_bytes, one_ahead, protocol_column, protocol_lines
from pointsmith_plugins.influxdb.settings import InfluxSettings

if TYPE_CHECKING:
    import pyarrow as pa

    from pointsmith import Records

Line = tuple[int, str]
"""A record's place in the commit, and its text."""

_MEASUREMENT = re.compile(r"[^ ,]*+(?:(?<=\\)[ ,][^ ,]*+)*+")
_SPELT_AT_ONCE = 131_072


def batches(records: "Records", settings: InfluxSettings, reasons: dict[int, str]) -> Iterator[Sequence[Line]]:
    """Adds to `reasons` the records that have no line."""
    if len(records) > len(records.points):
        return _plain_batches(records, settings, reasons, 0)
    size = settings.batch_size * max(_SPELT_AT_ONCE // settings.batch_size, 1)

    def batches_from(first: int) -> list[Sequence[Line]]:
        part = replace(records, points=records.points.slice(first, size))
        texts = protocol_column(part, settings.measurement)
        if texts is None or texts.null_count:
            return list(_plain_batches(part, settings, reasons, first))
        return list(_column_batches(texts.combine_chunks(), part.points["name"], settings, first))

    return chain.from_iterable(one_ahead(map(batches_from, range(0, len(records), size))))


def body_of(lines: Sequence[Line]) -> bytes:
    if isinstance(lines, _Column):
        return bytes(joined_bytes(lines.texts))
    return "".join([text for _, text in lines]).encode()


def measurement_of(line: Line) -> str:
    return _MEASUREMENT.match(line[1])[0]  # type: ignore[index]


def _plain_batches(
    records: "Records", settings: InfluxSettings, reasons: dict[int, str], first: int
) -> Iterator[list[Line]]:
    for block in blocks(enumerate(protocol_lines(records, settings.measurement), first), settings.batch_size):
        lines: list[Line] = [line for line in block if type(line[1]) is str]  # type: ignore[misc]
        if len(lines) < len(block):
            reasons |= {place: f"InfluxDB cannot hold {why}" for place, why in block if not isinstance(why, str)}
        if not len(records.properties):  # Their several lines would have to keep their order.
            lines.sort(key=measurement_of)
        yield lines


def _column_batches(
    texts: "pa.Array", names: "pa.ChunkedArray", settings: InfluxSettings, first: int
) -> Iterator["_Column"]:
    """The same batches, of points that all have a line."""
    import pyarrow as pa
    import pyarrow.compute as pc

    codes = names.combine_chunks().indices
    distinct = codes.unique()
    examples = texts.take(pc.index_in(distinct, codes)).to_pylist()
    measurements = pa.array([measurement_of((0, text)) for text in examples], pa.string())
    ranks = pc.rank(measurements, tiebreaker="dense").take(pc.index_in(codes, distinct))
    for start in range(0, len(texts), settings.batch_size):
        order = pc.array_sort_indices(ranks.slice(start, settings.batch_size))
        yield _Column(first + start, order, texts.slice(start).take(order))


@dataclass(frozen=True)
class _Column(Sequence[Line]):
    """Lines that become Python objects only if they are looked at."""

    first: int
    places: "pa.Array"
    """Counted from `first`."""
    texts: "pa.Array"

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, at: Any) -> Any:
        if isinstance(at, slice):
            return _Column(self.first, self.places[at], self.texts[at])
        return self.first + self.places[at].as_py(), self.texts[at].as_py()

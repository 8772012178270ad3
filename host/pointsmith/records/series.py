"""Points, sorted into their series by column."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pointsmith.records.arrays import as_numbers
from pointsmith.records.schemas import TEXT


class BySeries:
    """Sorts a table of points by series. Within a series they keep their order.

    Iterating gives `(key, start, stop)` for each: a text that names it, and its range in the sorted columns.
    """

    keys: pa.Array
    """Those texts, as a column."""
    bounds: pa.Array
    """Where each series starts, and then the number of points."""

    def __init__(self, points: pa.Table, *, whole_entities: bool = False) -> None:
        """With `whole_entities`, an entity's points are one series, whose key is the entity."""
        self._points = points
        columns = [points[name].combine_chunks() for name in ("entity", "name", "tags")[: 1 if whole_entities else 3]]
        series = distinct(columns)[0]
        order = pc.array_sort_indices(series)
        stops = pc.run_end_encode(series.take(order)).run_ends
        bounds = pa.concat_arrays([pa.array([0], stops.type), stops])
        by_appearance = pc.array_sort_indices(order.take(bounds[:-1]))
        rows = pa.ListArray.from_arrays(bounds, order).take(by_appearance)
        self._order, self.bounds = rows.flatten(), rows.offsets
        entity, *rest = (column.take(self._order.take(rows.offsets[:-1])).cast(TEXT) for column in columns)
        if rest:
            name, tags = rest
            entity = pc.binary_join_element_wise(tags, pc.utf8_length(entity).cast(TEXT), entity, name, "\n")
        self.keys = entity

    def __iter__(self) -> Iterator[tuple[str, int, int]]:
        bounds = as_numbers(self.bounds)
        return zip(self.keys.to_pylist(), bounds, bounds[1:], strict=False)

    def column(self, name: str) -> pa.Array:
        """A column, sorted."""
        return self._points[name].combine_chunks().take(self._order)

    def numbers(self, name: str) -> "memoryview[Any]":
        """A sorted column of numbers with no nulls, to index, slice and bisect. Times are microseconds since 1970."""
        return as_numbers(self.column(name))

    @staticmethod
    def series(key: str) -> tuple[str, str, str]:
        """The entity, the name and the tags' JSON text that a key stands for."""
        tags, length, rest = key.split("\n", 2)
        return rest[: int(length)], rest[int(length) + 1 :], tags


def distinct(columns: Sequence[pa.DictionaryArray]) -> tuple[pa.Array, pa.Array]:
    """Numbers the different rows, from 0. Returns each row's number, and a row that has each number.

    It compares codes, never text. While there are no more combinations than rows, it needs no hashing either.
    """
    codes, size = columns[0].indices, len(columns[0].dictionary)
    for column in columns[1:]:
        if (width := len(column.dictionary)) == 1:
            continue
        if size * width >= 2**63:
            codes, size = codes.dictionary_encode().indices, len(codes)
        size *= width
        codes = pc.add(pc.multiply(codes, pa.scalar(width, pa.int32() if size < 2**31 else pa.int64())), column.indices)
    if size > len(codes):
        encoded = codes.dictionary_encode()
        codes, size = encoded.indices, len(encoded.dictionary)
    rows = pc.inverse_permutation(codes)[:size]
    if rows.null_count:
        codes = pc.cumulative_sum(rows.is_valid().cast(pa.int32()), start=pa.scalar(-1, pa.int32())).take(codes)
    return codes, rows.drop_null()

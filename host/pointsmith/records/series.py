"""Points, sorted into their series by column."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pointsmith.records.schemas import TEXT


class BySeries:
    """Sorts a table of points by series. Within a series they keep their order.

    Iterating gives `(key, start, stop)` for each: a text that names it, and its range in the sorted columns.
    """

    def __init__(self, points: pa.Table, *, whole_entities: bool = False) -> None:
        """With `whole_entities`, an entity's points are one series, whose key is the entity."""
        self._points = points
        columns = [points[name].combine_chunks() for name in ("entity", "name", "tags")[: 1 if whole_entities else 3]]
        series, firsts = distinct(columns)
        self._order = pc.array_sort_indices(series)
        self._bounds = [0, *accumulate(_as_numbers(pc.value_counts(series).field("counts")))]
        entity, *rest = (column.take(firsts).cast(TEXT) for column in columns)
        if rest:
            name, tags = rest
            entity = pc.binary_join_element_wise(tags, pc.utf8_length(entity).cast(TEXT), entity, name, "\n")
        self._keys: list[str] = entity.to_pylist()

    def __iter__(self) -> Iterator[tuple[str, int, int]]:
        return zip(self._keys, self._bounds, self._bounds[1:], strict=False)

    def column(self, name: str) -> pa.Array:
        """A column, sorted."""
        return self._points[name].combine_chunks().take(self._order)

    def numbers(self, name: str) -> "memoryview[Any]":
        """A sorted column of numbers with no nulls, to index, slice and bisect. Times are microseconds since 1970."""
        return _as_numbers(self.column(name))

    @staticmethod
    def series(key: str) -> tuple[str, str, str]:
        """The entity, the name and the tags' JSON text that a key stands for."""
        tags, length, rest = key.split("\n", 2)
        return rest[: int(length)], rest[int(length) + 1 :], tags


def distinct(columns: Sequence[pa.DictionaryArray]) -> tuple[pa.Array, pa.Array]:
    """Numbers the different rows as they first appear. Returns each row's number, and the first row of each number.

    It compares codes, never text.
    """
    codes, size = columns[0].indices.cast(pa.int64()), len(columns[0].dictionary)
    for column in columns[1:]:
        if (width := len(column.dictionary)) == 1:
            continue
        if size * width >= 2**63:
            codes, size = codes.dictionary_encode().indices.cast(pa.int64()), len(codes)
        codes, size = pc.add(pc.multiply(codes, width), column.indices), size * width
    encoded = codes.dictionary_encode()
    return encoded.indices, pc.index_in(encoded.dictionary, value_set=codes)


def _as_numbers(array: pa.Array) -> "memoryview[Any]":
    code: Any = {pa.float64(): "d", pa.uint8(): "B", pa.int32(): "i"}.get(array.type, "q")
    width = array.type.byte_width
    return memoryview(array.buffers()[1] or b"")[width * array.offset :][: width * len(array)].cast(code)

"""Spells many points at once, in Arrow. It leaves the unusual ones, as nulls, to the format's own plain way."""

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

T = TypeVar("T")
Part: TypeAlias = pa.Array | str
"""A piece of each line, or one that all share."""

_TEXT = pa.large_string()
_LEAST, _MOST = 1e-4, 1e9
"""Between these, Arrow and Python both write a float in its shortest digits with no exponent."""


class BulkPoints:
    """Each method gives a text for each point."""

    def __init__(self, chunk: pa.RecordBatch) -> None:
        self._chunk = chunk

    def spelt(self, name: str, spell: Callable[[Any], str | None]) -> pa.Array:
        """`spell` gets each distinct item once."""
        column = self._chunk[name]
        if hasattr(column, "dictionary") and len(column.dictionary) > len(column):
            column = column.dictionary_decode()  # Most of that dictionary belongs to other chunks.
        coded = pc.dictionary_encode(column)
        return pa.array(map(spell, coded.dictionary.to_pylist()), _TEXT).take(coded.indices)

    def iso_times(self) -> pa.Array:
        coded = self._chunk["time"].view(pa.timestamp("us")).dictionary_encode()
        texts = pc.binary_replace_slice(coded.dictionary.cast(_TEXT), 10, 11, "T")
        return joined(pc.replace_substring(texts, ".000000", ""), "Z").take(coded.indices)

    def nanoseconds(self, latest: int) -> pa.Array:
        """Of the times within that many microseconds of 1970."""
        micros = self._chunk["time"].view(pa.int64())
        return pc.multiply(_only(pc.less_equal(pc.abs(micros), latest), micros), 1000).cast(_TEXT)

    def has_type(self, *types: str) -> pa.Array:
        column = self._chunk["type"]
        return pc.is_in(column.dictionary, pa.array(types)).take(column.indices)

    def values(self, text: Callable[[str], str], false: str = "false", true: str = "true") -> pa.Array:
        """Numbers are as Python writes them."""
        value = self._chunk["value"]
        size = pc.abs(value)
        is_usual = pc.and_(pc.less(size, _MOST), pc.or_(pc.greater_equal(size, _LEAST), pc.equal(size, 0.0)))
        floats = _only(pc.and_(self.has_type("float"), is_usual), value).cast(_TEXT)
        floats = joined(floats, _one_of(pc.equal(pc.floor(value), value), "", ".0"))
        integers = _only(pc.and_(self.has_type("integer"), self._chunk["digits"].is_null()), value)
        booleans = _one_of(_only(self.has_type("boolean"), pc.not_equal(value, 0.0)), false, true)
        return pc.coalesce(floats, integers.cast(pa.int64()).cast(_TEXT), booleans, self.spelt("text", text))

    def lines(self, parts: Iterable[Part], plainly: Callable[[pa.RecordBatch], Iterable[T]]) -> list[str | T]:
        """`plainly` spells the points for which a part is null."""
        texts = joined(*parts)
        lines: list[str | T] = texts.to_pylist()
        if texts.null_count:
            left = pc.indices_nonzero(texts.is_null())
            for index, line in zip(left.to_pylist(), plainly(self._chunk.take(left)), strict=True):
                lines[index] = line
        return lines


def joined(*parts: Part) -> pa.Array:
    """Null where any part is."""
    return pc.binary_join_element_wise(
        *(pa.scalar(part, _TEXT) if type(part) is str else part for part in (*parts, ""))
    )


def _only(where: pa.Array, items: pa.Array) -> pa.Array:
    return pc.if_else(where, items, pa.scalar(None, items.type))


def _one_of(flags: pa.Array, false: str, true: str) -> pa.Array:
    return pa.array([false, true], _TEXT).take(flags.cast(pa.int8()))

"""Spells many points at once, in Arrow. It leaves the unusual ones, as nulls, to the format's own plain way."""

from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any, TypeAlias, TypeVar

import pyarrow as pa
import pyarrow.compute as pc

T = TypeVar("T")
Part: TypeAlias = pa.Array | pa.Scalar | str
"""A piece of each line, or one that all share."""

_TEXT = pa.large_string()
_LEAST, _MOST = 1e-4, 1e9
"""Between these, Arrow and Python both write a float in its shortest digits with no exponent."""


class BulkPoints:
    """Each method gives a text for each point."""

    def __init__(self, chunk: pa.RecordBatch) -> None:
        self._chunk = chunk

    def spelt(self, name: str, spell: Callable[[Any], str | None]) -> Part:
        """`spell` gets each distinct item once."""
        column = self._chunk[name]
        if hasattr(column, "dictionary") and len(column.dictionary) > len(column):
            column = column.dictionary_decode()  # Most of that dictionary belongs to other chunks.
        if name == "quality" and (least := pc.min(column)) == pc.max(column):
            return _shared(spell(least.as_py()))
        coded = pc.dictionary_encode(column)
        texts = list(map(spell, coded.dictionary.to_pylist()))
        if len(set(texts)) == 1 and not coded.null_count:
            return _shared(texts[0])
        return pa.array(texts, _TEXT).take(coded.indices)

    def iso_times(self, after: str) -> pa.Array:
        """Each with that text after it."""

        def spell(micros: pa.Array) -> pa.Array:
            texts = pc.binary_replace_slice(micros.view(pa.timestamp("us")).cast(_TEXT), 10, 11, "T")
            return joined(pc.replace_substring(texts, ".000000", ""), "Z", after)

        return self._by_time(spell)

    def nanoseconds(self, latest: int, before: str, after: str) -> pa.Array:
        """Of the times within that many microseconds of 1970, each between those texts."""

        def spell(micros: pa.Array) -> pa.Array:
            within = _only(pc.less_equal(pc.abs(micros), latest), micros)
            return joined(before, pc.multiply(within, 1000).cast(_TEXT), after)

        return self._by_time(spell)

    def by_type(self, types: Iterable[str], own: Part, others: Part) -> pa.Array:
        """`own` for the points of those types."""
        return pc.if_else(self._has_type(*types), _for_arrow(own), _for_arrow(others))

    def values(self, text: Callable[[str], str], false: str = "false", true: str = "true") -> pa.Array:
        """Numbers are as Python writes them. Each type is spelt apart, and they are then put back in order."""
        value, texts = self._chunk["value"], self._chunk["text"]
        size, is_float = pc.abs(value), self._has_type("float")
        is_whole = pc.equal(pc.floor(value), value)
        is_usual = pc.and_(is_float, pc.less(size, _MOST))
        kinds: list[tuple[pa.Array, Callable[[pa.Array], pa.Array]]] = [
            (pc.and_(pc.and_not(is_usual, is_whole), pc.greater_equal(size, _LEAST)), _shortest),
            (pc.and_(is_usual, is_whole), lambda numbers: joined(_shortest(numbers), ".0")),
            (pc.and_(self._has_type("integer"), self._chunk["digits"].is_null()), _integers),
            (self._has_type("boolean"), lambda numbers: pa.array([false, true], _TEXT).take(numbers.cast(pa.int8()))),
        ]
        places = [pc.indices_nonzero(is_of_kind) for is_of_kind, _ in kinds]
        spelt = [spell(value.take(own)) for own, (_, spell) in zip(places, kinds, strict=True)]
        places.append(pc.indices_nonzero(pc.and_(self._has_type("text"), value.is_null())))
        coded = texts.take(places[-1]).dictionary_encode()
        spelt.append(pa.array(map(text, coded.dictionary.to_pylist()), _TEXT).take(coded.indices))
        places.append(pa.nulls(len(value) - sum(map(len, places)), pa.uint64()))  # Those that are left.
        return pa.concat_arrays(spelt).take(pc.inverse_permutation(pa.concat_arrays(places).cast(pa.int32())))

    def lines(self, parts: Iterable[Part], plainly: Callable[[pa.RecordBatch], Iterable[T]]) -> list[str | T]:
        """`plainly` spells the points for which a part is null."""
        texts = joined(*parts)
        lines: list[str | T] = texts.to_pylist()
        if texts.null_count:
            left = pc.indices_nonzero(texts.is_null())
            for index, line in zip(left.to_pylist(), plainly(self._chunk.take(left)), strict=True):
                lines[index] = line
        return lines

    def column(self, parts: Iterable[Part], plainly: Callable[[pa.RecordBatch], Iterable[object]]) -> pa.Array:
        """As `lines`, with a null for what is no text."""
        texts = joined(*parts)
        if not texts.null_count:
            return texts
        left = [line if type(line) is str else None for line in plainly(self._chunk.filter(texts.is_null()))]
        return pc.replace_with_mask(texts, texts.is_null(), pa.array(left, _TEXT))

    def _has_type(self, *types: str) -> pa.Array:
        column = self._chunk["type"]
        codes = [code for code, name in enumerate(column.dictionary.to_pylist()) if name in types] or [-1]
        return reduce(pc.or_, (pc.equal(column.indices, pa.scalar(code, pa.int32())) for code in codes))

    def _by_time(self, spell: Callable[[pa.Array], pa.Array]) -> pa.Array:
        """The points of a message usually have one."""
        runs = pc.run_end_encode(self._chunk["time"].view(pa.int64()))
        offsets = pa.concat_arrays([pa.array([0], runs.run_ends.type), runs.run_ends])
        owners = pa.ListArray.from_arrays(offsets, pa.nulls(len(runs))).value_parent_indices()
        return spell(runs.values).take(owners)


def joined(*parts: Part) -> pa.Array:
    """Null where any part is."""
    merged: list[Any] = []
    for part in parts:
        if merged and type(part) is type(merged[-1]) is str:
            merged[-1] += part
        else:
            merged.append(part)
    return pc.binary_join_element_wise(*map(_for_arrow, (*merged, "")))


def _for_arrow(part: Part) -> Any:
    return pa.scalar(part, _TEXT) if type(part) is str else part


def _shared(text: str | None) -> Part:
    return pa.scalar(None, _TEXT) if text is None else text


def _shortest(numbers: pa.Array) -> pa.Array:
    return numbers.cast(_TEXT)


def _integers(numbers: pa.Array) -> pa.Array:
    return numbers.cast(pa.int64()).cast(_TEXT)


def _only(where: pa.Array, items: pa.Array) -> pa.Array:
    return pc.if_else(where, items, pa.scalar(None, items.type))

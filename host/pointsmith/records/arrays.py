"""Quick ways to make Arrow arrays."""

import struct
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
from pyarrow._compute import call_function

from pointsmith.records.schemas import TIME

_PACKING = {pa.uint8(): "B", pa.int32(): "i", pa.int64(): "q", TIME: "q", pa.float64(): "d"}
_SHORT = 200


def from_numbers(numbers: Sequence[Any], arrow_type: pa.DataType) -> pa.Array:
    """Several times as fast as `pa.array`, and it takes booleans and integers for floats."""
    packed = numbers if type(numbers) is bytes else struct.pack(f"{len(numbers)}{_PACKING[arrow_type]}", *numbers)
    return from_buffer(packed, arrow_type)


def from_buffer(packed: Any, arrow_type: pa.DataType) -> pa.Array:
    """Of numbers with no nulls."""
    buffer = pa.py_buffer(packed)
    return pa.Array.from_buffers(arrow_type, buffer.size // arrow_type.byte_width, [None, buffer])


def as_numbers(array: pa.Array) -> "memoryview[Any]":
    """An array with no nulls, to index, slice and bisect."""
    code: Any = _PACKING.get(array.type, "q")
    width = array.type.byte_width
    return memoryview(array.buffers()[1] or b"")[width * array.offset :][: width * len(array)].cast(code)


def packed_integers(numbers: Sequence[int]) -> bytes:
    """As 64 bits each. Those of a long range are never made as Python objects."""
    if type(numbers) is range and len(numbers) > _SHORT:
        packed: bytes = pa.arange(numbers.start, numbers.stop, numbers.step).buffers()[1].to_pybytes()
        return packed[: 8 * len(numbers)]
    return struct.pack(f"{len(numbers)}q", *numbers)


def compute(function: str, *arguments: Any) -> Any:
    """For what `try` runs. An array's own methods import pyarrow.compute, which takes a tenth of its time."""
    return call_function(function, list(arguments))


def add_origin(table: pa.Table, streams: pa.DictionaryArray, sequences: pa.Array, first_message: int) -> pa.Table:
    """Turns a worker's table into one of `Records`. `streams` and `sequences` have an item for each message."""
    message = table["message"]
    for name, items in ("stream", streams), ("sequence", sequences):
        table = table.append_column(name, compute("take", items, message))
    in_run = compute("add", message, pa.scalar(first_message, pa.int64()))
    return table.set_column(table.schema.get_field_index("message"), "message", in_run)

"""Quick ways to make Arrow arrays."""

import struct
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
from pyarrow._compute import call_function

from pointsmith.records.schemas import TIME

_PACKING = {pa.uint8(): "B", pa.int32(): "i", pa.int64(): "q", TIME: "q", pa.float64(): "d"}


def from_numbers(numbers: Sequence[Any], arrow_type: pa.DataType) -> pa.Array:
    """Several times as fast as `pa.array`, and it takes booleans and integers for floats."""
    packed = numbers if type(numbers) is bytes else struct.pack(f"{len(numbers)}{_PACKING[arrow_type]}", *numbers)
    return pa.Array.from_buffers(arrow_type, len(numbers), [None, pa.py_buffer(packed)])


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

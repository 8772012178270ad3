"""Builds the Arrow tables of `Records`. This is on every point's path, so it works a column at a time."""

import math
import struct
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise
from operator import add
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pointsmith.base.times import to_micros
from pointsmith.records.arrays import add_origin, from_numbers
from pointsmith.records.kinds import GOOD, Event, Point, Property, Publication, Record
from pointsmith.records.output import Output
from pointsmith.records.schemas import CODED, SCHEMAS, TEXT, TIME, VALUE_TYPES, WORKER_SCHEMAS, empty_table

_FLOAT, _INTEGER, _BOOLEAN, _TEXT, _NULL = range(len(VALUE_TYPES))
_CODES = {float: _FLOAT, int: _INTEGER, bool: _BOOLEAN, str: _TEXT, type(None): _NULL}
_IS_NUMBER = bytes(code in (_FLOAT, _INTEGER, _BOOLEAN) for code in range(256))
_IS_TEXT = bytes(code == _TEXT for code in range(256))
_EXACT_BELOW = 2.0**53


def build_tables(output: Output) -> list[pa.Table]:
    """A table for each kind, in `WORKER_SCHEMAS`. Points that it skips are added to `output.skips`."""
    places: dict[str, list[int]] = {kind: [] for kind in SCHEMAS if kind != "point"}
    for index, other in enumerate(output.others):
        places[other[0]].append(index)
    return [_points(output), *(_others(output, kind, places[kind]) for kind in places)]


def from_objects(records: Iterable[Record]) -> list[pa.Table]:
    output = Output()
    written = list(records)
    for output.message, record in enumerate(written):
        _write(record, output)
    streams = pa.array([record.stream for record in written], TEXT).dictionary_encode()
    sequences = pa.array([record.sequence for record in written], pa.int64())
    tables = []
    for table in build_tables(output):
        index, table = table["message"], add_origin(table, streams, sequences, 0)
        for name in {"message", "group", "replaces"}.intersection(table.column_names):
            kept = pa.array([getattr(record, name, None) for record in written], table[name].type).take(index)
            table = table.set_column(table.schema.get_field_index(name), name, kept)
        tables.append(table)
    return tables


def _write(record: Record, output: Output) -> None:
    if isinstance(record, Point):
        head = record.entity, to_micros(record.time), [record.name], [record.value]
        output.points(*head, quality=record.quality, tags=record.tags, command=record.command)
    elif isinstance(record, Property):
        time = to_micros(record.time)
        output.property(record.entity, record.type, time, record.values, key=record.key, command=record.command)
    elif isinstance(record, Event):
        output.event(record.entity, to_micros(record.time), record.text, tags=record.tags, command=record.command)
    elif isinstance(record, Publication):
        output.publish(record.topic, record.payload, key=record.key, retain=record.retain, headers=record.headers)
    else:
        output.row(record.table, record.values, types=record.types)


def _others(output: Output, kind: str, places: list[int]) -> pa.Table:
    """The records of one kind, which are at those places in `output.others`."""
    if not places:
        return empty_table(kind, of_worker=True)
    schema = WORKER_SCHEMAS[kind]
    _, messages, groups_before, commands, *own = zip(*map(output.others.__getitem__, places), strict=True)
    columns = [
        *(pa.array(*pair) for pair in zip(own, schema.types, strict=False)),
        from_numbers(messages, pa.int64()),
        from_numbers(list(map(add, groups_before, places)), pa.int32()),
        pa.array(commands, TEXT),
    ]
    return pa.table(columns, schema)


def _points(output: Output) -> pa.Table:
    schema = WORKER_SCHEMAS["point"]
    if not output.names:
        return empty_table("point", of_worker=True)
    firsts, messages, entities, times, qualities, tags, commands = zip(*output.groups, strict=True)
    count = len(output.names)
    offsets = from_numbers((*firsts, count), pa.int32())
    group = pa.ListArray.from_arrays(offsets, pa.nulls(count)).value_parent_indices()
    codes = bytes(map(_CODES.__getitem__, map(type, output.values)))
    columns = {
        "entity": pa.array(entities, CODED).take(group),
        "name": pa.array(output.names, CODED),
        "time": from_numbers(times, TIME).take(group),
        **_value_columns(output.values, codes),
        "quality": from_numbers(qualities, pa.uint8()).take(group),
        "tags": pa.array(tags, CODED).take(group),
        "message": from_numbers(messages, pa.int64()).take(group),
        "group": _ranks(output, group),
        "command": _commands(commands, (*firsts, count)),
        "replaces": pa.nulls(count, pa.bool_()),
    }
    points = pa.table(columns, schema)
    is_whole = _NULL not in codes and math.isfinite(pc.sum(columns["value"], min_count=0).as_py())
    return points if is_whole else _without_gaps(points, output)


def _value_columns(values: list[Any], codes: bytes) -> dict[str, pa.Array]:
    is_number, is_text = _flags(codes, _IS_NUMBER), _flags(codes, _IS_TEXT)
    numbers, texts = values.copy(), []
    others = pc.indices_nonzero(pc.invert(is_number))
    for index in struct.unpack_from(f"{len(others)}Q", others.buffers()[1] or b""):
        numbers[index] = 0.0
        if values[index] is not None:
            texts.append(values[index])
    try:
        packed = from_numbers(numbers, pa.float64())
    except struct.error:
        packed = from_numbers(list(map(_nearest_float, numbers)), pa.float64())
    value = _where(is_number, packed)
    text_places = pc.cumulative_sum(is_text.cast(pa.int32()), start=pa.scalar(-1, pa.int32()))
    types = from_numbers(codes, pa.uint8())

    digits = pa.nulls(len(values), TEXT)
    if any(abs(extreme.as_py() or 0) >= _EXACT_BELOW for extreme in pc.min_max(packed).values()):
        is_integer = pc.equal(types, pa.scalar(_INTEGER, pa.uint8()))
        rounded = pc.and_(is_integer, pc.greater_equal(pc.abs(value), _EXACT_BELOW))
        exact = pa.array([str(values[index]) for index in pc.indices_nonzero(rounded).to_pylist()], TEXT)
        digits = pc.replace_with_mask(digits, rounded.fill_null(False), exact)
    return {
        "type": pa.DictionaryArray.from_arrays(types.cast(pa.int32()), pa.array(VALUE_TYPES), safe=False),
        "value": value,
        "text": pa.array(texts, TEXT).take(_where(is_text, text_places)),
        "digits": digits,
    }


def _nearest_float(number: float) -> float:
    try:
        return float(number)
    except OverflowError:
        return math.nextafter(math.inf if number > 0 else -math.inf, 0)


def _flags(codes: bytes, table: bytes) -> pa.Array:
    return from_numbers(codes.translate(table), pa.uint8()).cast(pa.bool_())


def _where(flags: pa.Array, items: pa.Array) -> pa.Array:
    """The items, with nulls where the flag is not set."""
    return pa.Array.from_buffers(items.type, len(items), [flags.buffers()[1], items.buffers()[1]])


def _ranks(output: Output, group: pa.Array) -> pa.Array:
    """Each point's place among all writes, whatever their kind."""
    if not output.others:
        return group.cast(pa.int32())
    groups_before = [other[2] for other in output.others]
    ranks = [index + bisect_right(groups_before, index) for index in range(len(output.groups))]
    return from_numbers(ranks, pa.int32()).take(group)


def _commands(commands: Sequence[str | None], offsets: Sequence[int]) -> pa.Array:
    if commands.count(None) == len(commands):
        return pa.nulls(offsets[-1], TEXT)
    texts: list[str | None] = []
    for command, (first, end) in zip(commands, pairwise(offsets), strict=True):
        texts += [command, *[command and ""] * (end - first - 1)][: end - first]
    return pa.array(texts, TEXT)


def _without_gaps(points: pa.Table, output: Output) -> pa.Table:
    """Drops and counts nulls, NaNs and infinities. With a quality that is not Good they stay, as nulls."""
    value = points["value"]
    gap = pc.and_(points["text"].is_null(), pc.invert(pc.is_finite(value).fill_null(False)))
    dropped = pc.and_(gap, pc.equal(points["quality"], pa.scalar(GOOD, pa.uint8())))
    reasons = {"null values": value.is_null(), "values that are NaN or infinite": value.is_valid()}
    for reason, applies in reasons.items():
        messages = Counter(points["message"].filter(pc.and_(dropped, applies)).to_pylist())
        output.skips += [(message, reason, count) for message, count in messages.items()]
    types = points["type"].chunk(0)
    codes = pc.if_else(gap.combine_chunks(), pa.scalar(_NULL, pa.int32()), types.indices)
    blanked = {
        "type": pa.DictionaryArray.from_arrays(codes, types.dictionary, safe=False),
        "value": pc.if_else(gap, None, value),
    }
    for name, column in blanked.items():
        points = points.set_column(points.schema.get_field_index(name), name, column)
    return points.filter(pc.invert(dropped))

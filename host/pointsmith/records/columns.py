"""Builds the Arrow tables of `Records`. This is on every point's path, so it works a column at a time."""

import math
import struct
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import pairwise
from operator import add, iadd, itemgetter
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pointsmith.base.times import to_micros
from pointsmith.records.arrays import add_origin, from_numbers
from pointsmith.records.grouped_points import GROUPS, GroupedPoints
from pointsmith.records.kinds import GOOD, Event, Point, Property, Publication, Record
from pointsmith.records.output import Output
from pointsmith.records.schemas import CODED, SCHEMAS, TEXT, TIME, VALUE_TYPES, WORKER_SCHEMAS, empty_table

_FLOAT, _INTEGER, _BOOLEAN, _TEXT, _NULL = range(len(VALUE_TYPES))
_CODES = {float: _FLOAT, int: _INTEGER, bool: _BOOLEAN, str: _TEXT, type(None): _NULL}
_IS_NUMBER = bytes(code in (_FLOAT, _INTEGER, _BOOLEAN) for code in range(256))
_IS_TEXT = bytes(code == _TEXT for code in range(256))
_IS_INTEGER = bytes(code == _INTEGER for code in range(256))
_EXACT_BELOW = 2.0**53
_PERIODS_TRIED, _LEAST_REPEATS = 64, 8


def build_tables(output: Output) -> list[pa.Table]:
    """A table for each kind, in `WORKER_SCHEMAS`. Points that it skips are added to `output.skips`."""
    points, others = build_grouped(output)
    return [points.expanded() if points else empty_table("point", of_worker=True), *others]


def build_grouped(output: Output) -> tuple[GroupedPoints | None, list[pa.Table]]:
    """The same, as the points if there are any, and the tables of the other kinds."""
    kinds = list(map(itemgetter(0), output.others))
    return _points(output), [_others(output, kind, kinds) for kind in SCHEMAS if kind != "point"]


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


def _others(output: Output, kind: str, kinds: list[str]) -> pa.Table:
    """The records of one kind. `kinds` has that of each in `output.others`."""
    if not (count := kinds.count(kind)):
        return empty_table(kind, of_worker=True)
    places = range(count) if count == len(kinds) else [place for place, each in enumerate(kinds) if each == kind]
    schema = WORKER_SCHEMAS[kind]
    _, messages, groups_before, commands, *own = transposed(list(map(output.others.__getitem__, places)))
    columns = [
        *(pa.array(*pair) for pair in zip(own, schema.types, strict=False)),
        from_numbers(messages, pa.int64()),
        from_numbers(list(map(add, groups_before, places)), pa.int32()),
        pa.array(commands, TEXT),
    ]
    return pa.table(columns, schema)


def transposed(rows: Sequence[tuple[Any, ...]]) -> list[list[Any]]:
    """As `zip(*rows)`, which would make an iterator for each."""
    flat, width = reduce(iadd, rows, list[Any]()), len(rows[0])
    return [flat[place::width] for place in range(width)]


def _points(output: Output) -> GroupedPoints | None:
    if not (count := len(output.names)):
        return None
    firsts, messages, entities, times, qualities, tags, commands = transposed(output.groups)
    offsets = [*firsts, count]
    groups = [
        pa.array(entities, CODED),
        from_numbers(times, TIME),
        from_numbers(qualities, pa.uint8()),
        _coded(tags),
        from_numbers(messages, pa.int64()),
        _ranks(output),
    ]
    codes = _type_codes(output.values)
    owners = pa.ListArray.from_arrays(from_numbers(offsets, pa.int32()), pa.nulls(count)).value_parent_indices()
    columns = {
        "of": owners.cast(pa.int32()),
        "type": from_numbers(codes, pa.uint8()),
        "name": _coded(output.names),
        **_value_columns(output.values, codes),
    }
    if commands.count(None) < len(commands):
        columns["command"] = _commands(commands, offsets)
    points = GroupedPoints(pa.table(groups, GROUPS), pa.table(columns))
    is_whole = _NULL not in codes and math.isfinite(pc.sum(columns["value"], min_count=0).as_py())
    return points if is_whole else _without_gaps(points, output)


def _period(items: list[Any]) -> int:
    """The length of a short run of which the items are only repeats, or else their number.

    The messages of one source often all have the same fields. To see that costs next to nothing.
    """
    at = 0
    for _ in range(_PERIODS_TRIED):
        try:
            at = items.index(items[0], at + 1, len(items) // _LEAST_REPEATS + 1)
        except ValueError:
            break
        if not len(items) % at and items[:at] == items[-at:] and items == items[:at] * (len(items) // at):
            return at
    return len(items)


def _coded(texts: list[str]) -> pa.DictionaryArray:
    period = _period(texts)
    coded = pa.array(texts[:period], CODED)
    if period == len(texts):
        return coded
    codes = pa.py_buffer(coded.indices.buffers()[1].to_pybytes()[: 4 * period] * (len(texts) // period))
    indices = pa.Array.from_buffers(pa.int32(), len(texts), [None, codes])
    return pa.DictionaryArray.from_arrays(indices, coded.dictionary, safe=False)


def _type_codes(values: list[Any]) -> bytes:
    types = list(map(type, values))
    period = _period(types)
    codes = itemgetter(float, *types[:period])(_CODES)[1:]  # Given one key, it would return no tuple.
    return bytes(codes) * (len(types) // period)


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
    columns = {"value": value, "text": _spread(pa.array(texts, TEXT), is_text)}
    if any(abs(extreme.as_py() or 0) >= _EXACT_BELOW for extreme in pc.min_max(packed).values()):
        rounded = pc.and_(_flags(codes, _IS_INTEGER), pc.greater_equal(pc.abs(packed), _EXACT_BELOW))
        exact = pa.array([str(values[index]) for index in pc.indices_nonzero(rounded).to_pylist()], TEXT)
        columns["digits"] = _spread(exact, rounded)
    return columns


def _spread(texts: pa.Array, flags: pa.Array) -> pa.Array:
    """A text for each flag that is set, and nulls between. Only the offsets are new."""
    seen = pa.concat_arrays([pa.array([0], pa.int32()), pc.cumulative_sum(flags.cast(pa.int32()))])
    _, offsets, data = texts.buffers()
    ends = pa.Array.from_buffers(pa.int32(), len(texts) + 1, [None, offsets]).take(seen)
    return pa.Array.from_buffers(TEXT, len(flags), [flags.buffers()[1], ends.buffers()[1], data])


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


def _ranks(output: Output) -> pa.Array:
    """Each group's place among all writes, whatever their kind."""
    if not output.others:
        return pa.arange(0, len(output.groups)).cast(pa.int32())
    groups_before = [other[2] for other in output.others]
    return from_numbers([index + bisect_right(groups_before, index) for index in range(len(output.groups))], pa.int32())


def _commands(commands: Sequence[str | None], offsets: Sequence[int]) -> pa.Array:
    texts: list[str | None] = []
    for command, (first, end) in zip(commands, pairwise(offsets), strict=True):
        texts += [command, *[command and ""] * (end - first - 1)][: end - first]
    return pa.array(texts, TEXT)


def _without_gaps(points: GroupedPoints, output: Output) -> GroupedPoints | None:
    """Drops and counts nulls, NaNs and infinities. With a quality that is not Good they stay, as nulls."""
    values, value = points.values, points.values["value"]
    gap = pc.and_(values["text"].is_null(), pc.invert(pc.is_finite(value).fill_null(False)))
    dropped = pc.and_(gap, pc.equal(points["quality"], pa.scalar(GOOD, pa.uint8())))
    reasons = {"null values": value.is_null(), "values that are NaN or infinite": value.is_valid()}
    for reason, applies in reasons.items():
        messages = Counter(points["message"].filter(pc.and_(dropped, applies)).to_pylist())
        output.skips += [(message, reason, count) for message, count in messages.items()]
    for name, blank in ("type", pa.scalar(_NULL, pa.uint8())), ("value", None):
        values = values.set_column(values.schema.get_field_index(name), name, pc.if_else(gap, blank, values[name]))
    values = values.filter(pc.invert(dropped))
    return GroupedPoints(points.groups, values) if len(values) else None

"""Sparkplug's datatypes, as JSON-like data."""

import struct
from collections.abc import Iterator
from typing import Any

from pointsmith import GOOD
from pointsmith.kit.binary import base64_text, float32, time_text

_NUMBERS = ("Int8", "Int16", "Int32", "Int64", "UInt8", "UInt16", "UInt32", "UInt64", "Float", "Double")
_SIMPLE = (*_NUMBERS, "Boolean", "String", "DateTime")
_OTHERS = ("Text", "UUID", "DataSet", "Bytes", "File", "Template", "PropertySet", "PropertySetList")
TYPES = dict(enumerate((*_SIMPLE, *_OTHERS, *(f"{name}Array" for name in _SIMPLE)), 1))
"""By their numbers."""

EVIDENT = {"float_value": 9, "double_value": 10, "boolean_value": 11, "string_value": 12, "dataset_value": 16}
"""The datatypes that a value's field shows. An integer's sign, and what bytes hold, need a declared one."""
BAD, NOT_CONNECTED, LAST_USABLE = 0, 8, 68
_STALE = 500

_CODES = dict(zip((*_NUMBERS, "DateTime"), "bhiqBHIQfdq", strict=True))
_BITS = {name: 8 * struct.calcsize(f"<{code}") for name, code in _CODES.items() if "Int" in name}


def value_of(holder: Any, datatype: int) -> Any:
    """Of a metric, a property, a parameter or a data set's element. Raises ValueError."""
    if not (field := holder.WhichOneof("value")):
        return None
    value, name = getattr(holder, field), TYPES.get(datatype or EVIDENT.get(field, 0), f"number {datatype}")
    match field.removesuffix("_value"), name:
        case "int" | "long", _ if name in _BITS:
            # Senders fill the bits above a negative number's width with ones, or with zeros.
            value &= (1 << (bits := _BITS[name])) - 1
            return value - (1 << bits) if name[0] == "I" and value >> (bits - 1) else value
        case "double", "Double" | "Float":
            return value
        case "float", "Float" | "Double":
            return float32(value)
        case "boolean", "Boolean":
            return value
        case "string", "String" | "Text" | "UUID":
            return text(value)
        case "int" | "long", "DateTime":
            return time_text(value - (value >> 63 << 64), 3)
        case "bytes", "Bytes" | "File":
            return base64_text(value)
        case "bytes", _ if name.endswith("Array"):
            return _array(value, name.removesuffix("Array"))
        case "dataset", "DataSet":
            return _rows(value)
        case "set", _:
            return properties_of(value)
        case "sets", _:
            return list(map(properties_of, value.sets))
    raise ValueError(f"its datatype is {name}, and its value is in the field {field}")


def properties_of(properties: Any) -> dict[str, Any]:
    if len(properties.keys) != len(properties.values):
        raise ValueError("its properties have more keys than values, or fewer")
    pairs = zip(properties.keys, properties.values, strict=True)
    return {text(key): None if value.is_null else value_of(value, value.type) for key, value in pairs}


def quality_of(stated: Any) -> int:
    """The OPC code for the property Quality."""
    if stated is None:
        return GOOD
    return LAST_USABLE if stated == _STALE else stated if type(stated) is int and 0 <= stated <= 255 else BAD


def leaves(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """The points of a metric: `name[0]` for an array's element, and `name[0].column` for a data set's."""
    if type(value) is list:
        for index, item in enumerate(value):
            yield from leaves(f"{name}[{index}]", item)
    elif type(value) is dict:
        for key, item in value.items():
            yield f"{name}.{key}", item
    else:
        yield name, value


def text(value: str | bytes) -> str:
    """The library gives bytes for text that is not UTF-8."""
    return value if isinstance(value, str) else value.decode()


def _rows(dataset: Any) -> list[dict[str, Any]]:
    columns = list(map(text, dataset.columns))
    if {len(dataset.types), len(set(columns)), *(len(row.elements) for row in dataset.rows)} != {len(columns)}:
        raise ValueError("its data set's names, types and rows do not agree in number")
    return [dict(zip(columns, map(value_of, row.elements, dataset.types), strict=True)) for row in dataset.rows]


def _array(data: bytes, name: str) -> list[Any]:
    if name == "String":
        if data[-1:] not in (b"", b"\0"):
            raise ValueError("its array of text is cut short")
        return data.decode().split("\0")[:-1]
    if name == "Boolean":
        count, bits = int.from_bytes(data[:4], "little"), data[4:]
        if count > 8 * len(bits):
            raise ValueError("its array of booleans is cut short")
        return [bool(bits[index >> 3] & 0x80 >> (index & 7)) for index in range(count)]
    count, rest = divmod(len(data), struct.calcsize(f"<{_CODES[name]}"))
    if rest:
        raise ValueError(f"its {len(data):,} bytes are no whole number of {name} values")
    values = struct.unpack(f"<{count}{_CODES[name]}", data)
    if name == "DateTime":
        return [time_text(value, 3) for value in values]
    return list(map(float32, values) if name == "Float" else values)

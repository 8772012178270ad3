"""Turns Protobuf messages into JSON-like data. The library's own JSON has 64-bit integers as text, and omits zeros."""

from collections.abc import Callable
from datetime import date
from decimal import Decimal
from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass
from google.protobuf.unknown_fields import UnknownFieldSet

from pointsmith import Reject
from pointsmith.kit import as_text, shorten
from pointsmith.kit.binary import base64_text, float32, time_text

_Convert = Callable[[Any], Any]
_MOST_SCALE = 1000
_WRAPPERS = "google/protobuf/wrappers.proto"


def _decimal(message: Any) -> Decimal:
    if abs(message.scale) > _MOST_SCALE:
        raise ValueError(f"a decimal has the scale {message.scale}")
    return Decimal(f"{int.from_bytes(message.value, signed=True)}E{-message.scale}")


def _json_value(message: Any) -> Any:
    match message.WhichOneof("kind"):
        case "struct_value":
            return _struct(message.struct_value)
        case "list_value":
            return list(map(_json_value, message.list_value.values))
        case None | "null_value":
            return None
        case kind:
            return getattr(message, kind)


def _struct(message: Any) -> dict[str, Any]:
    return {name: _json_value(message.fields[name]) for name in sorted(message.fields)}


def _date(message: Any) -> Any:
    parts = {"year": message.year, "month": message.month, "day": message.day}
    return date(**parts).isoformat() if all(parts.values()) else parts


def _nanoseconds(message: Any) -> int:
    return int(message.seconds * 10**9 + message.nanos)


_SPECIAL: dict[str, _Convert] = {
    "google.protobuf.Timestamp": lambda message: time_text(_nanoseconds(message), 9),
    "google.protobuf.Duration": lambda message: Decimal(_nanoseconds(message)) / 10**9,
    "google.protobuf.Struct": _struct,
    "google.protobuf.Value": _json_value,
    "google.protobuf.ListValue": lambda message: list(map(_json_value, message.values)),
    "google.type.Date": _date,
    "google.type.Decimal": lambda message: Decimal(message.value or 0),
    "confluent.type.Decimal": _decimal,
}


def reader_of(descriptor: Any) -> Callable[[bytes], Any]:
    parse, convert, name = GetMessageClass(descriptor).FromString, _converter(descriptor, {}), descriptor.full_name

    def read(data: bytes) -> Any:
        try:
            message = parse(data)
        except DecodeError:
            raise Reject(f"the message is cut short, or is no Protobuf message of the type {name}") from None
        if not message.IsInitialized():
            raise Reject(f"the {name} lacks its required {', '.join(message.FindInitializationErrors()[:5])}")
        if not message.ListFields() and message.ByteSize():  # It would pass for a message that is all zeros.
            raise Reject(f"the message has none of the fields of {name}. Is it of another type?")
        try:
            return convert(message)
        except (ValueError, ArithmeticError) as error:
            raise Reject(f"the {name} has a value that is not valid ({shorten(str(error), 200)})") from None

    return read


def _converter(descriptor: Any, known: dict[str, _Convert]) -> _Convert:
    """`known` lets a type hold itself."""
    if found := _SPECIAL.get(descriptor.full_name) or known.get(descriptor.full_name):
        return found
    fields: list[tuple[str, bool, _Convert | None]] = []
    # The library sets aside a value of the wrong type, and its field reads as 0. It does so for an unknown enum too.
    names = {field.number: field.full_name for field in descriptor.fields if not _may_be_unknown(field)}

    def convert(message: Any) -> dict[str, Any]:
        for unknown in UnknownFieldSet(message):
            if unknown.field_number in names:
                raise Reject(f"{names[unknown.field_number]} was sent as another type than its descriptor has")
        data = {}
        for name, may_be_absent, inner in fields:
            if not may_be_absent or message.HasField(name):
                data[name] = inner(getattr(message, name)) if inner else getattr(message, name)
        return data

    known[descriptor.full_name] = convert
    if descriptor.file.name == _WRAPPERS:
        known[descriptor.full_name] = lambda message: convert(message)["value"]
    fields += [(field.name, field.has_presence, _of_field(field, known)) for field in descriptor.fields]
    return known[descriptor.full_name]


def _may_be_unknown(field: Any) -> bool:
    """Whether it is an enum, or a map of them."""
    is_map = field.message_type and field.message_type.GetOptions().map_entry
    return bool((field.message_type.fields_by_name["value"] if is_map else field).enum_type)


def _of_field(field: Any, known: dict[str, _Convert]) -> _Convert | None:
    if field.message_type and field.message_type.GetOptions().map_entry:
        of_value = _of_value(field.message_type.fields_by_name["value"], known) or (lambda value: value)
        return lambda entries: {as_text(key, "a key"): of_value(entries[key]) for key in sorted(entries)}
    inner = _of_value(field, known)
    if not field.is_repeated:
        return inner
    return (lambda items: list(map(inner, items))) if inner else list


def _of_value(field: Any, known: dict[str, _Convert]) -> _Convert | None:
    """None for a value that needs no converting."""
    if field.message_type:
        return _converter(field.message_type, known)
    if field.enum_type:
        names = {value.number: value.name for value in reversed(field.enum_type.values)}
        return lambda number: names.get(number, number)
    by_type: dict[int, _Convert] = {
        FieldDescriptor.TYPE_FLOAT: float32,
        FieldDescriptor.TYPE_BYTES: base64_text,
        FieldDescriptor.TYPE_STRING: _text,
    }
    return by_type.get(field.type)


def _text(value: str | bytes) -> str:
    """proto2 does not check text, and gives bytes for what is not UTF-8."""
    return value if isinstance(value, str) else value.decode()

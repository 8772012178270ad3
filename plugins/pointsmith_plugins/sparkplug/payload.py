"""Sparkplug B's Protobuf messages, by their field numbers, and Eclipse Tahu's compression."""

from typing import Any

from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from pointsmith import Reject
from pointsmith.kit import shorten
from pointsmith.kit.binary import unpacked

_SCALARS = ("uint32 int", "uint64 long", "float float", "double double", "bool boolean", "string string")


def _one_of(first: int, *more: str) -> dict[int, str]:
    return {number: f"{field}_value" for number, field in enumerate((*_SCALARS, *more), first)}


_MESSAGES = {
    "Payload": {1: "uint64 timestamp", 2: "Metric[] metrics", 3: "uint64 seq", 4: "string uuid", 5: "bytes body"},
    "Metric": {
        1: "string name",
        2: "uint64 alias",
        3: "uint64 timestamp",
        4: "uint32 datatype",
        5: "bool is_historical",
        6: "bool is_transient",
        7: "bool is_null",
        9: "PropertySet properties",
        **_one_of(10, "bytes bytes", "DataSet dataset", "Template template"),
    },
    "PropertySet": {1: "string[] keys", 2: "PropertyValue[] values"},
    "PropertySetList": {1: "PropertySet[] sets"},
    "PropertyValue": {1: "uint32 type", 2: "bool is_null", **_one_of(3, "PropertySet set", "PropertySetList sets")},
    "Template": {2: "Metric[] metrics", 3: "Parameter[] parameters", 4: "string template_ref", 5: "bool is_definition"},
    "Parameter": {1: "string name", 2: "uint32 type", **_one_of(3)},
    "DataSet": {2: "string[] columns", 3: "uint32[] types", 4: "Row[] rows"},
    "Row": {1: "Element[] elements"},
    "Element": _one_of(1),
}
"""The fields that a host reads. Those whose names end in `_value` are the choices of the oneof `value`."""
_COMPRESSED = "SPBV1.0_COMPRESSED"
_CODECS = {"DEFLATE": "zlib", "GZIP": "gzip"}
_BOOLEAN = 11


def _payload_class() -> Any:
    file = FileDescriptorProto(name="sparkplug.proto", package="sparkplug")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for number, declaration in fields.items():
            kind, field_name = declaration.split()
            field = message.field.add(name=field_name, number=number)
            field.label = field.LABEL_REPEATED if kind.endswith("[]") else field.LABEL_OPTIONAL
            if (kind := kind.removesuffix("[]")) in _MESSAGES:
                field.type, field.type_name = field.TYPE_MESSAGE, f".sparkplug.{kind}"
            else:
                field.type = FieldDescriptorProto.Type.Value(f"TYPE_{kind.upper()}")
            if field_name.endswith("_value"):
                field.oneof_index = 0
        if any(field.HasField("oneof_index") for field in message.field):
            message.oneof_decl.add(name="value")
    return GetMessageClass(
        DescriptorPool().AddSerializedFile(file.SerializeToString()).message_types_by_name["Payload"]
    )


Payload = _payload_class()
REBIRTH_METRIC = "Node Control/Rebirth"


def parse(data: bytes, largest: int) -> Any:
    outer = _parse(data)
    if outer.uuid != _COMPRESSED:
        return outer
    algorithm = next((str(each.string_value) for each in outer.metrics if each.name == "algorithm"), "DEFLATE")
    if algorithm.upper() not in _CODECS:
        raise Reject(f"the payload is compressed with {shorten(algorithm)!r}, and not with GZIP or DEFLATE")
    inner = _parse(unpacked(outer.body, _CODECS[algorithm.upper()], largest))
    if outer.HasField("seq") and not inner.HasField("seq"):
        inner.seq = outer.seq
    return inner


def rebirth_request(now: int) -> bytes:
    """`now` is in milliseconds."""
    payload = Payload(timestamp=now)
    payload.metrics.add(name=REBIRTH_METRIC, timestamp=now, datatype=_BOOLEAN, boolean_value=True)
    return bytes(payload.SerializeToString())


def _parse(data: bytes) -> Any:
    try:
        return Payload.FromString(data)
    except DecodeError:
        raise Reject("the payload is cut short, or is not Sparkplug B") from None

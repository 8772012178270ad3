"""Finds message types in descriptors, with the files that they import."""

from base64 import b64decode
from collections.abc import Iterable, Iterator
from functools import lru_cache
from importlib import import_module
from typing import Any

from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto, FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError

from pointsmith import JobError, Reject
from pointsmith.kit import did_you_mean
from pointsmith.kit.schema_registry import Reader, Registered, message_path
from pointsmith_plugins.protobuf.values import reader_of

_WELL_KNOWN = "any api descriptor duration empty field_mask source_context struct timestamp type wrappers"
_GOOGLE = {
    f"google/protobuf/{name}.proto": import_module(f"google.protobuf.{name}_pb2") for name in _WELL_KNOWN.split()
}
_COMMON = {
    "confluent/type/decimal.proto": ("confluent.type.Decimal", "bytes value, uint32 precision, int32 scale"),
    "confluent/types/decimal.proto": ("confluent.type.Decimal", "bytes value, uint32 precision, int32 scale"),
    "google/type/date.proto": ("google.type.Date", "int32 year, int32 month, int32 day"),
    "google/type/decimal.proto": ("google.type.Decimal", "string value"),
    "google/type/latlng.proto": ("google.type.LatLng", "double latitude, double longitude"),
    "google/type/money.proto": ("google.type.Money", "string currency_code, int64 units, int32 nanos"),
    "google/type/timeofday.proto": ("google.type.TimeOfDay", "int32 hours, int32 minutes, int32 seconds, int32 nanos"),
}
"""A registry takes these as known, and lists no reference for them. Their fields are numbered from 1."""
_HOW = "Make it with: protoc --include_imports --descriptor_set_out=FILE.desc FILE.proto"


def local_reader(descriptor_set: bytes, name: str | None, path: str) -> Reader:
    try:
        files = list(FileDescriptorSet.FromString(descriptor_set).file)
    except DecodeError:
        files = []
    if not files:
        raise JobError(f"{path} is not a Protobuf descriptor. {_HOW}")
    try:
        pool = _pool(files)
    except (TypeError, ValueError) as error:
        raise JobError(f"{path} cannot be used: {error}. {_HOW}") from None
    known = [each for file in files for each in _names(file.package, file.message_type)]
    own = [each for each in known if not each.startswith(("google.", "confluent."))]
    if name is None and len(own) != 1:
        raise JobError(f"Name the messages' type in `message`. {path} has: {', '.join(own)}.")
    if (name := (name or own[0]).removeprefix(".")) not in known:
        hint = did_you_mean(name, known) or f" It has: {', '.join(own)}."
        raise JobError(f"{path} has no message type {name!r}.{hint}")
    return reader_of(pool.FindMessageTypeByName(name))


def registered_reader(schema: Registered) -> Reader:
    files = [_from_registry(name, text) for name, text in (*schema.references.items(), ("<schema>", schema.schema))]
    pool, root = _pool(files), files[-1]

    @lru_cache(maxsize=256)
    def reader_at(path: tuple[int, ...]) -> Reader:
        name, types = root.package, root.message_type
        for index in path:
            if index >= len(types):
                raise Reject(f"the message's prefix names the type {list(path)}, which its schema does not have")
            name, types = f"{name}.{types[index].name}", types[index].nested_type
        return reader_of(pool.FindMessageTypeByName(name.removeprefix(".")))

    def read(data: bytes) -> Any:
        path, data = message_path(data)
        return reader_at(path)(data)

    return read


def _from_registry(name: str, text: str) -> Any:
    try:
        file = FileDescriptorProto.FromString(b64decode(text, validate=True))
    except (ValueError, DecodeError):
        raise ValueError("the registry gave it as text, and not as the descriptor of `format=serialized`") from None
    file.name = name
    return file


def _pool(files: Iterable[Any]) -> Any:
    """An import that is not there is left out. That does no harm if it had only options, as most such do."""
    pool, given, added = DescriptorPool(), {file.name: file for file in files}, dict[str, bool]()

    def add(name: str) -> bool:
        if name not in added:
            added[name] = False
            if file := given.get(name) or _built_in(name):
                file.dependency[:] = [each for each in file.dependency if add(each)]
                del file.public_dependency[:], file.weak_dependency[:], file.extension[:]
                pool.AddSerializedFile(file.SerializeToString())
                added[name] = True
        return added[name]

    for name in given:
        add(name)
    return pool


def _built_in(name: str) -> Any:
    if name in _GOOGLE:
        return FileDescriptorProto.FromString(_GOOGLE[name].DESCRIPTOR.serialized_pb)
    if name not in _COMMON:
        return None
    full_name, fields = _COMMON[name]
    package, _, own_name = full_name.rpartition(".")
    file = FileDescriptorProto(name=name, package=package, syntax="proto3")
    message = file.message_type.add(name=own_name)
    for number, (kind, field) in enumerate(map(str.split, fields.split(", ")), 1):
        message.field.add(name=field, number=number, type=FieldDescriptorProto.Type.Value(f"TYPE_{kind.upper()}"))
    return file


def _names(scope: str, types: Iterable[Any]) -> Iterator[str]:
    for each in types:
        if not each.options.map_entry:
            yield (name := f"{scope}.{each.name}".removeprefix("."))
            yield from _names(name, each.nested_type)

"""Avro's container files. fastavro's own reader would unpack a block of any size."""

import json
import zlib
from collections.abc import Iterator
from functools import lru_cache
from io import BytesIO
from typing import Any

from pointsmith import Limits, Reject
from pointsmith.kit import shorten
from pointsmith.kit.binary import unpacked
from pointsmith_plugins.avro.values import ValueReader

MAGIC = b"Obj\x01"

_SYNC_SIZE, _CHECKSUM_SIZE = 16, 4
_CODECS = {"deflate": "deflate", "bzip2": "bzip2", "xz": "xz", "zstandard": "zstd"}
_CUT = "the Avro container file is cut short or damaged"


def read_container(payload: bytes, limits: Limits) -> Iterator[Any]:
    stream, room, total = BytesIO(payload), limits.message_size, 0
    stream.seek(len(MAGIC))
    header = _header(stream)
    reader, codec = _reader(header.get(b"avro.schema", b"")), header.get(b"avro.codec", b"null").decode("latin-1")
    sync = _take(stream, _SYNC_SIZE)
    while stream.tell() < len(payload):
        count, packed = _long(stream), _take(stream, _long(stream))
        if count < 0 or _take(stream, _SYNC_SIZE) != sync:
            raise Reject(_CUT)
        if (total := total + count) > limits.records:
            raise Reject(f"the file has more than {limits.records:,} values, past limits.records")
        data = _unpack(packed, codec, room)
        block, room = BytesIO(data), room - len(data)
        for _ in range(count):
            yield reader.next(block)
        if block.tell() != len(data):
            raise Reject(_CUT)


def _header(stream: BytesIO) -> dict[bytes, bytes]:
    header = {}
    while count := _long(stream):
        if count < 0:
            _long(stream)  # The block's size.
        for _ in range(abs(count)):
            name = _take(stream, _long(stream))
            header[name] = _take(stream, _long(stream))
    return header


@lru_cache(maxsize=16)
def _reader(schema: bytes) -> ValueReader:
    try:
        return ValueReader([json.loads(schema)])
    except (ValueError, Reject) as error:
        raise Reject(f"the Avro container file's schema cannot be used: {error}") from None


def _unpack(packed: bytes, codec: str, room: int) -> bytes:
    if codec == "null":
        return packed
    if codec in _CODECS:
        return unpacked(packed, _CODECS[codec], room)
    if codec != "snappy":
        raise Reject(f"the Avro codec {shorten(codec)!r} is not one of null, snappy, {', '.join(_CODECS)}")
    data = unpacked(packed[:-_CHECKSUM_SIZE], "snappy", room)
    if zlib.crc32(data).to_bytes(_CHECKSUM_SIZE) != packed[-_CHECKSUM_SIZE:]:
        raise Reject(_CUT)
    return data


def _take(stream: BytesIO, size: int) -> bytes:
    if size < 0 or len(data := stream.read(size)) < size:
        raise Reject(_CUT)
    return data


def _long(stream: BytesIO) -> int:
    number = 0
    for shift in range(0, 63, 7):
        byte = _take(stream, 1)[0]
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            return (number >> 1) ^ -(number & 1)
    raise Reject(_CUT)

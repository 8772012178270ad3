"""The journal's blobs: frames, each after its length, and a checksum, since SQLite keeps none."""

import struct
import zlib
from collections.abc import Iterable, Sequence
from typing import Any

import pyarrow as pa

from pointsmith.journal.database import Damaged

_LENGTH, _CHECKSUM = struct.Struct("<Q"), struct.Struct("<I")
_CODEC = "lz4"
_JOINED_AT_ONCE = 1024


def join(frames: Iterable[Any]) -> bytes:
    return b"".join(unjoined(frames))


def unjoined(frames: Iterable[Any]) -> list[Any]:
    """The pieces of their blob, to write to a file without a copy."""
    pieces = [piece for frame in frames for piece in (_LENGTH.pack(len(frame)), frame)]
    checksum = 0
    for piece in pieces:
        checksum = zlib.crc32(piece, checksum)
    return [_CHECKSUM.pack(checksum), *pieces]


def split(blob: bytes | memoryview) -> list[memoryview]:
    rest = memoryview(blob)[_CHECKSUM.size :]
    if _CHECKSUM.pack(zlib.crc32(rest)) != blob[: _CHECKSUM.size]:
        raise Damaged("a checksum is wrong")
    frames = []
    while rest:
        end = _LENGTH.size + _LENGTH.unpack_from(rest)[0]
        frames.append(rest[_LENGTH.size : end])
        rest = rest[end:]
    return frames


def compress(data: bytes, codec: str = _CODEC) -> bytes:
    packed: bytes = pa.compress(data, codec, asbytes=True)
    return _LENGTH.pack(len(data)) + packed


def compress_joined(pieces: Sequence[bytes]) -> bytes:
    """As `compress` of them all joined. That copy, and the room for its result, would each be as large as a commit."""
    if len(pieces) <= _JOINED_AT_ONCE:
        return compress(b"".join(pieces))
    packed, size = pa.BufferOutputStream(), 0
    with pa.CompressedOutputStream(packed, _CODEC) as stream:
        for start in range(0, len(pieces), _JOINED_AT_ONCE):
            size += stream.write(b"".join(pieces[start : start + _JOINED_AT_ONCE]))
    return b"".join([_LENGTH.pack(size), packed.getvalue()])


def decompress(frame: memoryview, codec: str = _CODEC) -> bytes:
    data: bytes = pa.decompress(frame[_LENGTH.size :], *_LENGTH.unpack_from(frame), codec, asbytes=True)
    return data


def from_table(table: pa.Table) -> bytes | memoryview:
    """As an Arrow IPC stream, compressed. An empty table takes no room."""
    if not len(table):
        return b""
    buffer = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression=_CODEC, use_threads=False)
    with pa.ipc.new_stream(buffer, table.schema, options=options) as stream:
        stream.write_table(table)
    return memoryview(buffer.getvalue()).cast("B")


def to_table(frame: memoryview) -> pa.Table:
    """Of a frame that is not empty."""
    # A copy, since Arrow wants its buffers aligned.
    return pa.ipc.open_stream(bytes(frame), options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()

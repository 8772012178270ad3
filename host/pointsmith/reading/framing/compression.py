"""Decompresses blocks of bytes. Every member is read, and data that is cut off or damaged is an error."""

import io
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from importlib import import_module
from typing import Any

_OUTPUT = 2**20
_INPUT = 2**14
"""What follows a member is copied, so with large steps a file of many small members would take quadratic time."""
_PADDING = b"\0\r\n"
"""Tar and some web servers add these after a member."""

_MAGIC = {
    "gzip": rb"\x1f\x8b\x08",  # With its method: one bare Avro double in 65,536 starts with the first two.
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",  # A frame, or one to skip, with which pzstd starts.
    "bzip2": rb"BZh[1-9](?:1AY&SY|\x17rE8P\x90)",
    "xz": rb"\xfd7zXZ\x00",
    "lz4": rb"\x04\x22\x4d\x18",
}
_match_magic = re.compile(b"|".join(b"(?P<%b>%b)" % (name.encode(), magic) for name, magic in _MAGIC.items())).match
MAGIC_SIZE = 10


class Damaged(Exception):
    """Compressed data is cut off or damaged."""

    def __init__(self, codec: str, cause: object) -> None:
        super().__init__(f"the {codec} data is cut off or damaged ({cause})")


def codec_of(data: bytes) -> str | None:
    """The compression that the first bytes show."""
    found = _match_magic(data)
    return found.lastgroup if found else None


def decompressed(blocks: Iterable[bytes], codec: str) -> Iterator[bytes]:
    """Blocks of at most 1 MiB. Raises `Damaged`, or whatever `blocks` raises.

    The codecs are those of `codec_of`, "zlib" and "deflate", which is zlib without its header.
    """
    if codec in ("zstd", "lz4"):
        return _frames(iter(blocks), codec)
    if codec == "bzip2":
        return _members(blocks, codec, import_module("bz2").BZ2Decompressor)
    if codec == "xz":
        return _members(blocks, codec, import_module("lzma").LZMADecompressor)
    window = {"gzip": 16 + zlib.MAX_WBITS, "zlib": zlib.MAX_WBITS, "deflate": -zlib.MAX_WBITS}[codec]
    return _members(blocks, codec, partial(zlib.decompressobj, window))


def _members(blocks: Iterable[bytes], codec: str, start_member: Callable[[], Any]) -> Iterator[bytes]:
    """The standard library's bz2 and lzma files would take a damaged second member for the end."""
    member = None
    for data in (block[at : at + _INPUT] for block in blocks for at in range(0, len(block), _INPUT)):
        output = b""
        while data or (member and len(output) == _OUTPUT):
            if member is None:
                if not (data := data if codec == "deflate" else data.lstrip(_PADDING)):
                    break
                member = start_member()
            try:
                output = member.decompress(data, _OUTPUT)
            except Exception as error:  # Each decompressor has errors of its own.
                raise Damaged(codec, error) from None
            if output:
                yield output
            if member.eof:
                data, member = member.unused_data, None
            else:
                data = getattr(member, "unconsumed_tail", b"")  # Only zlib hands back what it has not used.
    if member:
        raise Damaged(codec, "its end is missing")


class _BlockStream(io.RawIOBase):
    """Remembers the blocks' own failure, to tell a lost connection from damaged data."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks = blocks
        self._block = io.BytesIO()
        self.failure: Exception | None = None

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        if data := self._block.read(size):
            return data
        try:
            self._block = io.BytesIO(next(filter(None, self._blocks), b""))
        except Exception as error:
            self.failure = error
            raise
        return self._block.read(size)


def _frames(blocks: Iterator[bytes], codec: str) -> Iterator[bytes]:
    import pyarrow as pa

    stream = _BlockStream(blocks)
    try:
        yield from iter(partial(pa.CompressedInputStream(stream, codec).read, _OUTPUT), b"")
    except Exception as error:
        raise stream.failure or Damaged(codec, error) from None

"""From a stream as it is stored to blocks of plain bytes: decompressed, and recoded as UTF-8."""

import codecs
import io
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from importlib import import_module
from itertools import chain
from typing import Any, BinaryIO

BLOCK = 2**20

_STANDARD_CODECS = {".gz": "gzip", ".bz2": "bz2", ".xz": "lzma"}
_ARROW_CODECS = {".zst": "zstd", ".lz4": "lz4"}
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",  # Before UTF-16, whose mark it starts with.
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_MARK_STARTS = {mark[:size] for mark in _BYTE_ORDER_MARKS for size in range(len(mark))}

# What cannot be decoded becomes a byte that is not UTF-8, so that it costs only the message that holds it.
codecs.register_error("pointsmith.spoil", lambda error: ("\udcff", error.end))


class Broken(Exception):
    """Nothing more can be read from this input."""

    def __init__(self, reason: str, line: int | None = None, payload: bytes = b"") -> None:
        super().__init__(reason)
        self.reason = reason
        self.line = line
        self.payload = payload


class _Watched(io.RawIOBase):
    """Remembers the stream's own failure, to tell a lost connection from damaged data."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self.failure: Exception | None = None

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        try:
            return self._stream.read(size)
        except Exception as error:
            self.failure = error
            raise


def unpacked(stream: BinaryIO, name: str, cleanup: ExitStack, *, live: bool) -> tuple[Iterator[bytes], str]:
    """The stream's blocks, and the name of what they hold. `live` hands on each read at once, however small."""
    suffix = os.path.splitext(name)[1].lower()
    if suffix not in (*_STANDARD_CODECS, *_ARROW_CODECS, ".zip"):
        read = getattr(stream, "read1", stream.read)
        blocks = iter(lambda: read(BLOCK), b"")
        return (blocks if live else _gathered(blocks)), name

    watched = _Watched(stream)

    def guarded(action: Callable[[], Any]) -> Any:
        try:
            return action()
        except Broken:
            raise
        except Exception as error:  # Each decompressor has errors of its own.
            if watched.failure:
                raise watched.failure from None
            raise Broken(f"the {suffix} data is cut off or damaged ({error}). Fetch the file again") from None

    if suffix == ".zip":
        member = guarded(lambda: _only_member(watched, cleanup))
        name, read = member.name, member.read1
    elif suffix in _STANDARD_CODECS:
        read = import_module(_STANDARD_CODECS[suffix]).open(watched).read1
    else:
        read = import_module("pyarrow").CompressedInputStream(watched, _ARROW_CODECS[suffix]).read
    return _gathered(iter(lambda: guarded(lambda: read(BLOCK)), b"")), name


def _only_member(stream: _Watched, cleanup: ExitStack) -> Any:
    import shutil
    import tempfile
    import zipfile

    copy = cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115  A zip file's directory is at its end.
    shutil.copyfileobj(stream, copy)
    archive = zipfile.ZipFile(copy)
    names = [name for name in archive.namelist() if name.rpartition("/")[2][:1] not in ("", ".")]
    if len(names) != 1:
        raise Broken(f"the zip archive holds {len(names)} files, and only one can be read. Unpack it first")
    return archive.open(names[0])


def _gathered(blocks: Iterator[bytes]) -> Iterator[bytes]:
    parts, size = [], 0
    try:
        for block in blocks:
            parts.append(block)
            if (size := size + len(block)) >= BLOCK:
                yield b"".join(parts)
                parts, size = [], 0
    except Broken:
        if parts:
            yield b"".join(parts)
        raise
    if parts:
        yield b"".join(parts)


def as_utf8(blocks: Iterator[bytes], encoding: str | None) -> Iterator[bytes]:
    head = b""
    while head in _MARK_STARTS and (block := next(blocks, b"")):
        head += block
    for mark, marked_encoding in _BYTE_ORDER_MARKS.items():
        if head.startswith(mark):
            head, encoding = head[len(mark) :], marked_encoding
            break
    if encoding is None and head[:2].count(0) == 1:
        raise Broken("this looks like UTF-16 with no byte order mark. Set `encoding:` to utf-16-le or utf-16-be")
    blocks = chain([head], blocks)
    if encoding not in (None, "utf-8"):
        texts = codecs.iterdecode(blocks, encoding or "", "pointsmith.spoil")
        blocks = (text.encode("utf-8", "surrogateescape") for text in texts)
    try:
        yield from filter(None, blocks)
    except UnicodeError as error:
        raise Broken(f"the text is not {encoding} ({error}). Correct `encoding:`") from None

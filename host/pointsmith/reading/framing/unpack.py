"""From a stream as it is stored to blocks of plain bytes: decompressed, and recoded as UTF-8."""

import codecs
import os
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import chain
from typing import Any, BinaryIO

from pointsmith.reading.framing.compression import MAGIC_SIZE, Damaged, codec_of, decompressed
from pointsmith.reading.framing.settings import Compression

BLOCK = 2**20

_SUFFIXES = {".gz": "gzip", ".bz2": "bzip2", ".xz": "xz", ".zst": "zstd", ".lz4": "lz4", ".zip": "zip"}
_is_plain = re.compile(rb"(\xef\xbb\xbf)?\s*[{[]|[ -~]*\r?\n").match
"""The start of JSON, or a whole line of text."""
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


class Unpackable(Broken):
    """The input's compression is cut off or damaged."""


def unpacked(
    stream: BinaryIO, name: str, cleanup: ExitStack, *, compression: Compression, reads_bytes: bool, live: bool
) -> tuple[Iterator[bytes], str]:
    """The stream's blocks, and the name of what they hold. `live` hands on each read at once, however small."""
    read = getattr(stream, "read1", stream.read)
    blocks: Iterator[bytes] = iter(lambda: read(BLOCK), b"")
    codec: str | None = None if compression == "none" else compression
    if compression == "auto":
        head = b""
        # A live input may be quiet after its first message, however short.
        while len(head) < MAGIC_SIZE and not _is_plain(head) and (block := next(blocks, b"")):
            head += block
        blocks = chain([head] if head else [], blocks)
        # A browser or proxy may unpack a file and leave its name.
        named = None if _is_plain(head) else _SUFFIXES.get(os.path.splitext(name)[1].lower())
        codec = named if reads_bytes else codec_of(head) or named
    if codec == "zip":
        blocks, name = _only_member(blocks, cleanup)
    elif codec:
        blocks = _decompressed(blocks, codec)
    return (blocks if live else _gathered(blocks)), name


def _decompressed(blocks: Iterator[bytes], codec: str) -> Iterator[bytes]:
    try:
        yield from decompressed(blocks, codec)
    except Damaged as error:
        raise Unpackable(f"{error}. Fetch the file again") from None


def _only_member(blocks: Iterator[bytes], cleanup: ExitStack) -> tuple[Iterator[bytes], str]:
    import tempfile
    import zipfile

    def guarded(action: Callable[[], Any]) -> Any:
        try:
            return action()
        except Exception as error:  # Each of its decompressors has errors of its own.
            raise Unpackable(f"{Damaged('zip', error)}. Fetch the file again") from None

    copy = cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115  A zip file's directory is at its end.
    copy.writelines(blocks)
    archive = guarded(lambda: zipfile.ZipFile(copy))
    names = [name for name in archive.namelist() if name.rpartition("/")[2][:1] not in ("", ".")]
    if len(names) != 1:
        raise Broken(f"the zip archive holds {len(names)} files, and only one can be read. Unpack it first")
    member = guarded(lambda: archive.open(names[0]))
    return iter(lambda: guarded(lambda: member.read1(BLOCK)), b""), names[0]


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


def without_mark(head: bytes, encoding: str | None) -> tuple[bytes, str | None]:
    """What follows a byte order mark, and the encoding, which such a mark overrides."""
    for mark, marked_encoding in _BYTE_ORDER_MARKS.items():
        if head.startswith(mark):
            return head[len(mark) :], marked_encoding
    return head, encoding


def as_utf8(blocks: Iterator[bytes], encoding: str | None) -> Iterator[bytes]:
    head = b""
    while head in _MARK_STARTS and (block := next(blocks, b"")):
        head += block
    head, encoding = without_mark(head, encoding)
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

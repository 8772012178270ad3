"""Helpers for decoders of binary formats: values that JSON lacks, and unpacking within a limit."""

import bz2
import io
import lzma
import math
import zlib
from base64 import b64encode
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial
from struct import Struct
from typing import Any

from pointsmith.base.errors import Reject

__all__ = ["base64_text", "float32", "time_text", "unpacked"]

_EPOCH = datetime(1970, 1, 1)
_SINGLE = Struct("f")
_LARGEST_SINGLE_DIGITS = 3.4028e38
_TOO_LARGE = "the message unpacks to more than limits.message_size. Raise it if that is right"
_DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    "zlib": zlib.decompressobj,
    "gzip": lambda: zlib.decompressobj(16 + zlib.MAX_WBITS),
    "deflate": lambda: zlib.decompressobj(-zlib.MAX_WBITS),
    "bzip2": bz2.BZ2Decompressor,
    "xz": lzma.LZMADecompressor,
}


def float32(value: float) -> float:
    """A 32-bit float with the fewest digits that give it back: 21.3, and not 21.299999237060547."""
    if math.isfinite(value) and abs(value) < _LARGEST_SINGLE_DIGITS:
        packed = _SINGLE.pack(value)
        for spelling in "%.6g", "%.7g", "%.8g", "%.9g":
            if _SINGLE.pack(short := float(spelling % value)) == packed:
                return short
    return value


def base64_text(data: bytes) -> str:
    """Bytes as a decoded message holds them."""
    return b64encode(data).decode()


def time_text(count: int, digits: int, zone: str = "Z") -> str:
    """ISO 8601 with every digit, for a count of milliseconds (3), microseconds (6) or nanoseconds (9) since 1970."""
    seconds, fraction = divmod(count, 10**digits)
    try:
        whole = (_EPOCH + timedelta(0, seconds)).isoformat()
    except OverflowError:
        raise Reject(f"the time stamp {count} is outside the years 1 to 9999. Is it in another unit?") from None
    return f"{whole}.{str(fraction).zfill(digits)}{zone}" if fraction else whole + zone


def unpacked(data: bytes, codec: str, most: int) -> bytes:
    """Raises `Reject` if it is damaged or gives over `most` bytes.

    The codec is zlib, gzip, deflate (with no header), bzip2, xz, zstd or snappy (one block).
    """
    try:
        result = {"zstd": _from_zstd, "snappy": _from_snappy}.get(codec, partial(_from_stream, codec))(data, most)
    except (zlib.error, lzma.LZMAError, OSError) as error:
        raise Reject(f"the {codec} data is damaged ({error})") from None
    if len(result) > most:
        raise Reject(_TOO_LARGE)
    return result


def _from_stream(codec: str, data: bytes, most: int) -> bytes:
    decompressor = _DECOMPRESSORS[codec]()
    result: bytes = decompressor.decompress(data, most + 1)
    if not decompressor.eof and len(result) <= most:
        raise Reject(f"the {codec} data is cut short")
    return result


def _from_zstd(data: bytes, most: int) -> bytes:
    import pyarrow as pa

    result = io.BytesIO()
    with pa.CompressedInputStream(pa.BufferReader(data), "zstd") as stream:
        while result.tell() <= most and (chunk := stream.read(2**16)):
            result.write(chunk)
    return result.getvalue()


def _from_snappy(data: bytes, most: int) -> bytes:
    import pyarrow as pa

    size = 0  # A block starts with it, as a varint.
    for at, byte in enumerate(data[:5]):
        size |= (byte & 0x7F) << 7 * at
        if byte < 0x80:
            break
    if size > most:
        raise Reject(_TOO_LARGE)
    return bytes(pa.decompress(data, size, "snappy", asbytes=True))

"""Undoes a response's Content-Encoding. httpx stops at the end of the first member, and accepts a cut-off one."""

from collections.abc import Iterator
from itertools import chain

import httpx

from pointsmith.kit.http.errors import HttpError
from pointsmith.reading.framing.compression import Damaged, decompressed

_CODECS = {"gzip": "gzip", "x-gzip": "gzip", "deflate": "deflate", "zstd": "zstd"}


def codings_of(response: httpx.Response) -> list[str]:
    """In the order in which the server applied them."""
    return [name.lower() for name in response.headers.get_list("content-encoding", split_commas=True)]


def decoded(response: httpx.Response) -> Iterator[bytes]:
    codings = codings_of(response)
    if "br" in codings:  # Sent only if the job's `headers` ask for it. httpx reads it if brotli is installed.
        yield from response.iter_bytes()
        return
    blocks = response.iter_raw()
    try:
        for codec in filter(None, map(_CODECS.get, reversed(codings))):
            blocks = _inflated(blocks) if codec == "deflate" else decompressed(blocks, codec)
        yield from blocks
    except Damaged as error:
        cause = f"the response is not compressed as its Content-Encoding says: {error}."
        raise HttpError(response.url, cause) from None


def _inflated(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """HTTP's deflate has zlib's header (RFC 1950), which some servers leave out."""
    head = b""
    while len(head) < 2 and (block := next(blocks, b"")):
        head += block
    has_header = len(head) > 1 and head[0] & 0x0F == 8 and int.from_bytes(head[:2]) % 31 == 0
    yield from decompressed(chain([head], blocks), "zlib" if has_header else "deflate")

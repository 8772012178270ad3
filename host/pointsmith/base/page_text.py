"""How a page of `Pages` is saved. docs/reference/store-format.md describes both forms."""

from binascii import a2b_base64, b2a_base64
from itertools import accumulate, pairwise
from typing import Any

import pyarrow as pa
import ujson

_CODEC = "zstd"
_LONGEST_PLAIN = 2**14


def encode_page(page: dict[str, Any]) -> str:
    """One that is large or has bytes is compressed, since the journal and the store each write it."""
    binary = {key: value for key, value in page.items() if type(value) is bytes}
    others = {key: value for key, value in page.items() if type(value) is not bytes} if binary else page
    text = ujson.dumps(others, escape_forward_slashes=False)
    if not binary and len(text) <= _LONGEST_PLAIN:
        return text
    index = ujson.dumps([list(binary), list(map(len, binary.values()))], escape_forward_slashes=False)
    whole = b"".join([f"{text}\n{index}\n".encode(), *binary.values()])
    return b2a_base64(pa.compress(whole, _CODEC), newline=False).decode()


def decode_page(text: str) -> dict[str, Any]:
    if text.startswith("{"):
        return dict(ujson.loads(text))
    others, index, data = pa.input_stream(pa.py_buffer(a2b_base64(text)), _CODEC).read().split(b"\n", 2)
    keys, sizes = ujson.loads(index)
    values = [data[start:end] for start, end in pairwise(accumulate(sizes, initial=0))]
    return {**ujson.loads(others), **dict(zip(keys, values, strict=True))}

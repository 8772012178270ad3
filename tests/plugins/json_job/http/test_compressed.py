import gzip
import zlib

import pyarrow as pa
import pytest

from tests.support.http import Reply

LINES = [b'{"n": %d}\n' % number for number in range(3)]
ROWS = [{"n": number} for number in range(3)]
CODINGS = [
    ("gzip", gzip.compress),
    ("X-GZIP", gzip.compress),
    ("deflate", zlib.compress),
    ("deflate", lambda data: zlib.compress(data, wbits=-15)),
    ("zstd", lambda data: pa.compress(data, "zstd", asbytes=True)),
    ("deflate, gzip", lambda data: gzip.compress(zlib.compress(data))),
]


@pytest.mark.parametrize(("coding", "pack"), CODINGS)
def test_every_member_of_an_encoded_response_is_read(poll, web, coding, pack):
    web.routes["/"] = Reply(b"".join(map(pack, LINES)), headers={"Content-Encoding": coding})
    result = poll(url=web.url)
    assert (result.messages, result.failures) == (ROWS, [])


@pytest.mark.parametrize("missing", [1, 4, 8])
@pytest.mark.parametrize(("coding", "pack"), CODINGS)
def test_an_encoded_response_without_its_end_gives_an_error_and_no_messages(poll, web, coding, pack, missing):
    web.routes["/"] = Reply(pack(b"".join(LINES))[:-missing], headers={"Content-Encoding": coding})
    result = poll(url=web.url)
    assert result.messages == [] and "cut off" in result.failures[0]


def test_a_packed_body_needs_no_header_or_extension_and_fails_the_run_if_it_is_cut(poll, web):
    web.routes["/"] = packed = b"".join(map(gzip.compress, LINES))
    assert poll(url=web.url).messages == ROWS
    web.routes["/"] = packed[:-8]
    assert "cut off" in poll(url=web.url).failures[0]

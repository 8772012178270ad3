import gzip
import random
import zlib

import pyarrow as pa
import pytest

from pointsmith import Limits
from pointsmith_plugins.webhook import bodies

ONE, TWO = b'{"a": 1}', b'{"a": 2}'
LINES = ONE + b"\n" + TWO


def test_a_body_is_one_value_or_several(listen):
    hook = listen()
    pretty = b'{\n  "a": [\n    1\n  ]\n}'
    for body, messages in {
        ONE + b"\r\n": [ONE],
        b"\xef\xbb\xbf" + ONE: [ONE],
        ONE.decode().encode("utf-16"): [ONE],
        pretty: [pretty],
        b"[1, 2]": [b"[1, 2]"],
        LINES: [ONE, TWO],
        ONE + b"\r\n\r\n" + TWO + b"\r\n": [ONE, TWO],
        ONE + TWO: [ONE, TWO],
        ONE + b"\n{oops\n" + TWO: [ONE, b"{oops", TWO],
        b"": [],
        b" \n": [],
    }.items():
        hook.writes.clear()
        assert hook.post("/", body).status == 202
        assert [payload.strip() for payload in hook.payloads] == messages, body
    assert hook.skipped == {"empty requests": 2}


def test_each_takes_an_arrays_elements_with_their_envelope_and_the_requests_details(listen):
    hook = listen(path="/in", each="/items", keep=["/site"])
    body = b'{"items": [%b, %b], "site": "north"}' % (ONE, TWO)
    assert hook.post("/in/hall%201/pumps?event=up", body, {"X-Line": "7"}).status == 202
    assert hook.payloads == [ONE, TWO]
    for batch in hook.batches:
        assert (batch.topic, batch.params, batch.envelope) == ("hall 1/pumps", {"event": "up"}, b'{"site":"north"}')
        assert batch.headers == [{"x-line": "7"}] * len(batch)


def test_a_document_that_breaks_off_is_kept_whole_in_its_reject(listen):
    hook = listen(each="", format="document")
    body = b"[%b, {oops}, %b]" % (ONE, b", ".join([TWO] * 2000))
    assert hook.post("/", body).status == 202
    assert hook.batches[-1].faults
    assert hook.payloads[-1] == body


def test_compressed_bodies_are_unpacked_by_their_header_or_their_first_bytes(listen):
    hook = listen()
    zstd = pa.compress(LINES, "zstd", asbytes=True)
    packed = {"gzip": gzip.compress(LINES), "deflate": zlib.compress(LINES), "zstd": zstd}
    for encoding, body in [*packed.items(), ("", packed["gzip"]), ("", zstd)]:
        assert hook.post("/", body, {"Content-Encoding": encoding} if encoding else {}).status == 202
    assert hook.payloads == [ONE, TWO] * 5
    assert hook.post("/", packed["gzip"][:-9]).status == 400
    assert hook.post("/", LINES, {"Content-Encoding": "br"}).status == 415
    assert len(hook.payloads) == 10


def test_other_decoders_get_the_body_as_it_was_sent(listen):
    hook, sent = listen(decode="bytes"), [b"\n\x00\xff\n{} ", gzip.compress(ONE)]
    for body in sent:
        hook.post("/", body)
    hook.post("/", gzip.compress(ONE), {"Content-Encoding": "gzip"})
    assert hook.payloads == [*sent, ONE]


def test_too_large_is_413_however_it_comes(listen, monkeypatch):
    hook = listen(limits=Limits(message_size=1000))
    large = b'"%b"' % (b"x" * 999)
    for body in large, iter([large[:600], large[600:]]), gzip.compress(large * 100):
        reply = hook.post("/", body)
        assert (reply.status, "limits.message_size (1,000 bytes)" in reply.text) == (413, True)
    monkeypatch.setattr(bodies, "_MOST_OVERHEAD", 10_000)
    assert hook.post("/", b"1\n" * 400).status == 413
    assert hook.post("/", large[:-2] + b'"').status == 202
    assert len(hook.payloads) == 1


@pytest.mark.parametrize("settings", [{}, {"each": "/items"}])
def test_a_mutated_body_costs_only_itself(listen, settings):
    hook, chance = listen(**settings), random.Random(17)
    valid = b'{"items": [%b, %b]}\n' % (ONE, TWO) * 2
    for _ in range(150):
        body = bytearray(chance.choice([valid, gzip.compress(valid, mtime=0)]))
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(body))
            body[at : at + chance.randint(0, 4)] = chance.randbytes(chance.randint(0, 2))
        before = len(hook.payloads)
        status = hook.post("/", bytes(body)).status
        assert (status, len(hook.payloads) > before) in ((202, True), (400, False)), body

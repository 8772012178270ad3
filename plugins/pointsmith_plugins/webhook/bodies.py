"""Cuts a request's body into messages."""

import json
from collections.abc import Iterator
from dataclasses import replace
from io import BytesIO
from itertools import groupby

from pointsmith import Batch, Limits, Run
from pointsmith.reading.framing import Damaged, Framing, codec_of, decompressed, read_batches
from pointsmith_plugins.webhook.requests import Refused, Request, too_large

_CODECS = {"gzip": "gzip", "x-gzip": "gzip", "deflate": "zlib", "zstd": "zstd"}
_SMALL_BODY = 2**16
_MESSAGE_OVERHEAD, _MOST_OVERHEAD = 256, 2**27
"""Each message is kept with its request's details, so a body of very many tiny ones takes far more than its size."""


class Bodies:
    def __init__(self, framing: Framing, limits: Limits) -> None:
        self._compression, self._limits = framing.compression, limits
        self._framing = framing.model_copy(update={"compression": "none"})
        self._is_default = framing.each is None and not (framing.format or framing.as_array or framing.encoding)
        self._count = 0

    def batches(self, request: Request, run: Run) -> list[Batch]:
        """Raises `Refused` for a body that cannot be unpacked. One that is not JSON gives a reject."""
        body = self._unpacked(request, run)
        reads_json = run.reads_json_from(request.topic)
        self._count += 1
        if self._is_default and body and (not reads_json or _is_one_value(body)):
            # The usual request. The framer would give the same, at several times the cost.
            batch = Batch(
                payloads=[body.strip() if reads_json else body],
                origin=request.path,
                unit="request",
                places=[self._count],
                topic=request.topic,
                params=request.query,
                headers=[request.headers],
            )
            return [batch]
        return list(self._framed(request, body, reads_json))

    def _unpacked(self, request: Request, run: Run) -> bytes:
        if request.content_encoding not in ("", "identity"):
            if not (codec := _CODECS.get(request.content_encoding)):
                raise Refused(415, "the Content-Encoding is not gzip, deflate or zstd")
        elif self._compression == "auto":
            codec = codec_of(request.body)
            codec = None if codec and run.reads_bytes(request.topic) else codec
        else:
            codec = None if self._compression == "none" else self._compression
        if not (codec and request.body):
            return request.body
        plain = bytearray()
        try:
            for block in decompressed([request.body], codec):
                plain += block
                if len(plain) > self._limits.message_size:
                    raise too_large(self._limits.message_size)
        except Damaged:
            raise Refused(400, f"the body's {codec} data is cut off or damaged") from None
        return bytes(plain)

    def _framed(self, request: Request, body: bytes, reads_json: bool) -> Iterator[Batch]:
        origin, count = f"{request.path}, request {self._count}", 0
        overhead = _MESSAGE_OVERHEAD + len(str((request.path, request.query, request.headers)))
        for batch in read_batches(
            BytesIO(body), self._framing, origin=origin, name="-", limits=self._limits, reads_json=reads_json
        ):
            if (count := count + len(batch)) * overhead > _MOST_OVERHEAD:
                raise Refused(413, "the body holds too many messages. Send them in several requests")
            if batch.receipt and not body.rstrip().endswith(batch.payloads[-1].rstrip() or b"\n"):
                # The rest cannot be cut into messages, and the sender will not keep it. So the reject does.
                batch.payloads = [*batch.payloads[:-1], body]
            headers = [request.headers] * len(batch)
            yield replace(batch, sequences=(), receipt=None, topic=request.topic, params=request.query, headers=headers)


def joined(batches: list[Batch]) -> Iterator[Batch]:
    """Joins neighbouring requests of one message each, since the host's work goes by the batch."""
    for _, alike in groupby(batches, _kind):
        first, *others = alike
        if others:
            every = first, *others
            first = replace(
                first,
                payloads=[each.payloads[0] for each in every],
                sequences=(),
                places=[each.places[0] for each in every],
                headers=[each.headers[0] for each in every],
            )
        yield first


def _kind(batch: Batch) -> object:
    return (batch.origin, batch.params) if batch.unit == "request" else batch


def _is_one_value(body: bytes) -> bool:
    if len(body) > _SMALL_BODY:
        return False
    try:
        json.loads(body.decode())
    except (ValueError, RecursionError):
        return False
    return True

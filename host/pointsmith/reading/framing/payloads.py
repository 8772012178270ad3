"""Unpacks messages that arrive one by one, as from a broker: each is decompressed, and recoded as UTF-8."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from pointsmith.api.message import Batch
from pointsmith.api.settings import Limits
from pointsmith.base.errors import Reject
from pointsmith.reading.framing.compression import Damaged, codec_of, decompressed
from pointsmith.reading.framing.settings import Packing
from pointsmith.reading.framing.unpack import without_mark

_PART_BYTES = 2**23
"""A batch is split at this size, as a few kilobytes of payloads can unpack to gigabytes."""
_PER_MESSAGE = ("sequences", "places", "times", "keys", "headers")


def unpack_batch(
    batch: Batch,
    packing: Packing,
    limits: Limits,
    *,
    reads_bytes: bool,
    receipt_of: Callable[[int, int], Any] | None = None,
) -> Iterator[Batch]:
    """The batch with plain payloads. One that cannot be unpacked stays as it came, and is a fault.

    A batch that grows large comes in parts. `receipt_of(start, stop)` gives the receipt for those of its messages.
    """
    detects = packing.compression == "auto" and not reads_bytes
    forced = None if packing.compression in ("auto", "none") else packing.compression
    if not (batch.payloads and (forced or packing.encoding or (detects and any(map(codec_of, batch.payloads))))):
        yield batch
        return
    payloads: list[bytes] = []
    faults: dict[int, str] = {}
    start = size = 0
    for index, payload in enumerate(batch.payloads):
        try:
            if index in batch.faults:
                raise Reject(batch.faults[index])
            payload = _plain(payload, codec_of(payload) if detects else forced, packing.encoding, limits.message_size)
        except Reject as reject:
            faults[index - start] = reject.reason
        payloads.append(payload)
        size, stop = size + len(payload), index + 1
        if size >= _PART_BYTES or stop == len(batch):
            details = {name: getattr(batch, name)[start:stop] for name in _PER_MESSAGE}
            receipt = receipt_of(start, stop) if receipt_of and len(payloads) < len(batch) else batch.receipt
            yield replace(batch, payloads=payloads, faults=faults, receipt=receipt, **details)
            payloads, faults, start, size = [], {}, stop, 0


def was_left_packed(stage: str, payload: bytes) -> bool:
    """Whether a reject holds its payload as it came, so that a replay has to unpack it. Text is never recoded twice."""
    return stage == "read" or (stage == "decode" and payload.decode(errors="ignore").encode() != payload)


def _plain(payload: bytes, codec: str | None, encoding: str | None, largest: int) -> bytes:
    if codec:
        payload = _decompress(payload, codec, largest)
    if encoding:
        text, encoding = without_mark(payload, encoding)
        try:
            payload = text.decode(encoding or "").encode()
        except UnicodeError as error:
            raise Reject(f"the text is not {encoding} ({error}). Correct the source's `encoding:`") from None
    return payload


def _decompress(payload: bytes, codec: str, largest: int) -> bytes:
    plain = bytearray()
    try:
        for block in decompressed([payload], codec):
            plain += block
            if len(plain) > largest:
                raise Reject(
                    f"the {codec} message unpacks to more than limits.message_size ({largest:,} bytes). Raise the limit"
                )
    except Damaged as error:
        raise Reject(f"{error}. If it is not {codec}, set the source's `compression:`") from None
    return bytes(plain)

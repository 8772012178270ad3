"""Raw messages as the journal holds them: in the inbox, and beside a commit's records, for a sink that refuses one."""

import json
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, chain, islice, pairwise
from typing import Any

import ujson

from pointsmith.api.message import Batch
from pointsmith.base.headers import unnumbered
from pointsmith.base.secrets import is_secret_name, redact
from pointsmith.journal import frames
from pointsmith.records.kinds import parse_values
from pointsmith.records.values import to_json

_NUMBERS = ("sequences", "places", "times")


def pack_messages(batches: Sequence[Batch]) -> bytes:
    """Without their receipts. An envelope that several batches share is kept once."""
    envelopes = {envelope: number for number, envelope in enumerate({batch.envelope for batch in batches} - {None})}
    pieces: list[Any] = [*envelopes, *chain.from_iterable(batch.payloads for batch in batches)]
    header = {
        "envelopes": len(envelopes),
        "lengths": list(map(len, pieces)),
        "batches": [_describe(batch, envelopes) for batch in batches],
    }
    text = ujson.dumps(header, escape_forward_slashes=False)
    return frames.join([frames.compress(text.encode()), frames.compress_joined(pieces)])


def unpack_messages(blob: bytes | memoryview) -> list[Batch]:
    return decode_messages(*map(frames.decompress, frames.split(blob)))


def decode_messages(text: bytes, data: bytes) -> list[Batch]:
    header = json.loads(text)
    pieces = (data[start:stop] for start, stop in pairwise(accumulate(header["lengths"], initial=0)))
    envelopes = list(islice(pieces, header["envelopes"]))
    return [_restore(fields, list(islice(pieces, fields.pop("count"))), envelopes) for fields in header["batches"]]


def key_as_text(key: bytes | None) -> str | None:
    """Latin-1 gives every byte a character, so that JSON can hold any key."""
    return None if key is None else key.decode("latin-1")


def key_as_bytes(text: str | None) -> bytes | None:
    return None if text is None else text.encode("latin-1")


def without_credentials(batch: Batch) -> Batch:
    """For messages that are kept or shown. It changes the batch, so give it a slice."""
    batch.headers = [
        headers and {name: _hidden(value) for name, value in headers.items() if not _is_credential(name)}
        for headers in batch.headers
    ]
    batch.params = {name: _hidden(value) for name, value in batch.params.items()}
    return batch


@lru_cache(maxsize=1024)
def _is_credential(header: str) -> bool:
    return is_secret_name(unnumbered(header))


def _hidden(value: Any) -> Any:
    return redact(value) if isinstance(value, str) else value


def _describe(batch: Batch, envelopes: dict[Any, int]) -> dict[str, Any]:
    fields: dict[str, Any] = {
        "count": len(batch.payloads),
        "origin": redact(batch.origin),
        "topic": batch.topic,
        "sequences": _first_or_all(batch.sequences),
        "places": _first_or_all(batch.places),
        "times": _first_or_all(batch.times),
    }
    if batch.stream or batch.retained or batch.unit != "message":
        fields |= {"stream": batch.stream, "unit": batch.unit, "retained": batch.retained}
    if batch.watermark is not None:
        fields["watermark"] = batch.watermark
    if batch.keys:
        fields["keys"] = list(map(key_as_text, batch.keys))
    if batch.headers:
        fields["headers"] = [headers and dict(headers) for headers in batch.headers]
    if batch.envelope is not None:
        fields["envelope"] = envelopes[batch.envelope]
    if batch.params:
        fields["params"] = to_json(dict(batch.params))
    if batch.repeats:
        fields["repeats"] = [sequence for sequence in batch.sequences if sequence in batch.repeats]
    if batch.faults:
        fields["faults"] = [(index, redact(reason)) for index, reason in batch.faults.items()]
    return fields


def _first_or_all(numbers: Sequence[int]) -> int | list[int]:
    return numbers.start if type(numbers) is range and numbers.step == 1 else list(numbers)


def _restore(fields: dict[str, Any], payloads: list[bytes], envelopes: list[bytes]) -> Batch:
    for name in _NUMBERS:
        if isinstance(first := fields[name], int):
            fields[name] = range(first, first + len(payloads))
    readers: dict[str, Any] = {
        "keys": lambda keys: list(map(key_as_bytes, keys)),
        "envelope": envelopes.__getitem__,
        "params": parse_values,
        "faults": dict,
        "repeats": frozenset,
    }
    return Batch(payloads=payloads, **fields | {name: readers[name](fields[name]) for name in readers.keys() & fields})

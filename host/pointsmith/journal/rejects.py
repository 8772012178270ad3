"""A reject: a message that gave no records, or whose records a sink refused, with all that a replay needs."""

from dataclasses import dataclass, field
from typing import Any

from pointsmith.api.message import Batch
from pointsmith.base.errors import encodable
from pointsmith.base.secrets import redact

REPLAY_MARK = "#replay-"
"""A replayed message has a stream of its own: its first stream's name, this, and a hash."""

_LONGEST_REASON = 4000


@dataclass(kw_only=True)
class Rejected:
    raw: bytes
    origin: str
    """The file and line, or the topic and offset."""
    stage: str
    """read, topic, decode, schema, process or sink."""
    reason: str
    time: int
    """The message's `input.Time`."""
    stream: str
    sequence: int
    metadata: dict[str, Any]
    """The rest of its batch, as JSON values."""
    sink: str | None = None
    refused: dict[str, Any] | None = None
    """Which of its records the sink refused."""
    id: int | None = None

    # These are not stored.
    message: int = field(default=0, compare=False)
    pointer: str | None = None
    file: str | None = None
    line: int | None = None
    column: int | None = None

    @classmethod
    def of(cls, batch: Batch, index: int, time: int, *, reason: str, **cause: Any) -> "Rejected":
        if cause.get("line") and not cause.get("file"):
            line = cause["line"] + (batch.places[index] - 1 if batch.unit == "line" else 0)
            reason = f"line {line}, column {cause.get('column') or 1}: {reason}"
        key = batch.keys[index] if batch.keys else None
        metadata = {
            "origin": redact(batch.origin),
            "unit": batch.unit,
            "place": batch.places[index],
            "topic": batch.topic,
            "retained": batch.retained,
            "key": _as_text(key),
            "headers": dict(batch.headers[index] or {}) if batch.headers else {},
            "envelope": _as_text(batch.envelope),
            "params": dict(batch.params),
        }
        return cls(
            raw=bytes(batch.payloads[index]),
            origin=cls.place(batch, index),
            reason=printable(reason[:_LONGEST_REASON]),
            time=time,
            stream=batch.stream,
            sequence=batch.sequences[index],
            metadata=metadata,
            **cause,
        )

    @staticmethod
    def place(batch: Batch, index: int) -> str:
        return printable(f"{batch.origin}, {batch.unit} {batch.places[index]}")

    def as_batch(self, stream: str = "") -> Batch:
        """The message as it first arrived."""
        metadata = self.metadata
        return Batch(
            payloads=[self.raw],
            stream=stream,
            sequences=[self.sequence],
            times=[self.time],
            places=[metadata["place"]],
            keys=[_as_bytes(metadata["key"])],
            headers=[metadata["headers"]],
            envelope=_as_bytes(metadata["envelope"]),
            receipt=self,
            **{name: metadata[name] for name in ("origin", "unit", "topic", "retained", "params")},
        )


def printable(text: str) -> str:
    """Without secrets, and without the halves of surrogate pairs that no file or terminal takes."""
    return encodable(redact(text))


def _as_text(data: bytes | None) -> str | None:
    """Latin-1 gives every byte a character, so that JSON can hold any key."""
    return None if data is None else data.decode("latin-1")


def _as_bytes(text: str | None) -> bytes | None:
    return None if text is None else text.encode("latin-1")

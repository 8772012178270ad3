"""A reject: a message that gave no records, or whose records a sink refused, with all that a replay needs."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from pointsmith.api.message import Batch
from pointsmith.base.errors import encodable
from pointsmith.base.secrets import redact
from pointsmith.journal.messages import key_as_bytes, key_as_text
from pointsmith.records.batch import TIME
from pointsmith.records.kinds import parse_values
from pointsmith.records.values import to_json

REPLAY_MARK = "#replay-"
"""A replayed message has a stream of its own: its first stream's name, this, and a hash."""

REJECT_SCHEMA = pa.schema(
    {
        "id": pa.int64(),
        "time": TIME,
        **dict.fromkeys(("origin", "stage", "reason", "sink"), pa.string()),
        "raw": pa.large_binary(),
        **dict.fromkeys(("metadata", "refused", "stream"), pa.string()),
        **dict.fromkeys(("sequence", "message"), pa.int64()),
    }
)

_AS_JSON = ("metadata", "refused")
_LONGEST_REASON = 4000


@dataclass(kw_only=True)
class Rejected:
    """A message that gave no records, or some of whose records a sink refused, and why."""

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
            "key": key_as_text(key),
            "headers": dict(batch.headers[index] or {}) if batch.headers else {},
            "envelope": key_as_text(batch.envelope),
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

    @property
    def size(self) -> int:
        """About how many bytes it takes in the store."""
        return len(self.raw) + len(self.reason) + len(self.metadata["envelope"] or "") + 200

    def redacted(self) -> "Rejected":
        """For one that was made on another machine, which does not know the job's secrets."""
        metadata = self.metadata | {"origin": printable(self.metadata["origin"])}
        return replace(self, origin=printable(self.origin), reason=printable(self.reason), metadata=metadata)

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
            keys=[key_as_bytes(metadata["key"])],
            headers=[metadata["headers"]],
            envelope=key_as_bytes(metadata["envelope"]),
            receipt=self,
            **{name: metadata[name] for name in ("origin", "unit", "topic", "retained", "params")},
        )


def printable(text: str) -> str:
    """Without secrets, and without the halves of surrogate pairs that no file or terminal takes."""
    return encodable(redact(text))


def rejects_to_table(rejects: Sequence[Rejected]) -> pa.Table:
    columns = {name: [getattr(reject, name) for reject in rejects] for name in REJECT_SCHEMA.names}
    for name in _AS_JSON:
        # DuckDB refuses JSON that holds half a surrogate pair.
        columns[name] = [value and to_json(value).encode(errors="replace").decode() for value in columns[name]]
    return pa.table(columns, REJECT_SCHEMA)


def rejects_from_table(table: pa.Table) -> list[Rejected]:
    """It may lack `message`, which the store does not keep."""
    table = table.set_column(table.schema.get_field_index("time"), "time", table["time"].cast(pa.int64()))
    rows = table.to_pylist()
    return [Rejected(**row | {name: parse_values(row[name] or "null") for name in _AS_JSON}) for row in rows]

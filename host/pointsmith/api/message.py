"""Raw messages: in batches from a source, and one at a time for a processor."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(slots=True, kw_only=True, eq=False)
class Batch:
    """Consecutive messages from one place. A few thousand, or about 1 MiB, is a good size; the host joins small ones.

    A batch may be empty, to get its `receipt` back once all that came before it is committed.
    """

    payloads: Sequence[bytes]
    origin: str
    """The file, URL or partition, as users know it."""
    stream: str = ""
    """Names a sequence of messages that reads the same every time. Empty if the source has no position."""
    sequences: Sequence[int] = ()
    """Each message's rising number in the stream. Default: from 0, which does for a batch with no stream."""
    unit: str = "message"
    """What `places` count: "line", "offset", "element". Errors then say "pumps.jsonl, line 7"."""
    places: Sequence[int] = ()
    """Where users find each message. Default: `sequences`."""
    topic: str = ""
    retained: bool = False
    envelope: bytes | None = None
    """A JSON document that goes with every message: `input.Envelope`."""
    params: Mapping[str, Any] = field(default_factory=dict)
    """JSON values that go with every message, such as its list item. A fraction may be a `Decimal`."""
    times: Sequence[int] = ()
    """Each message's time stamp, in microseconds since 1970. Default: when the batch was read.

    The host moves equal times a microsecond apart.
    """
    watermark: int | None = None
    """The host sets it, from `Source.watermark`: these messages move the job's clock no further than this."""
    keys: Sequence[bytes | None] = ()
    headers: Sequence[Mapping[str, str] | None] = ()
    faults: Mapping[int, str] = field(default_factory=dict)
    """Why the source could not read a message, by its index. It becomes a reject with whatever payload it has."""
    repeats: Container[int] = ()
    """The sequences of messages that were given before in another stream, as by an earlier version of a file.

    Each is skipped, unless its records take their time from its arrival, which makes it a new reading.
    """
    receipt: Any = None
    """The source's own: it stays in the host, and comes back in `Progress`."""

    def __post_init__(self) -> None:
        self.sequences = self.sequences or range(len(self.payloads))
        self.places = self.places or self.sequences

    def __len__(self) -> int:
        return len(self.payloads)

    def slice(self, start: int, stop: int) -> "Batch":
        """A batch of the messages from `start` up to `stop`, with no receipt."""
        start, stop, _ = slice(start, stop).indices(len(self))
        # Spelt out, since `replace` is slow, and MQTT gives a batch for nearly every message.
        return Batch(
            payloads=self.payloads[start:stop],
            origin=self.origin,
            stream=self.stream,
            sequences=self.sequences[start:stop],
            unit=self.unit,
            places=self.places[start:stop],
            topic=self.topic,
            retained=self.retained,
            envelope=self.envelope,
            params=self.params,
            times=self.times[start:stop],
            watermark=self.watermark,
            keys=self.keys[start:stop],
            headers=self.headers[start:stop],
            faults={index - start: fault for index, fault in self.faults.items() if start <= index < stop},
            repeats=self.repeats,
        )


@dataclass(slots=True, kw_only=True)
class Message:
    """What a processor is given. The object is reused, so keep none of it beyond the call."""

    payload: bytes = b""
    data: Any = None
    """The decoded payload."""
    time: int = 0
    """The broker's time stamp, else when it was read, in microseconds since 1970."""
    origin: str = ""
    stream: str = ""
    sequence: int = 0
    topic: str = ""
    key: bytes | None = None
    headers: Mapping[str, str] | None = None
    retained: bool = False
    envelope: Any = None
    """Decoded, and shared by the messages of a batch: do not change it."""
    params: Mapping[str, Any] = field(default_factory=dict)
    """Here and in `envelope` a fraction is a float, from which `pointsmith.kit.exact` gets every digit back."""

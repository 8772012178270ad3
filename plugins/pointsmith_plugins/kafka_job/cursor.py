"""Turns one partition's messages into batches, a column at a time: `map` costs half of what a loop does."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

from confluent_kafka import Message

from pointsmith import Batch, Run
from pointsmith.kit import clock, headers_by_name
from pointsmith_plugins.kafka_job.positions import Partition, Position, known_epoch
from pointsmith_plugins.kafka_job.settings import KafkaSettings

_FRAMING = 5  # A zero byte, and the schema's id.
_PARTITION_STRIDE = 383  # Keeps partitions that are at like offsets apart within a millisecond.
_YEAR_10000 = 253_402_300_800_000


@dataclass
class Fetched:
    """What one poll brought from a partition."""

    messages: list[Any] = field(default_factory=list)
    log_end: int = 0
    at_end: bool = False
    """Whether the poll got as far as the partition's end, which is then `log_end`."""


@dataclass
class Cursor:
    partition: Partition
    position: Position
    """What follows all that was yielded."""
    end: float
    """The offset to stop at: infinite for a listener."""
    announced: bool = False
    """Whether a batch has carried a position to the journal, which saves a start even if no message follows."""
    ends_at_cut: bool = False
    """Whether `end` is where the log was cut back, so that what follows is another stream."""

    @property
    def finished(self) -> bool:
        return self.position.offset >= self.end

    def take(self, fetched: Fetched, settings: KafkaSettings, run: Run) -> Batch | None:
        messages, offsets, reached = self._unread(fetched.messages)
        # What lies before the log's end is transaction markers, aborted messages and compacted gaps.
        reached = max(reached, int(min(fetched.log_end, self.end)))
        epoch = max(self.position.epoch, last_epoch(messages))
        payloads: list[Any] = list(map(Message.value, messages))
        if tombstones := payloads.count(None):
            run.skip("tombstones", tombstones)
            kept = [payload is not None for payload in payloads]
            messages, offsets, payloads = (list(compress(each, kept)) for each in (messages, offsets, payloads))
        if self.announced and reached == self.position.offset:
            return None
        self.position, self.announced = self.position._replace(offset=reached, epoch=epoch), True

        if settings.schema_registry:
            payloads = [each[_FRAMING:] if len(each) >= _FRAMING and each[0] == 0 else each for each in payloads]
        keys = list(map(Message.key, messages))
        headers: list[Any] = list(map(Message.headers, messages))
        now = clock()
        times = [stamp * 1000 if 0 <= stamp < _YEAR_10000 else now for _, stamp in map(Message.timestamp, messages)]
        if settings.offset_reset == "last_n":
            # The host parts equal stamps in the order that it sees them, which differs between overlapping runs.
            first = self.partition.number * _PARTITION_STRIDE
            times = [time + (first + offset) % 1000 for time, offset in zip(times, offsets, strict=True)]
        return Batch(
            payloads=payloads,
            origin=str(self.partition),
            stream="" if settings.offset_reset == "last_n" else self.position.stream(self.partition),
            sequences=offsets,
            unit="offset",
            topic=self.partition.topic,
            times=times,
            keys=keys if keys.count(None) < len(keys) else (),
            headers=[_as_text(each) if each else None for each in headers] if any(headers) else (),
            receipt=(self.partition, self.position),
        )

    def _unread(self, messages: list[Any]) -> tuple[list[Any], Sequence[int], int]:
        """The messages from the position to the end, their offsets, and the offset that follows."""
        reached = self.position.offset
        offsets: list[Any] = list(map(Message.offset, messages))
        unbroken = range(reached, reached + len(messages))
        if unbroken.stop <= self.end and offsets == list(unbroken):
            return messages, unbroken, unbroken.stop
        unread = []
        for message, offset in zip(messages, offsets, strict=True):
            if offset >= self.end:
                reached = max(reached, int(self.end))
            elif offset >= reached:  # Else it was fetched twice, around a rebalance.
                unread.append(message)
                reached = offset + 1
        return unread, [message.offset() for message in unread], reached


def last_epoch(messages: list[Any]) -> int:
    return known_epoch(messages[-1].leader_epoch() if messages else None)


def _as_text(headers: list[tuple[str, bytes | None]]) -> dict[str, str]:
    return headers_by_name([(name, _header_text(name, value or b"")) for name, value in headers])


def _header_text(name: str, value: bytes) -> str:
    """Escapes would not give a schema's id back, since it may hold a backslash."""
    is_schema_id = name in ("__value_schema_id", "__key_schema_id")
    return value.hex() if is_schema_id else value.decode(errors="backslashreplace")

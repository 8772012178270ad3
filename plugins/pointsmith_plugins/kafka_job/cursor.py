"""Turns one partition's messages into batches."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pointsmith import Batch, Run
from pointsmith.toolkit.basics import clock
from pointsmith_plugins.kafka_job.positions import Partition, Position
from pointsmith_plugins.kafka_job.settings import KafkaSettings

_FRAMING = 5  # A zero byte, and the schema's id.
_YEAR_10000 = 253_402_300_800_000


@dataclass
class Cursor:
    partition: Partition
    position: Position
    """What follows all that was yielded."""
    end: float
    """The offset to stop at: infinite for a listener."""
    announced: bool = False
    """Whether a batch has carried a position to the store, which saves a start even if no message follows."""

    @property
    def finished(self) -> bool:
        return self.position.offset >= self.end

    def take(self, messages: Sequence[Any], settings: KafkaSettings, run: Run) -> Batch | None:
        """The only errors among the messages are the marks of the partition's end."""
        reached, end = self.position.offset, self.end
        kept, offsets, payloads = [], [], []
        for message in messages:
            offset = message.offset()
            if offset < reached:  # Fetched twice, around a rebalance.
                continue
            if offset >= end or message.error():
                # What lies between is transaction markers, aborted messages and compacted gaps.
                reached = max(reached, int(min(offset, end)))
                continue
            reached = offset + 1
            if (payload := message.value()) is None:
                run.skip("tombstones")
                continue
            kept.append(message)
            offsets.append(offset)
            payloads.append(payload)
        if self.announced and reached == self.position.offset:
            return None
        self.position, self.announced = self.position._replace(offset=reached), True

        if settings.schema_registry:
            payloads = [each[_FRAMING:] if len(each) >= _FRAMING and each[0] == 0 else each for each in payloads]
        keys = [message.key() for message in kept]
        headers = [message.headers() for message in kept]
        now = clock()
        return Batch(
            payloads=payloads,
            origin=str(self.partition),
            stream="" if settings.offset_reset == "last_n" else self.position.stream(self.partition),
            sequences=offsets,
            unit="offset",
            topic=self.partition.topic,
            times=[stamp * 1000 if 0 <= (stamp := each.timestamp()[1]) < _YEAR_10000 else now for each in kept],
            keys=keys if keys.count(None) < len(keys) else (),
            headers=[_as_text(each) if each else None for each in headers] if any(headers) else (),
            receipt=(self.partition, self.position),
        )


def _as_text(headers: list[tuple[str, bytes | None]]) -> dict[str, str]:
    return {name: (value or b"").decode(errors="backslashreplace") for name, value in headers}

"""For sinks that send messages: those of `app.Publish`, and other records in a format."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Literal, Self, TypeVar

from pydantic import Field, model_validator

from pointsmith.api.settings import JobContext, Settings
from pointsmith.api.sink import Refusal
from pointsmith.base.errors import JobError
from pointsmith.kit.batching import BatchingSink, Failure
from pointsmith.kit.placeholders import Placeholders, Scope, Template
from pointsmith.records import formats
from pointsmith.records.kinds import Publication, Record, Row
from pointsmith.records.values import check_topic

if TYPE_CHECKING:
    from pointsmith.records.batch import Records

__all__ = [
    "ID_HEADER",
    "BatchingSink",
    "BrokerSink",
    "Failure",
    "Outgoing",
    "Publishing",
    "PublishingSink",
    "TopicPublishing",
    "server_address",
]

ID_HEADER = "pointsmith-id"
"""The header in which a message has its `Outgoing.id`."""

_LOOPBACK = ("127.0.0.1", "::1", "0.0.0.0", "::")


def server_address(protocol: str, host: str, port: int) -> str:
    """For `JobContext.inputs`: one spelling for the usual names of a server."""
    host = host.lower().strip("[]").rstrip(".")
    return f"{protocol}://{'localhost' if host in _LOOPBACK else host}:{port}"


class Publishing(Settings):
    """The settings of a `PublishingSink` inherit it."""

    format: Literal["jsonl", "csv", "lineprotocol", "commands"] | None = Field(
        default=None, description="Sends the other kinds of record too, each as a message in this format."
    )


class TopicPublishing(Publishing):
    """The settings of a `BrokerSink` inherit it."""

    topic: Annotated[Template, Placeholders("FIELD")] | None = Field(
        default=None, description="With `format`: where those records go. It may name their fields, as ${entity}."
    )

    @model_validator(mode="after")
    def _format_goes_with_topic(self) -> Self:
        if (self.format is None) != (self.topic is None):
            raise ValueError(
                "`format` and `topic` go together, to send points and other records. With neither, the sink sends the "
                "messages of app.Publish, each to its own topic"
            )
        return self


@dataclass(frozen=True, slots=True)
class Outgoing:
    """A record as a message."""

    record: Record
    id: str
    """32 hexadecimal digits, the same whenever this record of this message is sent."""
    to: str
    """What `destination` gave."""
    payload: bytes
    key: bytes | None
    """For a record in a format: its entity, or a row's table."""
    retain: bool
    headers: Mapping[str, str]


P = TypeVar("P", bound=Publishing)
B = TypeVar("B", bound=TopicPublishing)


class PublishingSink(BatchingSink[P], ABC):
    """Turns records into messages, and has `send` send them in order, at least once."""

    publishes = True

    def __init__(self, settings: P, job: JobContext) -> None:
        super().__init__(settings, job)
        self.kinds = ["message"]
        if settings.format:
            self.kinds += ["point", "property", "event", *(["row"] if settings.format in ("jsonl", "csv") else [])]

    @abstractmethod
    def destination(self, record: Record) -> str:
        """Its topic or address. Raises ValueError to refuse it."""

    @abstractmethod
    def send(self, batch: Sequence[Outgoing]) -> Failure | None:
        """Returns once the server has them. Raises `Unavailable` if it may not."""

    def batches(self, messages: Iterable[Outgoing]) -> Iterable[Sequence[Outgoing]]:
        """What is sent together, and sent again after an outage."""
        return formats.blocks(messages, 2000)

    def scope(self, record: Record) -> Scope:
        """For a template that names the record's fields."""
        return Scope(now=self.job.now(), zone=self.job.timezone, record=record.as_json())

    def write(self, records: "Records") -> list[Refusal]:
        refusals: list[Refusal] = []
        for message, reason in self.deliver(self.batches(self._outgoing(records, refusals)), self.send):
            refusals.append(Refusal(message.record, reason))
        return refusals

    def _outgoing(self, records: "Records", refusals: list[Refusal]) -> Iterator[Outgoing]:
        lines = _lines(replace(records, messages=records.messages.slice(0, 0)), self.settings.format)
        ids = _Ids(self.job.name)
        for record in records:
            try:
                if isinstance(record, Publication):
                    id = ids.next(record, record.topic, record.payload)
                    parts = record.payload, record.key, record.retain, record.headers
                    yield Outgoing(record, id, self.destination(record), *parts)
                    continue
                if not isinstance(line := next(lines), str):
                    raise ValueError(f"the format {self.settings.format} cannot hold {line}")
                payload = line.removesuffix("\n").encode()
                key = (record.table if isinstance(record, Row) else record.entity).encode()
                yield Outgoing(record, ids.next(record, "", payload), self.destination(record), payload, key, False, {})
            except ValueError as error:
                refusals.append(Refusal(record, str(error)))


class BrokerSink(PublishingSink[B], ABC):
    """A `PublishingSink` whose messages go to topics. It refuses those for which `feeds_source` holds."""

    def __init__(self, settings: B, job: JobContext) -> None:
        super().__init__(settings, job)
        if settings.topic:
            example = "".join(part if isinstance(part, str) else "..." for part in settings.topic.parts)
            try:
                self.check_topic(example)
            except ValueError as error:
                raise JobError(f"{error}.") from None

    def check_topic(self, topic: str) -> None:
        """Raises ValueError for one that it must not send to. Extend it with the broker's own rules."""
        if not topic:
            raise ValueError("the topic is empty")
        check_topic(topic)
        if self.feeds_source(topic):
            raise ValueError(
                f"the job would consume its own output, as its source reads {topic!r}. "
                "Publish to another topic, or narrow the source's `topic`"
            )

    def destination(self, record: Record) -> str:
        if isinstance(record, Publication):
            topic = record.topic
        else:
            assert self.settings.topic
            is_fixed = not self.settings.topic.uses
            topic = self.settings.topic.render(Scope(now=0, zone=self.job.timezone) if is_fixed else self.scope(record))
        self.check_topic(topic)
        return topic


class _Ids:
    """By the record's origin and content, so that a mended script's other result is not taken for a repeat."""

    def __init__(self, job: str) -> None:
        self._job, self._message = job, -1
        self._seen: Counter[bytes] = Counter()

    def next(self, record: Record, topic: str, payload: bytes) -> str:
        if record.message != self._message:
            self._message, self._seen = record.message, Counter()
        content = hashlib.sha256(json.dumps([self._job, record.stream, record.sequence, topic]).encode() + payload)
        self._seen[digest := content.digest()] += 1
        content.update(b"%d" % self._seen[digest] + digest)
        return content.hexdigest()[:32]


def _lines(records: "Records", format: str | None) -> Iterator[object]:
    """Each record's text, or else what the format cannot hold."""
    if format == "commands":
        commands = (next(formats.commands([replace(record, command=None)])) for record in records)
        return (formats.Inexpressible(command.fault) if command.fault else command.text for command in commands)
    if format == "lineprotocol":
        return formats.protocol_lines(records)
    return formats.csv_lines(records) if format == "csv" else formats.json_lines(records)

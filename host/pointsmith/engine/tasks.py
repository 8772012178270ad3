"""What goes to a worker, and what comes back."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, pairwise
from struct import pack
from typing import Any

import pyarrow as pa

from pointsmith.api.cluster import RemotePayloads, StagedFile
from pointsmith.api.message import Batch
from pointsmith.base.times import iso, to_datetime
from pointsmith.engine.ticks import is_tick
from pointsmith.journal.rejects import REPLAY_MARK, Rejected
from pointsmith.records.arrays import compute, from_buffer, packed_integers
from pointsmith.records.batch import CODED, Records
from pointsmith.records.grouped import message_columns
from pointsmith.worker.traces import Trace
from pointsmith.worker.wire import StateChanges

Causes = dict[int, tuple[str, str]]
"""For messages that are rejected unseen: the stage and the reason."""


@dataclass(frozen=True)
class Span:
    """Messages `start` to `stop` of a batch."""

    batch: Batch
    start: int
    stop: int
    times: Sequence[int]
    """When each message of the batch arrived."""
    first_sequence: int | None = None
    """For a batch with no stream: where its messages start in the task's own."""

    def __len__(self) -> int:
        return self.stop - self.start

    def sequence(self, index: int) -> int:
        """The one that the records of the batch's message get."""
        return self.batch.sequences[index] if self.first_sequence is None else self.first_sequence + index

    def sequences(self) -> Sequence[int]:
        if self.first_sequence is None:
            return self.batch.sequences[self.start : self.stop]
        return range(self.first_sequence + self.start, self.first_sequence + self.stop)

    def arrivals(self) -> Sequence[int]:
        return self.times[self.start : self.stop]

    def messages(self) -> Batch:
        """As a batch of their own, with their arrival times."""
        batch = self.batch.slice(self.start, self.stop)
        batch.times = self.arrivals()
        return batch

    @property
    def size(self) -> int:
        if isinstance(payloads := self.batch.payloads, RemotePayloads):
            return payloads.size * len(self) // len(payloads)
        return sum(map(len, payloads[self.start : self.stop]))


@dataclass(frozen=True)
class Task:
    spans: list[Span]
    first: int
    """The number of its first message in the run."""
    stream: str = ""
    """The one that records get whose messages have none, so that sinks can drop their repeats too."""
    shows_decoded: bool = False
    """Whether its outcomes are to have `decoded`."""

    @cached_property
    def starts(self) -> list[int]:
        """The index in the task at which each span starts, and then the task's length."""
        return [0, *accumulate(map(len, self.spans))]

    def __len__(self) -> int:
        return self.starts[-1]

    @cached_property
    def messages(self) -> int:
        """How many are the source's, and no ticks."""
        return sum(len(span) for span in self.spans if not is_tick(span.batch))

    @cached_property
    def size(self) -> int:
        """The payloads' bytes."""
        return sum(span.size for span in self.spans)

    def span_number(self, index: int) -> int:
        return bisect_right(self.starts, index) - 1

    def locate(self, index: int) -> tuple[Span, int]:
        """A message's span, and its index in that span's batch."""
        number = self.span_number(index)
        return self.spans[number], self.spans[number].start + index - self.starts[number]

    def origin(self, message: int) -> str:
        """Where users find a message, by its number in the run."""
        span, index = self.locate(message - self.first)
        if is_tick(span.batch):
            return f"the clock, at {iso(to_datetime(span.times[index]))}"
        return Rejected.place(span.batch, index)

    def reject(self, index: int, **cause: Any) -> Rejected:
        span, at = self.locate(index)
        return Rejected.of(span.batch, at, span.times[at], message=self.first + index, **cause)

    def split(self, count: int) -> tuple["Task", "Task"]:
        """The first `count` messages, fewer than it has, and the rest."""
        number = self.span_number(count)
        span, at = self.locate(count)
        head = [replace(span, stop=at)] if at > span.start else []
        rest = [replace(span, start=at), *self.spans[number + 1 :]]
        return replace(self, spans=self.spans[:number] + head), replace(self, spans=rest, first=self.first + count)

    def isolate(self, index: int) -> list["Task"]:
        """The messages before this one, if any; this one alone; and those after it, if any."""
        *before, rest = self.split(index) if index else (self,)
        return [*before, *(rest.split(1) if len(rest) > 1 else (rest,))]

    def faults(self) -> Causes:
        """What the source could not read, by index in the task."""
        return {
            start + index - span.start: ("read", reason)
            for span, start in zip(self.spans, self.starts, strict=False)
            for index, reason in span.batch.faults.items()
            if span.start <= index < span.stop
        }

    def for_worker(self, without: set[int]) -> list[Batch]:
        """A message that the host has rejected has None for its payload, and so has a tick."""
        batches = [span.messages() for span in self.spans]
        for batch in batches:
            batch.stream = batch.stream.partition(REPLAY_MARK)[0]
            batch.payloads, batch.places = [None] if is_tick(batch) else list(batch.payloads), ()  # type: ignore[list-item]
        for index in without:
            number = self.span_number(index)
            batches[number].payloads[index - self.starts[number]] = None  # type: ignore[index]
        return batches

    @property
    def span_numbers(self) -> pa.Array:
        """That of each message's span."""
        return from_buffer(b"".join(pack("i", at) * len(span) for at, span in enumerate(self.spans)), pa.int32())

    def origin_columns(self) -> tuple[pa.DictionaryArray, pa.Array]:
        """Each message's stream and sequence."""
        streams = pa.array([span.batch.stream or self.stream for span in self.spans], CODED)
        sequences = b"".join(packed_integers(span.sequences()) for span in self.spans)
        return compute("take", streams, self.span_numbers), from_buffer(sequences, pa.int64())


@dataclass
class Outcome:
    """What became of a task's messages: their records, rejects and logs. Each is known by its number in the run."""

    task: Task
    records: Records
    rejects: list[Rejected]
    skips: list[tuple[int, str, int]] = field(default_factory=list)
    """Message, reason and count."""
    logs: list[tuple[int, str]] = field(default_factory=list)
    lines: dict[str, list[int]] = field(default_factory=dict)
    state: StateChanges = field(default_factory=dict)
    untransformed: Records | None = None
    """In a job with transforms: the records as its processors wrote them."""
    files: Sequence[StagedFile] = ()
    """Where a cluster's worker has staged the records, if it has."""
    traces: dict[int, Trace] = field(default_factory=dict)
    """By message, of those that a traced block took."""
    decoded: dict[int, str] = field(default_factory=dict)
    """By message, if the task asks: a binary payload's data, as a line of JSON for each value. It may be cut."""
    replies: list[tuple[str, bytes]] = field(default_factory=list)
    """The topics and payloads that decoders ask the source to send."""

    def counts(self) -> Sequence[int]:
        """Of each kind of record."""
        return self.records.counts()

    def records_by_span(self) -> Counter[int]:
        if len(self.task.spans) == 1:
            return Counter({0: len(self.records)})
        counts: Counter[int] = Counter()
        for chunk in (chunk for column in message_columns(self.records) for chunk in column.chunks if len(chunk)):
            # Records are in the order of their messages.
            messages = memoryview(chunk.buffers()[1])[8 * chunk.offset :][: 8 * len(chunk)].cast("q")
            bounds = (bisect_left(messages, self.task.first + start) for start in self.task.starts)
            for number, (start, stop) in enumerate(pairwise(bounds)):
                counts[number] += stop - start
        return counts


def spans_of(outcomes: Sequence[Outcome]) -> list[Span]:
    """Those that have messages."""
    return [span for outcome in outcomes for span in outcome.task.spans if len(span)]

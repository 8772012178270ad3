"""`tap`: shows a job's messages as they are committed. The run only leaves references, and never waits for a tap."""

import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from threading import Event, Lock
from typing import Any

import pyarrow as pa

from pointsmith.api.message import Batch
from pointsmith.base.errors import PointsmithError
from pointsmith.base.times import iso, read_iso, to_datetime, to_micros
from pointsmith.engine.tasks import Outcome
from pointsmith.engine.ticks import is_tick
from pointsmith.journal.messages import without_credentials
from pointsmith.journal.rejects import printable
from pointsmith.records.arrays import compute, from_numbers
from pointsmith.records.batch import Records
from pointsmith.worker.plan import topic_matches

_QUEUE_BYTES = 2**24
_MESSAGE_OVERHEAD = 300
_MESSAGES_AT_ONCE = 100
_MOST_RECORDS = 1000
_SHARE_OF_TIME = 0.1
"""A tap's thread competes with the run's for the interpreter, so it rests for the remainder."""
_POLL_SECONDS = 0.1


@dataclass(kw_only=True)
class Tapped:
    """A message, and what it became."""

    time: str
    """Of its arrival, in ISO 8601."""
    origin: str
    topic: str
    key: bytes | None
    headers: dict[str, str]
    retained: bool
    payload: bytes
    envelope: bytes | None = None
    params: dict[str, Any] = field(default_factory=dict)
    """A script has these two as `input.Envelope` and `input.Params`."""
    decoded: str | None = None
    """What a binary payload was decoded to: a line of JSON for each value."""
    records: list[dict[str, Any]] = field(default_factory=list)
    """The first 1,000, as `--format jsonl` prints them."""
    more_records: int = 0
    reject: dict[str, str] | None = None
    """Its `stage` and `reason`."""
    skipped: list[str] = field(default_factory=list)
    """Why it, or some of its values, gave no record."""
    logs: list[str] = field(default_factory=list)
    """What the script printed."""

    def as_batch(self) -> Batch:
        """The message as it arrived, to be run again."""
        return Batch(
            payloads=[self.payload],
            times=[to_micros(read_iso(self.time))],
            keys=[self.key],
            headers=[self.headers],
            **{name: getattr(self, name) for name in ("origin", "topic", "retained", "envelope", "params")},
        )


class Tap:
    def __init__(self) -> None:
        self._queue: deque[tuple[Outcome, int]] = deque()
        self._bytes = self._missed = 0
        self._lock, self._filled = Lock(), Event()

    def offer(self, outcome: Outcome) -> None:
        size = outcome.task.size + _MESSAGE_OVERHEAD * len(outcome.task)
        size += sum(table.get_total_buffer_size() for table in outcome.records.tables)
        with self._lock:
            self._queue.append((outcome, size))
            self._bytes += size
            while self._bytes > _QUEUE_BYTES and len(self._queue) > 1:
                self._missed += len(self._pop().task)
        self._filled.set()

    def read(self, topics: Sequence[str], stop: Event) -> Iterator[list[Tapped] | int]:
        """Messages, or how many were passed over because the reader fell behind. After a stop, what is queued."""
        started = time.thread_time()
        while not stop.is_set() or self._queue:
            self._filled.wait(_POLL_SECONDS)
            with self._lock:
                missed, self._missed = self._missed, 0
                outcome = self._pop() if self._queue else None
                if not self._queue:
                    self._filled.clear()
            if missed:
                yield missed
            for messages in describe(outcome, topics) if outcome else ():
                yield messages
                stop.wait((time.thread_time() - started) * (1 / _SHARE_OF_TIME - 1))
                started = time.thread_time()

    def _pop(self) -> Outcome:
        outcome, size = self._queue.popleft()
        self._bytes -= size
        return outcome


class Taps:
    """Those that are open on a job. They outlast its runs."""

    def __init__(self) -> None:
        self._open: list[Tap] = []

    def __bool__(self) -> bool:
        return bool(self._open)

    def offer(self, outcomes: Sequence[Outcome]) -> None:
        for tap in self._open.copy():
            for outcome in outcomes:
                tap.offer(outcome)

    @contextmanager
    def opened(self) -> Iterator[Tap]:
        self._open.append(tap := Tap())
        try:
            yield tap
        finally:
            self._open.remove(tap)


def describe(outcome: Outcome, topics: Sequence[str]) -> Iterator[list[Tapped]]:
    """Its messages on those topics, or all, in parts. There is at least one part, which may be empty."""
    if outcome.files:
        raise PointsmithError("This run's records stay on its cluster, so a tap cannot show them.")
    task = outcome.task
    wanted = (
        task.first + start + offset
        for span, start in zip(task.spans, task.starts, strict=False)
        if not topics or topic_matches(span.batch.topic, topics)
        for offset in range(len(span))
    )
    while True:
        numbers = list(islice(wanted, _MESSAGES_AT_ONCE))
        yield _describe(outcome, numbers) if numbers else []
        if len(numbers) < _MESSAGES_AT_ONCE:
            return


def _describe(outcome: Outcome, numbers: list[int]) -> list[Tapped]:
    messages = {number: _message(outcome, number) for number in numbers}
    wanted = from_numbers(numbers, pa.int64())
    tables = (table.filter(compute("is_in_meta_binary", table["message"], wanted)) for table in outcome.records.tables)
    for record in Records(*tables):
        if len((message := messages[record.message]).records) < _MOST_RECORDS:
            message.records.append(record.as_json())
        else:
            message.more_records += 1
    for reject in outcome.rejects:
        if reject.message in messages:
            messages[reject.message].reject = {"stage": reject.stage, "reason": reject.reason}
    for number, reason, _ in outcome.skips:
        if number in messages and reason not in messages[number].skipped:
            messages[number].skipped.append(reason)
    for number, text in outcome.logs:
        if number in messages:
            messages[number].logs.append(text)
    # A tick is no message, so it is shown only for what time has caused.
    return [
        each
        for number, each in messages.items()
        if each.records or each.reject or each.logs or not _is_tick(outcome, number)
    ]


def _is_tick(outcome: Outcome, number: int) -> bool:
    return is_tick(outcome.task.locate(number - outcome.task.first)[0].batch)


def _message(outcome: Outcome, number: int) -> Tapped:
    span, index = outcome.task.locate(number - outcome.task.first)
    batch = without_credentials(span.batch.slice(index, index + 1))
    return Tapped(
        time=iso(to_datetime(span.times[index])),
        origin=outcome.task.origin(number),
        topic=printable(batch.topic),
        key=batch.keys[0] if batch.keys else None,
        headers=dict(batch.headers[0] or {}) if batch.headers else {},
        retained=batch.retained,
        payload=bytes(batch.payloads[0]),
        envelope=batch.envelope,
        params=dict(batch.params),
        decoded=outcome.decoded.get(number),
    )

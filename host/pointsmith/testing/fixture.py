"""Runs a job on messages in memory, for `pointsmith.process` and the `pointsmith` fixture."""

import json
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from pointsmith.api.message import Batch
from pointsmith.base.errors import JobError, PointsmithError, counted
from pointsmith.engine.trial import trial
from pointsmith.jobs.loader import JobReference, load_processing
from pointsmith.journal.memory import apply_changes
from pointsmith.reading.settings_file import Document
from pointsmith.records.kinds import Point, Publication, Record
from pointsmith.testing.cases import CLOCK
from pointsmith.testing.meta import Meta
from pointsmith.worker.saved_state import read_state
from pointsmith.worker.wire import SavedState


class Rejection(NamedTuple):
    message: int
    """From 1."""
    stage: str
    reason: str


class _WasRejected(PointsmithError, AssertionError):
    """An error to a program, and a failure to a test."""


@dataclass(frozen=True)
class Result:
    """What messages became."""

    rejects: list[Rejection]
    records: list[Record]
    skipped: Counter[str]
    logs: list[str]
    state: dict[str, Any]
    """`app.State` after the last message."""

    @property
    def points(self) -> list[Point]:
        return [record for record in self.records if isinstance(record, Point)]

    @property
    def messages(self) -> list[Publication]:
        """What `app.Publish` wrote."""
        return [record for record in self.records if isinstance(record, Publication)]

    @property
    def values(self) -> dict[str, Any]:
        """The last value of each point's name. It raises if there is a reject, so that its reason is seen."""
        __tracebackhide__ = True
        if self.rejects:
            raise _WasRejected("message {} was rejected ({}): {}".format(*self.rejects[0]))
        return {point.name: point.value for point in self.points}


def process(
    job: JobReference, *messages: Any, schema: str | Path | None = None, init: str | Path | None = None, **arrival: Any
) -> Result:
    """Runs a job or a script on the messages, in order and from empty state, as `pointsmith test` would.

    Bytes and text are a message as it is, and other values become JSON.
    `arrival` takes what a sample's settings do: `topic`, `headers`, `key`, `params`, `time`, `until` and so on.
    `times` has an arrival time for each message.
    """
    __tracebackhide__ = True
    if (times := arrival.pop("times", None)) is not None:
        if len(times) != len(messages):
            raise JobError(f"process() has {counted(len(messages), 'message')}, and {counted(len(times), 'time')}.")
        arrival["messages"] = {number: {"time": time} for number, time in enumerate(times, 1)}
    document = Document(Path("process()"), arrival)
    document.reads_environment = False
    settings = document.validate(Meta, arrival, ())
    loaded = load_processing(
        job,
        schema=Path(schema) if schema else None,
        init=Path(init) if init else None,
        now=CLOCK if settings.micros is None else settings.micros,
    )
    places = range(1, len(messages) + 1)
    batch = Batch(payloads=list(map(_payload, messages)), origin="test", places=places, topic=loaded.topic)
    outcomes = list(trial(loaded, settings.apply_all([batch]), until=settings.until_micros))
    saved: SavedState = {}
    skipped: Counter[str] = Counter()
    for outcome in outcomes:
        apply_changes(saved, outcome.state)
        for _, reason, count in outcome.skips:
            skipped[reason] += count
    return Result(
        [Rejection(each.message + 1, each.stage, each.reason) for outcome in outcomes for each in outcome.rejects],
        [record for outcome in outcomes for record in outcome.records],
        skipped,
        [text for outcome in outcomes for _, text in outcome.logs],
        read_state(saved.get("state", {})),
    )


class Runner:
    def __init__(self, root: Path) -> None:
        self._root = root

    def run(self, target: str | Path, *messages: Any, **options: Any) -> Result:
        """As `pointsmith.process`, with paths that start at pytest's root folder."""
        __tracebackhide__ = True
        files = {name: self._root / options[name] for name in ("schema", "init") if options.get(name)}
        return process(self._root / target, *messages, **options | files)


def _payload(message: Any) -> bytes:
    if isinstance(message, bytes):
        return message
    try:
        return (message if isinstance(message, str) else json.dumps(message)).encode()
    except (TypeError, ValueError) as error:
        raise JobError(f"A message cannot be sent as JSON: {error}. Give it as bytes.") from None

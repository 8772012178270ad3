"""What the `pointsmith` fixture gives a user's own tests."""

import json
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from pointsmith.api.message import Batch
from pointsmith.engine.supervisor import apply_changes
from pointsmith.engine.trial import trial
from pointsmith.jobs.loader import load_processing
from pointsmith.records.kinds import Point, Record
from pointsmith.testing.cases import CLOCK
from pointsmith.testing.meta import Arrival
from pointsmith.worker.saved_state import read_state
from pointsmith.worker.wire import SavedState


class Rejection(NamedTuple):
    message: int
    """From 1."""
    stage: str
    reason: str


@dataclass(frozen=True)
class Result:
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
    def values(self) -> dict[str, Any]:
        """The last value of each point's name. A reject fails the test here, so that its reason is seen."""
        __tracebackhide__ = True
        if self.rejects:
            raise AssertionError("message {} was rejected ({}): {}".format(*self.rejects[0]))
        return {point.name: point.value for point in self.points}


class Runner:
    def __init__(self, root: Path) -> None:
        self._root = root

    def run(
        self,
        target: str | Path,
        *messages: Any,
        schema: str | Path | None = None,
        init: str | Path | None = None,
        **arrival: Any,
    ) -> Result:
        """Runs a job or a script on the messages, in order and from empty state, as `pointsmith test` would.

        Paths start at pytest's root folder. Bytes and text are a message as it is, and other values become JSON.
        `arrival` takes what a sample's settings do: `topic`, `headers`, `key`, `params`, `time` and so on.
        """
        __tracebackhide__ = True
        settings = Arrival(**arrival)
        job = load_processing(
            self._root / target,
            schema=self._root / schema if schema else None,
            init=self._root / init if init else None,
            now=CLOCK if settings.micros is None else settings.micros,
        )
        places = range(1, len(messages) + 1)
        batch = Batch(payloads=list(map(_payload, messages)), origin="test", places=places, topic=job.topic)
        outcomes = list(trial(job, [settings.apply(batch)]))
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


def _payload(message: Any) -> bytes:
    if isinstance(message, bytes):
        return message
    return (message if isinstance(message, str) else json.dumps(message)).encode()

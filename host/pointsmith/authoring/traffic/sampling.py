"""Reads a source for a while, in a dry run, and keeps a bounded share of its messages."""

import time
from collections import Counter
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event
from typing import Any

from pointsmith.api.message import Batch
from pointsmith.base.errors import JobError, PointsmithError
from pointsmith.base.times import clock
from pointsmith.engine.arrivals import Arrivals
from pointsmith.engine.health import Health
from pointsmith.engine.report import Reporter, Summary
from pointsmith.engine.source_run import SourceRun
from pointsmith.jobs.loader import load_processing, new_source
from pointsmith.journal.memory import Positions
from pointsmith.journal.messages import without_credentials
from pointsmith.store.database import Store

_ENOUGH, _MOST, _MOST_BYTES = 5_000, 20_000, 2**26
_FEW = 10
"""Once there are enough messages, a topic gets no more than this, so that a busy one leaves room for the others."""


class Sample:
    def __init__(self) -> None:
        self.messages: list[Batch] = []
        """One each, with its arrival time."""
        self.live = 0
        """How many came that were not retained from before, kept or not."""
        self._arrivals, self._by_topic, self._bytes = Arrivals(clock), Counter[str](), 0

    def add(self, batch: Batch, most_live: int | None = None) -> None:
        if not batch.retained:
            batch = batch if most_live is None else batch.slice(0, most_live - self.live)
            self.live += len(batch)
        batch.times = self._arrivals.times(batch) if len(batch) else ()
        for index, payload in enumerate(batch.payloads):
            is_enough = len(self.messages) >= _ENOUGH or self._bytes >= _MOST_BYTES // 2
            if self.is_full or (is_enough and self._by_topic[batch.topic] >= _FEW):
                return
            self.messages.append(without_credentials(batch.slice(index, index + 1)))
            self._by_topic[batch.topic] += 1
            self._bytes += len(payload)

    @property
    def is_full(self) -> bool:
        return len(self.messages) >= _MOST or self._bytes >= _MOST_BYTES


def sample_source(
    block: Mapping[str, Any], count: int | None, seconds: float, reporter: Reporter, stop: Event
) -> list[Batch]:
    """Until it has `count` messages, its end, or a stop. A listener gets `seconds` from when it is connected."""
    try:
        job = load_processing({"name": "sample", "source": block, "process": {"type": "skip", "decode": "json"}})
        source = new_source(job)
    except JobError as error:
        raise JobError(str(error).replace("<dict>: ", "")) from None
    sample, deadline = Sample(), None
    with TemporaryDirectory() as scratch, closing(source):
        store, quiet = Store(Path(scratch, "none")), _Notices(reporter)
        parts: dict[str, Any] = {"summary": Summary(), "health": Health(), "positions": Positions({}), "commit": bool}
        run = SourceRun(job=job, store=store, reporter=quiet, dry=True, **parts)
        for batch in source.read(run):
            deadline = deadline or time.monotonic() + seconds
            if batch:
                sample.add(batch, count)
            is_late = source.listens and time.monotonic() > deadline
            if is_late or stop.is_set() or sample.is_full or sample.live == count:
                break
    if run.summary.errors:
        raise PointsmithError(run.summary.errors[0])
    return sample.messages


class _Notices(Reporter):
    """An error is raised, and so is not reported as well."""

    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter

    def notice(self, text: str) -> None:
        self._reporter.notice(text)

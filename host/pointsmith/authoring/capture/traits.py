"""What a message covers: its shape, the block that takes it, the script lines that it runs, and why it is rejected."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from typing import Any, NamedTuple

from pointsmith.api.message import Batch
from pointsmith.authoring.capture.shapes import MessageShape, shape_reader
from pointsmith.engine.fetching import Fetcher
from pointsmith.engine.supervisor import Supervisor
from pointsmith.engine.tasks import Outcome, Span, Task
from pointsmith.engine.ticks import is_tick
from pointsmith.jobs.job import Processing
from pointsmith.journal.rejects import Rejected
from pointsmith.scripting.processor import ScriptProcessor
from pointsmith.worker.traces import Trace

_TASK_MESSAGES, _TASK_BYTES = 2000, 2**19
_MOST_WORDINGS = 5
"""Of the rejects at one place. More must differ by something that they quote from their messages."""
_QUOTED = re.compile(r"""(?<!\w)('[^']*'|"[^"]*")|\{.*\}|\[.*\]|[\w.:+-]*\d[\w.:+-]*""")


class Trait(NamedTuple):
    kind: str
    """shape, block, script line or reject reason."""
    which: Any


class Signature(NamedTuple):
    """Messages with equal ones cover the same."""

    shape: MessageShape
    trace: Trace | None
    reject: Hashable

    @property
    def traits(self) -> frozenset[Trait]:
        traits = {Trait("shape", self.shape)}
        if self.trace:
            traits |= {Trait("block", self.trace.block), *(Trait("script line", line) for line in self.trace.lines)}
        return frozenset(traits | ({Trait("reject reason", self.reject)} if self.reject else set()))


class Examiner:
    """Runs messages through a copy of a job that notes their way."""

    def __init__(self, job: Processing) -> None:
        self.job = job.copy()
        for block in self.job.blocks:
            block.traced = True
            if isinstance(block.processor, ScriptProcessor):
                block.processor.note_lines()
        self._plan = replace(self.job.plan(), in_the_past=True)
        self._shape = shape_reader(job)
        self._wordings: dict[Hashable, set[str]] = defaultdict(set)

    def outcomes(self, batches: Iterable[Batch]) -> Iterator[Outcome]:
        """In one new worker, from empty state. The batches have their times."""
        with closing(Supervisor(self._plan, {}, Fetcher(self.job.kept()))) as supervisor:
            for task in _tasks(batches):
                yield from supervisor.run(task)

    def run(self, batches: Iterable[Batch]) -> Iterator[tuple[Batch, int, Signature]]:
        for outcome in self.outcomes(batches):
            yield from self.signatures(outcome)

    def signatures(self, outcome: Outcome) -> Iterator[tuple[Batch, int, Signature]]:
        """For each message, with its batch and its index there."""
        rejects, number = {reject.message: reject for reject in outcome.rejects}, outcome.task.first
        for span in outcome.task.spans:
            if is_tick(span.batch):
                number += len(span)
                continue
            for index in range(span.start, span.stop):
                reason = self._reason(rejects[number]) if number in rejects else None
                shape = self._shape(span.batch, index, outcome.decoded.get(number))
                yield span.batch, index, Signature(shape, outcome.traces.get(number), reason)
                number += 1

    def traits(self, outcomes: Iterable[Outcome]) -> set[Trait]:
        signatures = {signature for outcome in outcomes for _, _, signature in self.signatures(outcome)}
        return {trait for signature in signatures for trait in signature.traits}

    def _reason(self, reject: Rejected) -> Hashable:
        """Without the values that it quotes."""
        pointer = reject.pointer and _QUOTED.sub("", reject.pointer)
        place = reject.stage, reject.file, reject.file and reject.line, pointer
        wording, known = _QUOTED.sub("", reject.reason.partition("\n")[0][:1000]), self._wordings[place]
        if len(known) < _MOST_WORDINGS:
            known.add(wording)
        return (place, wording) if wording in known else None


def _tasks(batches: Iterable[Batch]) -> Iterator[Task]:
    spans: list[Span] = []
    first = messages = size = 0
    for batch in batches:
        spans.append(Span(batch, 0, len(batch), batch.times))
        messages, size = messages + len(batch), size + spans[-1].size
        if messages >= _TASK_MESSAGES or size >= _TASK_BYTES:
            yield Task(spans, first, shows_decoded=True)
            spans, first, messages, size = [], first + messages, 0, 0
    if spans:
        yield Task(spans, first, shows_decoded=True)

"""Turns a worker's outcome into the job's, through its transforms. Runs, trials and replays all do it here."""

import json
import time
from collections.abc import Callable
from copy import deepcopy
from itertools import count
from typing import Any

from pointsmith.base.errors import PointsmithError
from pointsmith.base.pages import Pages
from pointsmith.base.times import EARLIEST
from pointsmith.engine.tasks import Outcome
from pointsmith.jobs.job import Processing
from pointsmith.journal import memory
from pointsmith.journal.memory import Changes, Memory
from pointsmith.records.grouped import revises, table_of
from pointsmith.worker import wire

_CLOCK, _OWNERS, _REVISIONS, _RESTATE = "clock", "owners", "revisions", "restate"
"""Keys of the memory. The others are pages, after the number of the transform that owns them."""
_WARNING_SECONDS = 3600


class Transformer:
    """Give it each outcome once, in order, and commit them all: its state moves on with each."""

    def __init__(
        self,
        job: Processing,
        saved: Memory,
        *,
        warn: Callable[[str], None] = lambda text: None,
        replay: bool = False,
    ) -> None:
        """With `replay`, the messages are rejects, and so older than the state, which is left alone."""
        self._replaces_duplicates, self._warn, self._replay = job.replaces_duplicates, warn, replay
        self._warned: dict[str, float] = {}
        self._unsaved: Changes = {}
        self._timers_due: int | None = None
        self._left_out = replay and any(transform.stateful for _, transform in job.transforms)
        self._transforms = deepcopy([each for each in job.transforms if not (replay and each[1].stateful)])
        self._states = [Pages({}, "") for _ in self._transforms]
        self.clock, self._revisions, self._restates = EARLIEST, 0, False
        if not replay:
            self._load(saved.get(memory.TRANSFORMS, {}), job.context.now())
            self._load_timers(saved.get(memory.TIMERS, {}), job.uses_timers)
        for (name, transform), state in zip(self._transforms, self._states, strict=True):
            transform.state = state
            _call(name, transform.start)

    @property
    def due(self) -> int | None:
        """When a timer or a transform next needs the clock."""
        times = [self._timers_due, *(_call(name, transform.due) for name, transform in self._transforms)]
        return min((each for each in times if each is not None), default=None)

    def apply(self, outcome: Outcome) -> Outcome:
        """Changes its records, and adds to its skips and its changes of state."""
        self.save(self.apply_unsaved(outcome))
        return outcome

    def apply_unsaved(self, outcome: Outcome) -> Outcome:
        """For several that commit together. The last needs `save`, and what they all changed is then saved once."""
        if text := outcome.state.get(memory.TIMERS, {}).get(wire.TIMERS_DUE):
            self._timers_due = json.loads(text)
        if self._left_out and (points := outcome.counts()[0]):
            reason = "replayed points, which transforms with state do not see (--reprocess runs them in their place)"
            outcome.skips.append((outcome.task.first, reason, points))
        if self._transforms and len(outcome.task):
            self._transform(outcome)
        return outcome

    def save(self, last: Outcome) -> None:
        """Adds the changes of state up to that outcome, which is the latest."""
        for (name, _), state in zip(self._transforms, self._states, strict=True):
            if not self._replay and (changes := _call(name, state.save)):
                self._unsaved.setdefault(memory.TRANSFORMS, {}).update(changes)
        if self._unsaved:
            last.state, self._unsaved = last.state | self._unsaved, {}

    def _transform(self, outcome: Outcome) -> None:
        from pointsmith.engine.steps import Timeline, TransformStep  # Arrow's functions would slow every `try`.

        timeline = Timeline(outcome.task, self.clock)
        records = outcome.untransformed = outcome.records
        for name, transform in self._transforms:
            given = outcome.untransformed if transform.watches else records
            step = TransformStep(transform.settings, table_of(given), timeline, self._replaces_duplicates)
            if self._restates:
                _call(name, transform.restate, step)
            kept = _call(name, transform.apply, step)
            records = _call(
                name, step.joined, records if transform.watches else _call(name, step.with_rest, records, kept)
            )
            for (reason, warn), number in step.skips.items():
                outcome.skips.append((outcome.task.first + len(outcome.task) - 1, reason, number))
                if warn and time.monotonic() >= self._warned.get(reason, 0):
                    self._warned[reason] = time.monotonic() + _WARNING_SECONDS
                    self._warn(f"The transform {name!r} has skipped {reason}.")
        outcome.records, self.clock = records, timeline.clocks[-1]
        if not self._replay:
            changes = self._unsaved.setdefault(memory.TRANSFORMS, {})
            changes[_CLOCK] = str(self.clock)
            if revises(records):
                self._revisions += 1
                changes[_REVISIONS] = str(self._revisions)
            if self._restates:
                self._restates, changes[_RESTATE] = False, None

    def _load(self, saved: dict[str, str], now: int) -> None:
        """A transform gets the state of one with the same settings, or else of one with its type and version."""
        before: dict[str, list[str]] = json.loads(saved.get(_OWNERS, "{}"))
        wanted = [[name, each.state_version(), each.settings.model_dump_json()] for name, each in self._transforms]
        numbers: dict[int, str] = {}
        for compared in slice(3), slice(2):
            for at, description in enumerate(wanted):
                alike = (number for number, old in before.items() if old[compared] == description[compared])
                if at not in numbers and (found := next((n for n in alike if n not in numbers.values()), None)):
                    numbers[at] = found
        changes: dict[str, str | None] = {}
        for number in before.keys() - numbers.values():
            if pages := [key for key in saved if key.startswith(f"{number}.")]:
                changes |= dict.fromkeys(pages)
                self._warn(f"The transform {before[number][0]!r} was removed or redefined, so its state is dropped.")
        unused = (str(number) for number in count() if str(number) not in before)
        owners = {numbers.get(at) or next(unused): description for at, description in enumerate(wanted)}
        self._states = [Pages(saved, f"{number}.") for number in owners]
        if owners != before:
            changes |= {_OWNERS: json.dumps(owners)} if owners else dict.fromkeys(saved)
            self._unsaved[memory.TRANSFORMS] = changes
        self._revisions, self._restates = int(saved.get(_REVISIONS, 0)), _RESTATE in saved
        self.clock = min(int(saved.get(_CLOCK, EARLIEST)), now)  # The machine's clock may have been put back.

    def _load_timers(self, saved: dict[str, str], uses_timers: bool) -> None:
        due = json.loads(saved.get(wire.TIMERS_DUE, "null"))
        if uses_timers:
            self._timers_due = due
        elif saved:
            self._unsaved[memory.TIMERS] = dict.fromkeys(saved)
            if due is not None:
                self._warn("The job's scripts no longer use timers, so those that were set are dropped.")


def going_back(present: Memory, earlier: Memory) -> Memory:
    """The earlier state, for a `--reprocess` that removes all records since."""
    now, then = present[memory.TRANSFORMS], earlier[memory.TRANSFORMS]
    if not then or now.get(_REVISIONS) == then.get(_REVISIONS):
        return earlier
    return earlier | {memory.TRANSFORMS: then | {_RESTATE: "true"}}


def _call(name: str, method: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return method(*arguments)
    except (PointsmithError, MemoryError):
        raise
    except Exception as error:
        raise PointsmithError(f"The transform {name!r} failed: {type(error).__name__}: {error}") from error

"""All that a job with state carries from one message to the next. It is kept, undone and saved together."""

import json
import os
from collections.abc import Mapping
from typing import Any
from zlib import crc32

from pointsmith.api.message import Message
from pointsmith.base.errors import PointsmithError, Reject
from pointsmith.records.kinds import Point
from pointsmith.records.output import Output
from pointsmith.scripting.tracking.changes import log
from pointsmith.scripting.tracking.track import track
from pointsmith.scripting.tracking.variables import Variables
from pointsmith.worker.last_points import LastPoints
from pointsmith.worker.plan import STATE_STAGE, Block, WorkerPlan
from pointsmith.worker.routing import Untaken
from pointsmith.worker.saved_state import VARIABLE_PREFIX, SavedCopy
from pointsmith.worker.state import TrackedState
from pointsmith.worker.timers import IgnoredTimers, Timer, Timers
from pointsmith.worker.traces import Process
from pointsmith.worker.wire import SavedState, StateChanges


class ReplayOutput(Output):
    """Notes whether a message uses state, which in a replay is later than the message."""

    state_used = False

    @property
    def state(self) -> dict[str, Any]:
        self.state_used = True
        return self._state

    @state.setter
    def state(self, state: dict[str, Any]) -> None:
        self._state = state

    def last_point(self, *series: Any, **named: Any) -> Point | None:
        self.state_used = True
        return super().last_point(*series, **named)


class Memory:
    def __init__(self, plan: WorkerPlan, saved: SavedState, output: Output) -> None:
        self._plan, self._output = plan, output
        texts = saved.get("state", {})
        self._tracked = TrackedState(texts, plan.job.limits)
        self._saved_variables = {key: text for key, text in texts.items() if key.startswith(VARIABLE_PREFIX)}
        self._variables: dict[str, Variables] = {}
        """By the prefix of their keys."""
        self._always_used = False
        by_plugins = any(
            block.processor.stateful and not hasattr(block.processor, "variables") for block in plan.blocks
        )
        self._copy = SavedCopy(texts) if by_plugins else None
        output.state = self._tracked.state
        if plan.reads_points:
            output.last_points = LastPoints(output, saved.get("last_point", {}))
        self._timer_owners = {
            _owner(block, plan): block.processor for block in plan.blocks if block.processor.uses_timers
        }
        self._owner_names: dict[Process, str] = {}
        self.timers: Timers | None = None
        if plan.replay:
            output.timers = IgnoredTimers()
        elif self._timer_owners:
            most_bytes = plan.job.limits.state_size or plan.job.limits.memory // 8
            output.timers = self.timers = Timers(saved.get("timers", {}), output, plan.job.now(), most_bytes)

    def start(self, blocks: Mapping[Process, Block]) -> None:
        """After the processors have started."""
        names = {id(processor): name for name, processor in self._timer_owners.items()}
        self._owner_names = {process: names.get(id(block.processor), "") for process, block in blocks.items()}
        self._tracked.keep()
        for number, block in enumerate(self._plan.blocks, 1):
            if isinstance(variables := getattr(block.processor, "variables", None), Variables):
                prefix = f"{VARIABLE_PREFIX}{number}."
                self._variables[prefix] = variables
                own = {key: text for key, text in self._saved_variables.items() if key.startswith(prefix)}
                for notice in variables.load({key.removeprefix(prefix): text for key, text in own.items()}):
                    self._output.log(notice)
            elif block.processor.stateful:
                # A plugin's cache of parts of the state must forget those that a reject takes back.
                for value in vars(block.processor).values():
                    if type(value) is dict and all(id(part) in log.in_state for part in value.values()):
                        track(value)
        self._tracked.keep()
        if self._plan.replay:
            held = any(variables.hold_state for variables in self._variables.values())
            self._always_used = held or self._tracked.is_aliased()

    def process(self, process: Process, message: Message) -> None:
        output = self._output
        for variables in self._variables.values():
            variables.remember()
        if self.timers:
            self.timers.owner = self._owner_names.get(process, "")
        if not isinstance(output, ReplayOutput):
            return process(message, output)
        output.state_used = self._always_used
        try:
            process(message, output)
        finally:
            if output.state_used or any(id(change[0]) in log.in_state for change in log.changes):
                raise Untaken(STATE_STAGE, Reject("the message uses state"))

    def fire(self, timer: Timer) -> None:
        assert self.timers
        for variables in self._variables.values():
            variables.remember()
        self.timers.owner = timer.owner if timer.owner in self._timer_owners else self._changed_owner(timer.owner)
        self._timer_owners[self.timers.owner].fire(timer.name, json.loads(timer.data), timer.due, self._output)

    def _changed_owner(self, old: str) -> str:
        """The block that still has its files, or else its topics."""
        files, _, topics = old.partition(".")
        alike = [name for name in self._timer_owners if name.startswith(f"{files}.")]
        alike += [name for name in self._timer_owners if name.endswith(f".{topics}")]
        if not alike:
            raise Reject("the job no longer has the script that set this timer")
        return alike[0]

    def keep(self) -> None:
        self._tracked.keep()
        if self._output.last_points:
            self._output.last_points.keep()
        if self.timers:
            self.timers.keep()

    def undo(self) -> None:
        self._tracked.undo()
        if self.timers:
            self.timers.undo()

    def save(self) -> StateChanges:
        changes = {"state": self._tracked.save()}
        if self._copy and not self._copy.matches(self._tracked.state, changes["state"]):
            raise PointsmithError(
                "A processor changed output.state in a way that cannot be saved or undone, such as dict.update(state, "
                "...) or list.append(part, ...). Its author should call the container's own method: state.update(...)."
            )
        for prefix, variables in self._variables.items():
            changes["state"] |= {prefix + name: text for name, text in variables.save(self._output.log).items()}
        if self._output.last_points:
            changes["last_point"] = self._output.last_points.save()
        if self.timers:
            changes["timers"] = self.timers.save()
        return changes


def _owner(block: Block, plan: WorkerPlan) -> str:
    """A name for the block that does not depend on its position. It is short, since each timer is saved with it."""
    files = [os.path.relpath(file, plan.job.folder) for file in block.processor.files]
    return ".".join(f"{crc32(ascii(sorted(part)).encode()):x}" for part in (files, block.topics))

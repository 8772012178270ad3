"""Runs a task's messages, each all or nothing."""

import json
import sys
from collections.abc import Iterable, Iterator, Mapping, MutableSequence
from functools import lru_cache
from itertools import pairwise, repeat
from time import monotonic
from typing import Any

import pyarrow as pa

from pointsmith.api.message import Batch, Message
from pointsmith.api.settings import JobContext
from pointsmith.base.errors import PointsmithError, Reject
from pointsmith.base.numerals import as_numerals, numeral
from pointsmith.records.columns import build_grouped
from pointsmith.records.grouped_points import GroupedPoints
from pointsmith.records.output import Output
from pointsmith.worker.decoders import Ask, Decoders
from pointsmith.worker.memory import Memory, ReplayOutput
from pointsmith.worker.plan import WorkerPlan
from pointsmith.worker.repeats import SKIPPED, is_old_reading
from pointsmith.worker.routing import Router, Untaken, as_reject
from pointsmith.worker.timers import Timer
from pointsmith.worker.wire import BUILDING, FIRST_TIMER, SavedState

_ENOUGH_RECORDS = 200_000
"""A task that gives this many is reported as far as it got, so that memory does not grow with its yield."""

Failures = dict[int, tuple[str, Reject]]
"""The stage and the cause, by message."""


class Pipeline:
    def __init__(self, plan: WorkerPlan, saved: SavedState, slot: MutableSequence[int], ask: Ask) -> None:
        self._plan = plan
        self._slot = slot
        self._output = (ReplayOutput if plan.replay else Output)(plan.window)
        self._memory = Memory(plan, saved, self._output) if plan.stateful else None
        for block in plan.blocks:
            block.processor.load()
        self._decoders = Decoders(plan, saved, self._output, ask)
        self._router = Router(plan.blocks, plan.job.limits.depth, self._decoders)
        self._fired_before: list[int] = []
        """For each timer that the task has fired, the index of the message that came next."""
        self._failed_timers: list[dict[str, Any]] = []
        self._lethal_timers: Mapping[int, str] = {}

    def start(self) -> None:
        """Runs the users' start-up code. Its records go nowhere, and its changes of state go with the first task."""
        for block in self._plan.blocks:
            block.processor.start(self._output)
        blocks = self._router.start()
        try:
            if self._memory:
                self._memory.start(blocks)
        except (TypeError, Reject) as error:
            raise PointsmithError(f"The job's start-up code (init) failed: {as_reject(error).reason}.") from None
        self._output.discard()

    def run(
        self, batches: list[Batch], lethal_timers: Mapping[int, str] = {}, shows_decoded: bool = False
    ) -> tuple[dict[str, Any], GroupedPoints | None, list[pa.Table]]:
        """The report, the points and the other kinds' tables for the task's first `report["count"]` messages.

        `lethal_timers` has why a worker died of a timer, by its number among those that the task fires.
        """
        output = self._output
        self._fired_before, self._failed_timers, self._lethal_timers = [], [], lethal_timers
        self._decoders.shows = shows_decoded
        unstorable: Failures = {}
        while True:
            count, failures = self._process(batches, unstorable)
            self._slot[0] = BUILDING
            if self._fired_before:
                _give_to_messages(output, self._fired_before)
            try:
                points, tables = build_grouped(output)
                break
            except ValueError:
                # Rare, so it is looked for only now. A job with state has had each message checked.
                found = {index: ("process", reject) for index, reject in _unstorable(output)}
                if not found:
                    raise
                unstorable |= found
                output.clear()
        state = self._memory.save() if self._memory else {}
        report = {
            "count": count,
            "rejects": [
                {"message": index, "stage": stage, **vars(reject)} for index, (stage, reject) in failures.items()
            ],
            "timers": self._failed_timers,
            "skips": list(output.skips),
            "logs": list(output.logs),
            "lines": {file: sorted(lines) for file, lines in output.lines.items()},
            "traces": self._router.tracer.report(),
            "state": state | self._decoders.save(),
            **self._decoders.report(),
        }
        output.clear()
        return report, points, tables

    def _process(self, batches: list[Batch], unstorable: Failures) -> tuple[int, Failures]:
        plan, output, slot = self._plan, self._output, self._slot
        names, others, memory, around = output.names, output.others, self._memory, plan.around
        largest, most_records = plan.job.limits.message_size, plan.job.limits.records
        targets, timers = plan.job.targets, memory and memory.timers
        failures: Failures = {}
        index = written = 0
        deadline = monotonic() + plan.report_seconds
        for batch in batches:
            choose = self._router.for_batch(batch)
            repeats = batch.repeats
            message = Message(
                origin=batch.origin,
                stream=batch.stream,
                topic=batch.topic,
                retained=batch.retained,
                params=as_numerals(batch.params),
                envelope=batch.envelope and _envelope(batch.envelope),
            )
            rows = _on_their_clock(_rows(batch), plan.job) if plan.in_the_past else _rows(batch)
            for payload, message.sequence, message.time, message.key, message.headers in rows:
                if timers:
                    timers.arrive(message.time, batch.watermark)
                    while timer := timers.take_due():
                        self._fire(timer, index)
                        written = len(names) + len(others)
                if payload is None or (unstorable and index in unstorable):
                    index += 1
                    continue
                slot[0] = output.message = index
                message.payload = payload
                try:
                    if len(payload) > largest:
                        raise _too_large(len(payload), largest)
                    if around:
                        earliest, latest = plan.window
                        output.window = max(earliest, message.time - around[0]), min(latest, message.time + around[1])
                    if (
                        repeats
                        and message.sequence in repeats
                        and is_old_reading(choose, message, output, memory, targets)
                    ):
                        output.skip(SKIPPED)
                    elif memory:
                        memory.process(choose(message), message)
                    else:
                        choose(message)(message, output)
                    now_written = len(names) + len(others)
                    if now_written - written > most_records:
                        raise Reject(f"the message gives more than {most_records:,} records, past limits.records")
                    if memory:
                        _check_storable(output)  # Later messages will build on this one's state.
                        memory.keep()
                    written = now_written
                except MemoryError:
                    raise
                except Exception as error:
                    output.discard()
                    if memory:
                        memory.undo()
                    stage, cause = (error.stage, error.reject) if isinstance(error, Untaken) else ("process", error)
                    failures[index] = stage, as_reject(cause).with_traceback(None)
                index += 1
                if written >= _ENOUGH_RECORDS or monotonic() > deadline:
                    return index, failures | {at: failure for at, failure in unstorable.items() if at < index}
        return index, failures | unstorable

    def _fire(self, timer: Timer, index: int) -> None:
        """All or nothing, as a message is. So it writes under a number of its own, below 0, until the task's end."""
        plan, output, memory, number = self._plan, self._output, self._memory, len(self._fired_before)
        assert memory
        self._fired_before.append(index)
        self._slot[0], output.message = FIRST_TIMER + number, ~number
        if plan.around:
            earliest, latest = plan.window
            output.window = max(earliest, timer.due - plan.around[0]), min(latest, timer.due + plan.around[1])
        try:
            if number in self._lethal_timers:
                raise Reject(self._lethal_timers[number])
            memory.fire(timer)
            _check_storable(output)
            memory.keep()
        except MemoryError:
            raise
        except Exception as error:
            output.discard()
            memory.undo()
            self._failed_timers.append({"message": index, **timer._asdict(), **vars(as_reject(error))})


def _give_to_messages(output: Output, fired_before: list[int]) -> None:
    """What a timer wrote becomes part of the message whose arrival fired it."""
    collected: list[tuple[list[Any], int]] = [
        (output.groups, 1),
        (output.others, 1),
        (output.skips, 0),
        (output.logs, 0),
    ]
    for entries, at in collected:
        entries[:] = [
            each if each[at] >= 0 else (*each[:at], fired_before[~each[at]], *each[at + 1 :]) for each in entries
        ]


@lru_cache(maxsize=1)
def _envelope(text: bytes) -> Any:
    """A document's batches share one."""
    return json.loads(text, strict=False, parse_float=lambda spelling: numeral(spelling, float(spelling)))


def _rows(batch: Batch) -> Iterator[tuple[Any, ...]]:
    return zip(
        batch.payloads,
        batch.sequences,
        batch.times,
        batch.keys or repeat(None),
        batch.headers or repeat(None),
        strict=False,
    )


def _on_their_clock(rows: Iterator[tuple[Any, ...]], job: JobContext) -> Iterator[tuple[Any, ...]]:
    for row in rows:
        object.__setattr__(job, "fixed_time", row[2])  # The processors share this worker's copy of the context.
        yield row


def _too_large(size: int, largest: int) -> Untaken:
    reason = f"the message has {size:,} bytes, and limits.message_size is {largest:,}"
    return Untaken("decode", Reject(f"{reason}. Raise it, or read a large array element by element with `each:`"))


def _check_storable(output: Output) -> None:
    """Of the current message's records."""
    fields: list[Any] = []
    first = len(output.names)
    for group in reversed(output.groups):
        if group[1] != output.message:
            break
        first = group[0]
        fields += group[2], group[5], group[6]
    for other in reversed(output.others):
        if other[1] != output.message:
            break
        fields += other
    if reject := _refusal(fields + output.names[first:] + output.values[first:]):
        raise reject


def _unstorable(output: Output) -> Iterator[tuple[int, Reject]]:
    ends = pairwise([*(group[0] for group in output.groups), len(output.names)])
    writes: list[tuple[Any, ...]] = [
        (*group, *output.names[first:end], *output.values[first:end])
        for group, (first, end) in zip(output.groups, ends, strict=True)
    ]
    for write in writes + output.others:
        if reject := _refusal(write):
            yield write[1], reject


def _refusal(fields: Iterable[Any]) -> Reject | None:
    """For half a surrogate pair, or an integer too long to be text."""
    try:
        for field in fields:
            if type(field) is int:
                if field.bit_length() > 64:
                    str(field)
            elif isinstance(field, str) and not field.isascii():
                field.encode()
    except UnicodeEncodeError as error:
        return as_reject(error)
    except ValueError:
        return Reject(f"an integer has more than {sys.get_int_max_str_digits():,} digits, and cannot be stored")
    return None

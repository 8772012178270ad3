"""The host's side of one worker. It watches the clock, distrusts the answers, and makes a death cost one message."""

import json
import pickle
import select
import signal
import time
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from threading import Event
from typing import Any

import pyarrow as pa

from pointsmith.api.message import Batch
from pointsmith.base.errors import JobError, PointsmithError, Reject, shorten
from pointsmith.base.times import iso, to_datetime
from pointsmith.engine.fetching import Fetcher
from pointsmith.engine.launcher import WorkerProcess
from pointsmith.engine.tasks import Causes, Outcome, Task
from pointsmith.journal.memory import FETCHED, apply_changes
from pointsmith.journal.rejects import Rejected, printable
from pointsmith.records.arrays import add_origin
from pointsmith.records.batch import SCHEMAS, WORKER_SCHEMAS, Records
from pointsmith.records.grouped import GroupedRecords
from pointsmith.records.grouped_points import GroupedPoints
from pointsmith.records.schemas import empty_table
from pointsmith.worker import wire
from pointsmith.worker.plan import TIMER_STAGE, WorkerPlan
from pointsmith.worker.traces import read_traces
from pointsmith.worker.wire import SavedState

_POLL_MS = 50
_HOST_CODE_SECONDS = 120
"""The time limit for the steps that run no user's code."""
_MEMORY_DEATHS = (wire.OUT_OF_MEMORY, -signal.SIGSEGV, -signal.SIGABRT)
"""Out of memory, the JSON parser and the validator crash instead of raising."""
_MOST_IDLE_DEATHS = 3


class _Died(Exception):
    def __init__(self, doing: int, reason: str, *, crashed: bool = False) -> None:
        self.doing = doing
        self.reason = reason
        self.crashed = crashed
        """The worker ended, and perhaps not by its message's doing: it may have been killed, or short of memory."""


class Supervisor:
    def __init__(self, plan: WorkerPlan, state: SavedState, fetcher: Fetcher | None = None) -> None:
        self._limits = plan.job.limits
        self._plan = pickle.dumps(plan.for_worker())
        self._decoders, self._fetcher = plan.decoders, fetcher or Fetcher()
        self._fetched: dict[str, str | None] = {}
        """What the worker was given since its last outcome."""
        self._state = {kind: dict(state[kind]) for kind in wire.STATE_KINDS if kind in state}
        self._worker: WorkerProcess | None = None
        self._killed = Event()
        self.layers: dict[str, str | None] = {}
        """The sandbox's layers: None for an active one, else why it is not."""

    def start(self) -> WorkerProcess:
        """Starts the worker, if there is none, and runs the job's start-up code in it."""
        if self._worker:
            return self._worker
        for may_retry in True, False:
            self._worker = worker = WorkerProcess()
            if self._killed.is_set():
                worker.kill()
            try:
                self._send(worker, self._plan, pickle.dumps(self._state))
                greeting = json.loads(self._receive(worker))
                break
            except _Died as death:
                if self._killed.is_set() or not (may_retry and death.crashed):
                    who = "The job's start-up code (init)" if death.doing == wire.STARTING else "Starting a worker"
                    raise PointsmithError(f"{who} failed: {death.reason}.") from None
        if "error" in greeting:
            self.close()
            raise (JobError if greeting["status"] == JobError.exit_status else PointsmithError)(greeting["error"])
        self.layers = greeting["layers"]
        return worker

    def run(self, task: Task) -> Iterator[Outcome]:
        """Outcomes that cover the task, in order."""
        if not len(task):
            yield Outcome(task, Records.concat([]), [])
            return
        waiting = [task]
        lethal: dict[int, str] = {}
        lethal_timers: dict[int, str] = {}
        retried: set[int] = set()
        idle_deaths = 0
        while waiting:
            task = waiting.pop()
            try:
                outcome = self._exchange(task, lethal, lethal_timers)
            except _Died as death:
                if self._killed.is_set():
                    return
                index = 0 if death.doing == wire.BUILDING else death.doing
                message = task.first + index
                if death.doing >= wire.FIRST_TIMER and death.doing - wire.FIRST_TIMER not in lethal_timers:
                    if message in retried or not death.crashed:
                        lethal_timers[death.doing - wire.FIRST_TIMER] = death.reason
                    retried.add(message)
                    waiting.append(task)
                elif death.doing == wire.BUILDING and len(task) > 1:
                    waiting += reversed(task.split(len(task) // 2))
                elif 0 <= index < len(task) and death.crashed and message not in retried:
                    retried.add(message)
                    waiting += reversed(task.isolate(index))
                elif 0 <= index < len(task) and message not in lethal:
                    lethal[message] = death.reason
                    waiting.append(task)
                elif (idle_deaths := idle_deaths + 1) < _MOST_IDLE_DEATHS:
                    waiting.append(task)
                else:
                    raise PointsmithError(f"Workers keep failing between messages: {death.reason}.") from None
                continue
            if len(outcome.task) < len(task):
                waiting.append(task.split(len(outcome.task))[1])
            lethal_timers.clear()  # They are numbered from the task's start.
            apply_changes(self._state, outcome.state)
            if self._fetched:
                outcome.state[FETCHED], self._fetched = self._fetched, {}
            yield outcome

    def kill(self) -> None:
        """From another thread: makes `run` return soon."""
        self._killed.set()
        if worker := self._worker:
            worker.kill()

    def close(self) -> None:
        if self._worker:
            self._worker.end()
            self._worker = None

    def _exchange(self, task: Task, lethal: dict[int, str], lethal_timers: dict[int, str]) -> Outcome:
        known = task.faults()
        known |= {at - task.first: ("process", why) for at, why in lethal.items() if 0 <= at - task.first < len(task)}
        worker = self.start()
        work = task.for_worker(without=set(known)), lethal_timers, task.shows_decoded
        self._send(worker, pickle.dumps(work, pickle.HIGHEST_PROTOCOL))
        try:
            while "fetch" in (report := json.loads(self._receive(worker))):
                self._send(worker, pickle.dumps(self._fetch(*map(str, report["fetch"]))))
            if "error" in report:
                self.close()
                raise PointsmithError(report["error"])
            frames = [self._receive(worker) if present else None for present in report["tables"]]
            return _read_outcome(task, report, frames, known)
        except (ValueError, TypeError, LookupError, pa.ArrowException) as error:
            self.close()
            raise _Died(wire.BUILDING, f"its worker's answer was not valid ({error})") from error

    def _fetch(self, name: str, key: str) -> dict[str, str]:
        """The worker's time limit does not run meanwhile."""
        decoder = self._decoders[name]
        try:
            text = self._fetcher.get(name, decoder, key, self._killed)
            self._fetched[self._fetcher.name_of(decoder, key)] = text
        except Reject as reject:
            return {"reject": printable(reject.reason)}
        except PointsmithError:
            self.close()  # It is waiting for the answer.
            raise
        return {"text": text}

    def _send(self, worker: WorkerProcess, *frames: bytes) -> None:
        with suppress(BrokenPipeError):  # The next read finds out why.
            wire.send(worker.tasks, *frames)

    def _receive(self, worker: WorkerProcess) -> bytearray:
        (length,) = wire.LENGTH.unpack(self._read(worker, wire.LENGTH.size))
        if length > self._limits.memory:
            raise ValueError("it is larger than limits.memory")
        return self._read(worker, length)

    def _read(self, worker: WorkerProcess, size: int) -> bytearray:
        data = bytearray(size)
        unfilled = memoryview(data)
        poller = select.poll()
        poller.register(worker.answers, select.POLLIN)
        doing, since = worker.slot[0], time.monotonic()
        while unfilled:
            if poller.poll(_POLL_MS):
                if not (count := worker.answers.raw.readinto(unfilled)):  # type: ignore[attr-defined]
                    raise self._death(worker)
                unfilled = unfilled[count:]
            elif worker.slot[0] != doing:
                doing, since = worker.slot[0], time.monotonic()
            else:
                allowed = self._limits.seconds if doing >= 0 or doing == wire.STARTING else _HOST_CODE_SECONDS
                if time.monotonic() - since > allowed:
                    self.close()
                    advice = "Look for an endless loop or a slow regex, or raise limits.seconds"
                    raise _Died(doing, f"it ran for more than the time limit of {allowed:g} s. {advice}")
        return data

    def _death(self, worker: WorkerProcess) -> _Died:
        self._worker = None
        status, last_words = worker.end(grace=1)
        memory = f"limits.memory ({self._limits.memory / 2**20:,.0f} MiB)"
        if status == wire.OUT_OF_MEMORY:
            reason = f"it needs more memory than {memory} allows"
        else:
            reason = f"its worker crashed ({signal.strsignal(-status) if status < 0 else last_words or status})"
            reason += f", perhaps by passing {memory}" if status in _MEMORY_DEATHS else ""
        return _Died(worker.slot[0], reason, crashed=True)


def _read_outcome(task: Task, report: dict[str, Any], frames: list[bytearray | None], known: Causes) -> Outcome:
    """Origins come from the host's own task, so that a worker cannot forge them."""
    count = report["count"]
    if not 1 <= count <= len(task) or report["state"].keys() - {*wire.STATE_KINDS}:
        raise ValueError("it is about other messages")
    if count < len(task):
        task = task.split(count)[0]
    fields = ("stage", "reason", "pointer", "file", "line", "column")
    rejects = [_timer_reject(task, each) for each in report["timers"]]
    rejects += [task.reject(each["message"], **{name: each[name] for name in fields}) for each in report["rejects"]]
    rejects += [task.reject(index, stage=stage, reason=why) for index, (stage, why) in known.items() if index < count]
    return Outcome(
        task,
        _read_records(task, frames),
        sorted(rejects, key=lambda reject: reject.message),
        skips=[(task.first + index, str(reason), int(number)) for index, reason, number in report["skips"]],
        logs=[(task.first + index, printable(text)) for index, text in report["logs"]],
        lines=report["lines"],
        state=report["state"],
        traces=read_traces(report["traces"], task.first),
        decoded={task.first + index: printable(text) for index, text in report["decoded"]},
        replies=[(str(topic), b64decode(payload)) for topic, payload in report["replies"]],
    )


def _timer_reject(task: Task, failed: dict[str, Any]) -> Rejected:
    """It has the place in the stream of the message that fired it, and nothing else of that message."""
    name, due = printable(failed["name"]), int(failed["due"])
    batch = Batch(payloads=[f'{{"name":{json.dumps(name)},"data":{failed["data"]}}}'.encode()], origin="a timer")
    own = Rejected.of(batch, 0, due, stage=TIMER_STAGE, reason="")
    reject = task.reject(
        failed["message"], stage=TIMER_STAGE, **{key: failed[key] for key in ("reason", "file", "line")}
    )
    span, index = task.locate(failed["message"])
    reject.stream, reject.sequence = span.batch.stream or task.stream, span.sequence(index)
    origin = f"the timer {shorten(name)!r}, due at {iso(to_datetime(due))}"
    return replace(reject, raw=own.raw, metadata=own.metadata, time=due, origin=origin)


def _read_records(task: Task, frames: list[bytearray | None]) -> Records:
    origins = *task.origin_columns(), task.first
    groups, values, *tables = (_read_table(frame) if frame else None for frame in frames)
    others = []
    for kind, table in zip(list(SCHEMAS)[1:], tables, strict=True):
        if table and table.schema != WORKER_SCHEMAS[kind]:
            raise ValueError("a table has other columns")
        others.append(add_origin(table, *origins) if table else empty_table(kind))
    if not (groups and values):
        return Records(empty_table("point"), *others)
    GroupedPoints(groups, values).check()
    return GroupedRecords(GroupedPoints(add_origin(groups, *origins), values), *others)


def _read_table(frame: bytearray) -> pa.Table:
    table = pa.ipc.open_stream(pa.py_buffer(frame), options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()
    table.validate(full=True)
    return table

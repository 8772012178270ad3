"""Spreads tasks over worker processes, with a thread to look after each."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from queue import Empty, SimpleQueue
from threading import Condition, Thread
from typing import Protocol

from pointsmith.engine.fetching import Fetcher
from pointsmith.engine.supervisor import Supervisor
from pointsmith.engine.tasks import Outcome, Task
from pointsmith.journal.memory import FETCHED
from pointsmith.worker.plan import WorkerPlan
from pointsmith.worker.wire import SavedState

_MOST_DEFAULT_WORKERS = 4
"""One host commits about as fast as this many workers process."""
_REPORT_SECONDS = 0.25
_WAIT_SECONDS = 0.1
_MOST_WAITING_RECORDS = 300_000
_BACKLOG_TASKS, _BACKLOG_MESSAGES, _BACKLOG_BYTES = 6, 100, 2**16
_SPARE_SECONDS = 10.0
"""How long the workers after the first outlast a backlog."""


def default_workers() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, _MOST_DEFAULT_WORKERS)


class Runner(Protocol):
    """A `Supervisor`, or one that has a cluster do its work."""

    def run(self, task: Task) -> Iterator[Outcome]: ...

    def kill(self) -> None: ...

    def close(self) -> None: ...


class Ticket:
    """A task's outcomes, as they come. Its worker pauses while many records wait here."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.finished = False
        self._answers: SimpleQueue[Outcome | BaseException | None] = SimpleQueue()
        self._room = Condition()
        self._waiting_records = 0
        self._dropped = False

    def outcomes(self, *, wait: bool) -> Iterator[Outcome]:
        """It may end before the ticket is `finished`: at once, or with `wait` when nothing comes for a moment."""
        while not self.finished:
            try:
                answer = self._answers.get(block=wait, timeout=_WAIT_SECONDS)
            except Empty:
                return
            if isinstance(answer, BaseException):
                raise answer
            if answer is None:
                self.finished = True
            else:
                with self._room:
                    self._waiting_records -= len(answer.records)
                    self._room.notify()
                yield answer

    def add(self, outcome: Outcome) -> None:
        with self._room:
            self._room.wait_for(lambda: self._dropped or self._waiting_records < _MOST_WAITING_RECORDS)
            self._waiting_records += len(outcome.records)
        self._answers.put(outcome)

    def end(self, error: BaseException | None) -> None:
        self._answers.put(error)

    def drop(self) -> None:
        with self._room:
            self._dropped = True
            self._room.notify()


class Pool:
    """It has one worker, and more in a backlog. Take the tickets' outcomes in the order of their submission."""

    most_bytes = 2**25
    """Of payloads in flight."""
    commit_bytes = 2**23
    """Of payloads in one commit. The host holds several copies of a commit until it is delivered."""

    def __init__(self, plan: WorkerPlan, state: SavedState, size: int) -> None:
        self._plan = replace(plan, report_seconds=_REPORT_SECONDS)
        self._state = state
        self.fetcher = Fetcher(state.get(FETCHED, {}))
        self.size = 1 if plan.stateful else size
        self._queue: SimpleQueue[Ticket | None] = SimpleQueue()
        self._open: set[Ticket] = set()
        self._workers: list[tuple[Runner, Thread]] = []
        self._last_backlog = 0.0
        self._closed = False

    def submit(self, task: Task) -> Ticket:
        ticket = Ticket(task)
        self._open.add(ticket)
        if has_backlog := self._has_backlog():
            self._last_backlog = time.monotonic()
        self._queue.put(ticket)
        self._workers = [(supervisor, thread) for supervisor, thread in self._workers if thread.is_alive()]
        while len(self._workers) < (min(self.size, len(self._open)) if has_backlog else 1):
            supervisor = self._new_supervisor()
            thread = Thread(target=self._feed, args=(supervisor, bool(self._workers)), daemon=True)
            self._workers.append((supervisor, thread))
            thread.start()
        return ticket

    def close(self) -> None:
        """Drops the tasks that are still open."""
        self._closed = True
        for ticket in list(self._open):
            ticket.drop()
        for supervisor, _ in self._workers:
            supervisor.kill()
            self._queue.put(None)
        for _, thread in self._workers:
            thread.join()

    def _has_backlog(self) -> bool:
        """A listener's few small tasks wait only when the machine is busy, and another worker would not help."""
        tasks = [ticket.task for ticket in list(self._open)]
        is_much = sum(map(len, tasks)) >= _BACKLOG_MESSAGES or sum(task.size for task in tasks) >= _BACKLOG_BYTES
        return len(tasks) >= (2 if is_much else _BACKLOG_TASKS)

    def _next_ticket(self, is_extra: bool) -> Ticket | None:
        if not is_extra:
            return self._queue.get()
        while self._has_backlog() or time.monotonic() - self._last_backlog < _SPARE_SECONDS:
            with suppress(Empty):
                return self._queue.get(timeout=_SPARE_SECONDS / 10)
        return None

    def _new_supervisor(self) -> Runner:
        return Supervisor(self._plan, self._state, self.fetcher)

    def _feed(self, supervisor: Runner, is_extra: bool) -> None:
        while (ticket := self._next_ticket(is_extra)) and not self._closed:
            ending: BaseException | None = None
            try:
                for outcome in supervisor.run(ticket.task):
                    ticket.add(outcome)
                    if self._closed:
                        break
            except BaseException as error:
                ending = error
            self._open.discard(ticket)
            ticket.end(ending)
        supervisor.close()

"""Spreads tasks over worker processes, with a thread to look after each."""

import os
from collections.abc import Iterator
from queue import Empty, SimpleQueue
from threading import Semaphore, Thread

from pointsmith.engine.blocks import Plan
from pointsmith.engine.supervisor import Supervisor
from pointsmith.engine.tasks import Outcome, Task
from pointsmith.worker.wire import SavedState

_MOST_DEFAULT_WORKERS = 4
"""One host commits about as fast as this many workers process."""


def default_workers() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, _MOST_DEFAULT_WORKERS)


class Ticket:
    """A task's outcomes, as they come. Only two wait at a time, however many records the task gives."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.room = Semaphore(2)
        self.answers: SimpleQueue[Outcome | BaseException | None] = SimpleQueue()
        self.finished = False

    def outcomes(self, *, wait: bool) -> Iterator[Outcome]:
        """Without `wait`, it may end before the ticket is `finished`."""
        while not self.finished:
            try:
                answer = self.answers.get(block=wait)
            except Empty:
                return
            if isinstance(answer, BaseException):
                raise answer
            if answer is None:
                self.finished = True
            else:
                self.room.release()
                yield answer


class Pool:
    """Workers start as they are needed. Take the tickets' outcomes in the order that they were submitted."""

    most_bytes = 2**25
    """Of payloads in flight."""

    def __init__(self, plan: Plan, state: SavedState, size: int) -> None:
        self._plan = plan
        self._state = state
        self.size = 1 if plan.stateful else size
        self._queue: SimpleQueue[Ticket | None] = SimpleQueue()
        self._open: set[Ticket] = set()
        self._workers: list[tuple[Supervisor, Thread]] = []
        self._closed = False

    def submit(self, task: Task) -> Ticket:
        ticket = Ticket(task)
        self._open.add(ticket)
        self._queue.put(ticket)
        if len(self._workers) < min(self.size, len(self._open)):
            supervisor = Supervisor(self._plan, self._state)
            self._workers.append((supervisor, Thread(target=self._feed, args=(supervisor,), daemon=True)))
            self._workers[-1][1].start()
        return ticket

    def close(self) -> None:
        """Drops the tasks that are still open."""
        self._closed = True
        for ticket in list(self._open):
            ticket.room.release()
        for supervisor, _ in self._workers:
            supervisor.kill()
            self._queue.put(None)
        for _, thread in self._workers:
            thread.join()

    def _feed(self, supervisor: Supervisor) -> None:
        while (ticket := self._queue.get()) and not self._closed:
            ending: BaseException | None = None
            try:
                for outcome in supervisor.run(ticket.task):
                    ticket.room.acquire()
                    if self._closed:
                        break
                    ticket.answers.put(outcome)
            except BaseException as error:
                ending = error
            self._open.discard(ticket)
            ticket.answers.put(ending)
        supervisor.close()

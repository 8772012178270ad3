"""Runs several generators at once, and hands their values on in order."""

import threading
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, suppress
from itertools import islice
from queue import Empty, Full, Queue
from typing import Generic, TypeVar

T = TypeVar("T")

_TICK = 0.1


def in_order(tasks: Iterable[Generator[T, None, None]], ahead: int) -> Generator[T | None, None, None]:
    """Yields all values of the first task, then the second's, and None while it waits.

    Up to `ahead` tasks run, each a value or two ahead of the reader. Closing this stops them, without waiting.
    """
    stopped = threading.Event()
    starting = (_Running(task, stopped) for task in tasks)
    try:
        running = deque(islice(starting, ahead))
        while running:
            yield from running.popleft().values()
            running.extend(islice(starting, 1))
    finally:
        stopped.set()


class _Running(Generic[T]):
    def __init__(self, task: Generator[T, None, None], stopped: threading.Event) -> None:
        self._stopped = stopped
        self._queue: Queue[T | Exception] = Queue(maxsize=1)
        # A daemon, unlike an executor's threads, lets the program end while a server is silent.
        threading.Thread(target=self._work, args=(task,), daemon=True).start()

    def values(self) -> Iterator[T | None]:
        while True:
            try:
                value = self._queue.get(timeout=_TICK)
            except Empty:
                yield None
                continue
            if isinstance(value, StopIteration):
                return
            if isinstance(value, Exception):
                raise value
            yield value

    def _work(self, task: Generator[T, None, None]) -> None:
        with closing(task):
            try:
                while self._put(next(task)):
                    pass
            except Exception as ending:  # StopIteration too.
                self._put(ending)

    def _put(self, value: T | Exception) -> bool:
        while not self._stopped.is_set():
            with suppress(Full):
                self._queue.put(value, timeout=_TICK)
                return True
        return False

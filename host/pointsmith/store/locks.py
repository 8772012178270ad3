"""Locks beside the store. The system frees them when their process ends, however it ends."""

import fcntl
import hashlib
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from pointsmith.base.errors import PointsmithError, Unavailable

READER_SECONDS = 2.0
"""How long a writer waits for a query, or for another program."""
WRITER_SECONDS = 20.0
"""How long it waits for another writer, whose commit may be a large one, or for a read that has a time limit."""
_POLL_SECONDS, _LETTING_IN_SECONDS = 0.005, 0.05


class Locks:
    """Whoever waits for the store holds the turnstile, so that the one who just left cannot barge back in."""

    def __init__(self, store: Path) -> None:
        self._store = store
        self.folder = store.with_name(f"{store.name}.locks")

    @contextmanager
    def reading(self, deadline: float, *, is_timed: bool = False) -> Iterator[None]:
        with self._open("store") as store, ExitStack() as held:
            with self._open("turnstile") as turnstile:
                while not (_try(turnstile, fcntl.LOCK_EX) and _try(store, fcntl.LOCK_SH)):
                    if time.monotonic() > deadline:
                        raise busy(self._store)
                    time.sleep(_POLL_SECONDS)
            if is_timed:
                fcntl.flock(held.enter_context(self._open("timed-read")), fcntl.LOCK_SH)
            yield

    @contextmanager
    def writing(self) -> Iterator[None]:
        with self._open("store") as store:
            with self._open("turnstile") as turnstile:
                start = last_excuse = time.monotonic()
                while not (_try(turnstile, fcntl.LOCK_EX) and _try(store, fcntl.LOCK_EX)):
                    now = time.monotonic()
                    if self._has_writer():
                        last_excuse = now
                    elif now - last_excuse > READER_SECONDS:
                        if not self._has_timed_reader():
                            raise self._being_read()
                        last_excuse = now
                        fcntl.flock(turnstile, fcntl.LOCK_UN)  # Other readers need not wait for that one.
                        time.sleep(_LETTING_IN_SECONDS)
                    if now - start > WRITER_SECONDS:
                        raise self._being_read() if self._has_timed_reader() else busy(self._store)
                    time.sleep(_POLL_SECONDS)
            yield

    @contextmanager
    def job(self, name: str) -> Iterator[None]:
        with self._open(f"job-{hashlib.sha256(name.encode()).hexdigest()[:16]}") as lock:
            if not _try(lock, fcntl.LOCK_EX):
                raise PointsmithError(
                    f"The job {name!r} is already running on this store. Wait for that run, or stop it."
                )
            yield

    def _has_writer(self) -> bool:
        with self._open("store") as store:
            return not _try(store, fcntl.LOCK_SH)

    def _has_timed_reader(self) -> bool:
        with self._open("timed-read") as mark:
            return not _try(mark, fcntl.LOCK_EX)

    def _being_read(self) -> Unavailable:
        return Unavailable(f"A query is reading the store {self._store}. Let it finish, or stop it.")

    @contextmanager
    def _open(self, name: str) -> Iterator[int]:
        self.folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(self.folder / name, os.O_RDONLY | os.O_CREAT, 0o666)
        try:
            yield descriptor
        finally:
            os.close(descriptor)


def busy(store: Path) -> Unavailable:
    return Unavailable(f"The store {store} is busy with a long write, such as a refresh or a backup. Try again later.")


def _try(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True

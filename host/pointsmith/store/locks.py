"""Locks beside the store. The system frees them when their process ends, however it ends."""

import fcntl
import hashlib
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pointsmith.base.errors import PointsmithError, Unavailable

READER_SECONDS = 2.0
"""How long a writer waits for a query, or for another program."""
WRITER_SECONDS = 20.0
"""How long it waits for another writer, whose commit may be a large one."""
_POLL_SECONDS = 0.005


class Locks:
    """Whoever waits for the store holds the turnstile, so that the one who just left cannot barge back in."""

    def __init__(self, store: Path) -> None:
        self._store = store
        self.folder = store.with_name(f"{store.name}.locks")

    @contextmanager
    def reading(self, deadline: float) -> Iterator[None]:
        with self._open("store") as store:
            with self._open("turnstile") as turnstile:
                while not (_try(turnstile, fcntl.LOCK_EX) and _try(store, fcntl.LOCK_SH)):
                    if time.monotonic() > deadline:
                        raise busy(self._store)
                    time.sleep(_POLL_SECONDS)
            yield

    @contextmanager
    def writing(self) -> Iterator[None]:
        with self._open("store") as store:
            with self._open("turnstile") as turnstile:
                start = last_writer = time.monotonic()
                while not (_try(turnstile, fcntl.LOCK_EX) and _try(store, fcntl.LOCK_EX)):
                    now = time.monotonic()
                    if self._has_writer():
                        last_writer = now
                    if now - last_writer > READER_SECONDS:
                        raise Unavailable(f"A query is reading the store {self._store}. Let it finish, or stop it.")
                    if now - start > WRITER_SECONDS:
                        raise busy(self._store)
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

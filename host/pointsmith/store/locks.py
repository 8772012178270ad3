"""Locks beside the store. The system frees them when their process ends, however it ends."""

import fcntl
import hashlib
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from pointsmith.base.errors import PointsmithError


class Locks:
    def __init__(self, store: Path) -> None:
        self._folder = store.with_name(f"{store.name}.locks")

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Waits for the store. A waiter holds the turnstile, so whoever just left cannot barge back in."""
        with ExitStack() as held:
            with self._lock("turnstile", fcntl.LOCK_EX):
                held.enter_context(self._lock("store", fcntl.LOCK_EX))
            yield

    @contextmanager
    def job(self, name: str) -> Iterator[None]:
        with ExitStack() as held:
            try:
                file = f"job-{hashlib.sha256(name.encode()).hexdigest()[:16]}"
                held.enter_context(self._lock(file, fcntl.LOCK_EX | fcntl.LOCK_NB))
            except BlockingIOError:
                raise PointsmithError(
                    f"The job {name!r} is already running on this store. Wait for that run, or stop it."
                ) from None
            yield

    @contextmanager
    def _lock(self, name: str, operation: int) -> Iterator[None]:
        self._folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(self._folder / name, os.O_RDONLY | os.O_CREAT, 0o666)
        try:
            fcntl.flock(descriptor, operation)
            yield
        finally:
            os.close(descriptor)

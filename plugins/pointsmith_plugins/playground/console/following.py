"""Keeps a view in step with the store, without keeping jobs out of it."""

import logging
import time
from collections.abc import Callable
from threading import Event
from typing import Generic, TypeVar

from nicegui import background_tasks, run, ui

from pointsmith import PointsmithError, Unavailable
from pointsmith.library.browsing import StoreReader, reading, store_stamp
from pointsmith_plugins.playground.console.parts.controls import Notice
from pointsmith_plugins.playground.model.store import ProjectStore

Q = TypeVar("Q")
A = TypeVar("A")

_REST = 3
"""After a read, the store is left alone this many times as long."""
_SHORTEST_REST_SECONDS = 0.4
_QUIET_WAIT_SECONDS = 3
"""A longer wait for the store is explained. It goes on, since to give up would lose the place in line."""
_OLDEST_SECONDS = 15
"""Ages, and ranges such as the last hour, move on even while the store does not."""
_HELD = "Another program or a long write is holding the store. This view carries on when it is free."


class Follower(Generic[Q, A]):
    """Answers a view's question, and again whenever the store changes. An answer to an earlier question is dropped."""

    def __init__(
        self,
        store: ProjectStore,
        read: Callable[[StoreReader, Q], A],
        show: Callable[[A | None], None],
        root: ui.element,
        notice: Notice,
    ) -> None:
        """`read` is called on a thread. `show` is given None while there is no store."""
        self._store, self._read, self._show, self._root, self._notice = store, read, show, root, notice
        self.question: Q | None = None
        self._stop: Event | None = None
        """That of the read under way."""
        self._waiting_since: float | None = None
        """Until that read has the store."""
        self._stamp: object = None
        self._read_at = self._rests_until = 0.0

    def ask(self, question: Q | None) -> None:
        if question != self.question:
            self.question = question
            self._notice.hide()
            self._root.classes("loading" * (question is not None), remove="loading" * (question is None))
            self.again()

    def again(self) -> None:
        """At once."""
        if self._stop:
            self._stop.set()
        self._stop = None
        if self.question is not None:
            self._stop = Event()
            self._waiting_since = time.monotonic()
            background_tasks.create(self._answer(self.question, self._stop), name="store read")

    def pulse(self) -> None:
        now = time.monotonic()
        if self._stop and (since := self._waiting_since) and now - since > _QUIET_WAIT_SECONDS:
            self._notice.show("warn", _HELD)
        if self._stop or now < self._rests_until:
            return
        if store_stamp(self._store.path) != self._stamp or now - self._read_at > _OLDEST_SECONDS:
            self.again()

    async def _answer(self, question: Q, stop: Event) -> None:
        answer, stamp, trouble = None, store_stamp(self._store.path), None
        try:
            answer = await run.io_bound(self._read_store, question, stop)
        except Unavailable:
            stamp, trouble = None, _HELD
        except PointsmithError as error:
            trouble = str(error)
        except Exception as error:  # Or the view would stand still, and say nothing.
            logging.getLogger(__name__).exception("A view could not read the store.")
            trouble = f"{type(error).__name__}: {error}. This is a fault in Pointsmith: see the terminal."
        if stop.is_set() or self._root.is_deleted:
            return
        self._stop, self._stamp, self._read_at = None, stamp, time.monotonic()
        self._root.classes(remove="loading")
        if trouble:
            self._notice.show("warn", trouble)
        else:
            self._notice.hide()
            with self._root:
                self._show(answer)

    def _read_store(self, question: Q, stop: Event) -> A | None:
        if not self._store.exists:
            return None
        with reading(self._store.path, stop=stop) as reader:
            if stop.is_set():
                return None
            opened, self._waiting_since = time.monotonic(), None
            try:
                return self._read(reader, question)
            finally:
                now = time.monotonic()
                self._rests_until = now + max(_REST * (now - opened), _SHORTEST_REST_SECONDS)

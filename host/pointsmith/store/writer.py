"""A process's one writer for a store. Its threads wait in line, and hand the attached file from one to the next."""

import shutil
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar
from weakref import WeakValueDictionary

from pointsmith.base.errors import Unavailable
from pointsmith.store import files, schema
from pointsmith.store.locks import READER_SECONDS, WRITER_SECONDS, Locks, busy

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

    from pointsmith.store.appends import Append

_HOLD_SECONDS = 0.75
"""After this long the file is closed, even if more threads wait."""
_REST_SECONDS = 0.2
"""The longest that it then stays closed. Other DuckDB clients do not wait in line, so they need a gap.
The threads that come meanwhile share one attach, which costs as much as several small commits."""
# Each attach replays the log, so a checkpoint empties it at either of these sizes.
_LOG_COMMITS = 200
_LOG_BYTES = 2 << 20
_VACUUM_TASKS = 100
"""DuckDB's default."""
_MOST_UNVACUUMED = 100
"""Checkpoints in a row. Each leaves a small row group in every table that has grown."""


@dataclass(eq=False)
class _Waiter:
    called: threading.Event = field(default_factory=threading.Event)
    failure: str = ""


class Writer:
    _all: ClassVar["WeakValueDictionary[Path, Writer]"] = WeakValueDictionary()
    _all_lock = threading.Lock()

    @classmethod
    def of(cls, path: Path) -> "Writer":
        with cls._all_lock:
            return cls._all.setdefault(path, cls(path))

    def __init__(self, path: Path) -> None:
        self._path = path
        self._line: deque[_Waiter] = deque()
        self._line_lock = threading.Lock()
        self._turns = 0
        self._appends: dict[Append, bool | None] = {}
        """Whether each was written, until its thread has seen that. None while it waits."""
        self._appending = threading.Condition()
        self._has_leader = False
        # The rest belongs to the thread at the head of the line.
        self._engine: DuckDBPyConnection | None = None
        """Kept with no file attached, since starting DuckDB costs as much as a small commit."""
        self._held: ExitStack | None = None
        self._held_since = self._rest_until = 0.0
        self._is_shared = self._is_current = self._is_checkpoint_due = False
        self._commits_in_log = self._until_vacuum = 0

    @contextmanager
    def transaction(self) -> Iterator["DuckDBPyConnection"]:
        with self._turn() as engine, engine.cursor() as connection:
            connection.execute(f"USE {files.DATABASE}")
            if not self._is_current:
                schema.make_current(connection, str(self._path))
                self._is_current = True
            connection.begin()
            yield connection
            connection.commit()
            self._commits_in_log += 1

    def append(self, append: "Append") -> bool:
        """Whether it was written. One of the waiting threads writes for all, and the others sleep meanwhile."""
        with self._appending:
            self._appends[append] = None
            self._appending.wait_for(lambda: self._appends[append] is not None or not self._has_leader)
            if self._appends[append] is not None:
                return bool(self._appends.pop(append))
            self._has_leader = True
        outcomes: dict[Append, bool] | None = None
        try:
            outcomes = self._write_appends()
        except Unavailable:
            raise
        except Exception:
            return False  # The fault may be another job's. It shows again, in the right job's own transaction.
        else:
            return outcomes[append]
        finally:
            with self._appending:
                self._appends.update(outcomes or dict.fromkeys(self._waiting_appends(), False))
                del self._appends[append]
                self._has_leader = False
                self._appending.notify_all()

    def _write_appends(self) -> dict["Append", bool]:
        from pointsmith.store import appends

        with self.transaction() as connection:
            group = self._waiting_appends()
            self._is_shared |= len(group) > 1
            written = appends.write(connection, group)
        return {each: each in written for each in group}

    def _waiting_appends(self) -> list["Append"]:
        with self._appending:
            return [each for each, outcome in self._appends.items() if outcome is None]

    def checkpoint(self) -> None:
        """If other threads wait in line, the last of them does it. Many jobs that stop together then need only one."""
        with self._turn() as engine:
            if len(self._line) > 1:
                self._is_checkpoint_due = True
            else:
                self._checkpoint(engine)

    @contextmanager
    def _turn(self) -> Iterator["DuckDBPyConnection"]:
        waiter = _Waiter()
        try:
            self._wait(waiter)
            try:
                yield self._engine if self._held and self._engine else self._attach()
            except BaseException:
                self._close()  # After some errors DuckDB refuses all further work.
                raise
            if len(self._line) > 1 and time.monotonic() - self._held_since < _HOLD_SECONDS:
                self._is_shared = True
            else:
                self._detach()
        finally:
            self._leave(waiter)

    def _wait(self, waiter: _Waiter) -> None:
        with self._line_lock:
            self._line.append(waiter)
            if len(self._line) == 1:
                return
            turns = self._turns
        while not waiter.called.wait(WRITER_SECONDS):
            if turns == self._turns:
                raise busy(self._path)
            turns = self._turns
        if waiter.failure:
            raise Unavailable(waiter.failure)

    def _leave(self, waiter: _Waiter) -> None:
        with self._line_lock:
            if waiter not in self._line:
                return
            was_head = self._line[0] is waiter
            self._line.remove(waiter)
            if was_head:
                self._turns += 1
                if self._line:
                    self._line[0].called.set()
                else:
                    self._close_if_held()  # The thread that it was kept for has given up.

    def _send_away(self, failure: str) -> None:
        """Those in line would each wait as long again, for the same answer."""
        with self._line_lock:
            while len(self._line) > 1:
                waiter = self._line.pop()
                waiter.failure = failure
                waiter.called.set()

    def _attach(self) -> "DuckDBPyConnection":
        time.sleep(max(0.0, self._rest_until - time.monotonic()))
        engine = self._engine = self._engine or files.new_engine(Locks(self._path).folder)
        self._held = ExitStack()
        try:
            self._held.enter_context(Locks(self._path).writing())
            self._held_since = time.monotonic()
            if not files.exists(self._path):
                files.create(engine, self._path)
            files.attach(engine, self._path, time.monotonic() + READER_SECONDS)
        except Unavailable as error:
            self._send_away(str(error))
            raise
        self._is_shared = self._is_current = False
        return engine

    def _detach(self) -> None:
        import duckdb

        assert self._engine and self._held
        try:
            is_due = self._is_checkpoint_due and len(self._line) == 1
            if is_due or self._commits_in_log >= _LOG_COMMITS or self._log_size() >= _LOG_BYTES:
                self._checkpoint(self._engine)
            self._engine.execute(f"DETACH {files.DATABASE}")
        except duckdb.Error:
            self._close()  # The commits stand, in the log.
        else:
            self._release()
        if self._is_shared:
            now = time.monotonic()
            self._rest_until = now + min(3 * (now - self._held_since), _REST_SECONDS)

    def _checkpoint(self, engine: "DuckDBPyConnection") -> None:
        """A vacuum writes all of the jobs' memory again. So the more there is, the more checkpoints go without."""
        vacuums = not self._until_vacuum
        engine.execute(f"SET max_vacuum_tasks = {_VACUUM_TASKS * vacuums}; CHECKPOINT {files.DATABASE}")
        self._commits_in_log, self._is_checkpoint_due = 0, False
        if vacuums:
            self._until_vacuum = min(_memory_bytes(engine) // _LOG_BYTES, _MOST_UNVACUUMED)
        else:
            self._until_vacuum -= 1

    def _log_size(self) -> int:
        try:
            return files.log_of(self._path).stat().st_size
        except OSError:
            return 0

    def _close_if_held(self) -> None:
        if self._held:
            self._close()

    def _close(self) -> None:
        engine, self._engine = self._engine, None
        try:
            if engine:
                engine.close()
        finally:
            self._release()

    def _release(self) -> None:
        held, self._held = self._held, None
        if held:
            with held, suppress(OSError):
                shutil.copymode(self._path, files.log_of(self._path))  # The log is as private as the store.


def _memory_bytes(engine: "DuckDBPyConnection") -> int:
    import duckdb

    try:
        [(size,)] = engine.execute(f"SELECT sum(strlen(value)) FROM {files.DATABASE}._pointsmith.memory").fetchall()
    except duckdb.CatalogException:  # Its first transaction has failed.
        return 0
    return int(size or 0)

"""The side of the process that runs jobs."""

import json
import os
import secrets
import selectors
import socket
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from threading import Event, Lock, Thread
from typing import Any

from pointsmith.base.errors import JobError, PointsmithError
from pointsmith.base.secrets import redact
from pointsmith.service.control import wire
from pointsmith.service.hosting import HostedJob
from pointsmith.service.log import wording
from pointsmith.service.operations import OPERATIONS

Jobs = Callable[[], Mapping[str, HostedJob]]

_CLIENT_SECONDS = 30.0
"""A client that reads nothing for this long has its work cancelled, so that it cannot hold up a job."""
_LAST_PARTS_SECONDS = 0.5
"""How long a process that is ending lets a reader take the parts that are left."""
_LONGEST_REQUEST = 2**24


@contextmanager
def offering(store: Path, jobs: Jobs, warn: Callable[[str], None]) -> Iterator[None]:
    """Answers requests on those jobs for the length of the block. At its end, they are cancelled and waited for."""
    with ExitStack() as held:
        try:
            listener = held.enter_context(_listening(wire.socket_folder(store)))
        except OSError as error:  # Some file systems have no sockets, and the jobs can do without.
            warn(f"There is no control socket, so `status`, `pause` and others cannot reach this process: {error}")
        else:
            ending, end = map(held.enter_context, socket.socketpair())
            thread = Thread(target=_accept, args=(listener, ending, jobs), name="control", daemon=True)
            thread.start()
            held.callback(thread.join)
            held.callback(end.shutdown, socket.SHUT_WR)
        yield


@contextmanager
def _listening(folder: Path) -> Iterator[socket.socket]:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.chmod(0o700)
    for other in folder.glob("*.sock"):
        try:
            wire.connect(other, 0).close()
        except ConnectionRefusedError:  # Its process was killed.
            other.unlink(missing_ok=True)
        except OSError:
            continue
    # It gets its name once it listens, or another process might take it for a dead one.
    draft = folder / secrets.token_hex(6)
    path = draft.with_suffix(".sock")
    with socket.socket(socket.AF_UNIX) as listener:
        with wire.address_of(draft) as address:
            listener.bind(address)
        draft.chmod(0o600)
        listener.listen()
        draft.rename(path)
        try:
            yield listener
        finally:
            path.unlink(missing_ok=True)


def _accept(listener: socket.socket, ending: socket.socket, jobs: Jobs) -> None:
    calls: list[_Call] = []
    with selectors.DefaultSelector() as selector:
        selector.register(listener, selectors.EVENT_READ)
        selector.register(ending, selectors.EVENT_READ)
        while all(key.fileobj is listener for key, _ in selector.select()):
            calls = [call for call in calls if call.thread.is_alive()]
            try:
                calls.append(_Call(listener.accept()[0], jobs))
            except OSError:  # The process has no file descriptor to spare.
                Event().wait(0.1)
    for call in calls:
        call.cancel()
    for call in calls:
        call.join()


class _Call:
    """One thread does the work, while another waits for the client to close."""

    def __init__(self, connection: socket.socket, jobs: Jobs) -> None:
        connection.settimeout(_CLIENT_SECONDS)
        self._connection, self._jobs = connection, jobs
        self._stop, self._sending = Event(), Lock()
        self._sends_parts = False
        self.thread = Thread(target=self._attend, name="control request", daemon=True)
        self.thread.start()

    def cancel(self) -> None:
        self._stop.set()
        self._shut(socket.SHUT_RD)

    def join(self) -> None:
        """After `cancel`. Work is waited for, but a reader of parts is not."""
        self.thread.join(_LAST_PARTS_SECONDS)
        if self._sends_parts:
            self._shut(socket.SHUT_RDWR)
        self.thread.join()

    def _attend(self) -> None:
        with self._connection, suppress(OSError):
            with self._connection.makefile("rb") as lines:
                request = lines.readline(_LONGEST_REQUEST)
            if request:
                work = Thread(target=self._answer, args=(request,), name="control work", daemon=True)
                work.start()
                self._wait_for_close()
                self._stop.set()
                work.join()

    def _wait_for_close(self) -> None:
        with suppress(OSError):
            while True:
                with suppress(TimeoutError):
                    if not self._connection.recv(1024):
                        return

    def _answer(self, request: bytes) -> None:
        try:
            result = self._perform(*json.loads(request))
            if isinstance(result, Generator):
                self._send_parts(result)
                result = None
            self._send("result", result)
        except BaseException as error:  # Even a plugin's SystemExit is the failure of one request.
            kind = next((name for name, kind in wire.ERRORS.items() if isinstance(error, kind)), "PointsmithError")
            self._send("failure", kind, redact(wording(error)))
        self._shut(socket.SHUT_RDWR)

    def _perform(self, name: str, operation: str, arguments: dict[str, Any]) -> Any:
        jobs, reporter = self._jobs(), wire.SendingReporter(self._send)
        if operation == wire.LIST_JOBS:
            return {name: {"holds": job.holds_lock, "takes_work": job.takes_work} for name, job in jobs.items()}
        if name not in jobs:
            raise PointsmithError(f"Process {os.getpid()} no longer runs the job {name!r}. Try again.")
        if operation not in OPERATIONS:
            raise JobError(f"Process {os.getpid()}, which runs {name!r}, has no {operation!r}. Restart it to upgrade.")
        return OPERATIONS[operation](jobs[name], reporter, jobs[name].or_shutdown(self._stop), **arguments)

    def _send_parts(self, parts: Generator[Any, None, None]) -> None:
        self._sends_parts = True
        with closing(parts):
            for part in parts:
                if not self._send("part", part):
                    return

    def _send(self, *values: Any) -> bool:
        """False if the client has gone."""
        line = wire.encode(*values)
        with self._sending:
            try:
                self._connection.sendall(line)
            except OSError:
                self._stop.set()
                self._shut(socket.SHUT_RDWR)
                return False
        return True

    def _shut(self, how: int) -> None:
        with suppress(OSError):
            self._connection.shutdown(how)

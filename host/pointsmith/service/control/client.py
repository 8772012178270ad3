"""The side of a command."""

import json
import os
import socket
import time
from collections.abc import Generator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from typing import Any

from pointsmith.base.errors import JobError, PointsmithError
from pointsmith.engine.report import Reporter
from pointsmith.service.control import wire

_ANSWER_SECONDS = 10.0
_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class RemoteJob:
    """A job that some process offers."""

    name: str
    path: Path
    holds: bool
    """Whether that process has the job's lock. Between scheduled runs, `serve` does not."""
    takes_work: bool

    def ask(self, operation: str, reporter: Reporter | None = None, stop: Event | None = None, **arguments: Any) -> Any:
        """Returns the operation's result, or raises its error. `stop` cancels it, and its answer is still awaited."""
        try:
            return _request(self.path, [self.name, operation, arguments], reporter or Reporter(), stop or Event())
        except Gone:
            raise PointsmithError(
                f"The process that runs {self.name!r} ended before it answered. What it committed stands. Try again."
            ) from None

    def status(self) -> dict[str, Any] | None:
        """None if its run has just ended, or its process does not answer."""
        with suppress(Gone, PointsmithError):
            deadline = time.monotonic() + _ANSWER_SECONDS
            return dict(_request(self.path, [self.name, "status", {}], Reporter(), Event(), deadline))
        return None

    def follow(self, operation: str, reporter: Reporter, stop: Event, **arguments: Any) -> Generator[Any, None, Any]:
        """The parts of a result that has no end of its own. It raises `Gone` if the connection breaks."""
        return _exchange(self.path, [self.name, operation, arguments], reporter, stop, float("inf"))


def remote_jobs(store: Path) -> dict[str, RemoteJob]:
    """The jobs that processes run on this store. If two offer one job, it is the one that holds it."""
    folder, found = wire.socket_folder(store), []
    try:
        paths = sorted(folder / name for name in os.listdir(folder) if name.endswith(".sock"))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except PermissionError:
        raise PointsmithError(
            f"Only the user who runs this store's jobs may open {folder}. Run as that user."
        ) from None
    for path in paths:
        with suppress(Gone):
            jobs = _request(path, ["", wire.LIST_JOBS, {}], Reporter(), Event(), time.monotonic() + _ANSWER_SECONDS)
            found += [RemoteJob(name, path, job["holds"], job["takes_work"]) for name, job in jobs.items()]
    return {job.name: job for job in sorted(found, key=lambda job: (job.holds, job.takes_work))}


class Gone(Exception):
    """The process has ended, or does not answer."""


def _request(path: Path, request: list[Any], reporter: Reporter, stop: Event, deadline: float = float("inf")) -> Any:
    try:
        next(_exchange(path, request, reporter, stop, deadline))
    except StopIteration as end:
        return end.value
    raise JobError(f"The result of {request[1]!r} comes in parts.")


def _exchange(
    path: Path, request: list[Any], reporter: Reporter, stop: Event, deadline: float
) -> Generator[Any, None, Any]:
    """Yields the result's parts, if it has any, and returns the result."""
    try:
        connection = wire.connect(path, _ANSWER_SECONDS)
    except OSError:
        raise Gone from None
    with connection:
        with suppress(OSError):  # It shows when the answer is read.
            connection.sendall(wire.encode(*request))
        connection.settimeout(_POLL_SECONDS)
        unread = bytearray()
        while time.monotonic() < deadline:
            if stop.is_set():
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_WR)
            received = _receive(connection)
            unread += received
            if b"\n" not in received:
                continue
            *lines, unread = unread.split(b"\n")
            for event, *values in map(json.loads, lines):
                if event == "result":
                    return values[0]
                if event == "failure":
                    raise wire.ERRORS.get(values[0], PointsmithError)(values[1])
                if event == "part":
                    yield values[0]
                else:
                    wire.report(reporter, event, values)
    raise Gone


def _receive(connection: socket.socket) -> bytes:
    """Empty if nothing has come yet."""
    try:
        if received := connection.recv(2**16):
            return received
    except TimeoutError:
        return b""
    except OSError:
        pass
    raise Gone

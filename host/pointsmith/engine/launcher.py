"""Starts worker processes, through `worker/fork_server.py`. It imports little, so that a command can begin early."""

import atexit
import fcntl
import mmap
import os
import pickle
import select
import signal
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress
from typing import IO

from pointsmith.worker.wire import LOADING, SLOT_SIZE, STATUS, send

# All that a worker gets: Arrow's own allocators and numpy's threads reserve more than a memory limit allows.
_ENVIRONMENT = {
    "ARROW_DEFAULT_MEMORY_POOL": "system",
    "JE_ARROW_MALLOC_CONF": "background_thread:false",
    "OPENBLAS_NUM_THREADS": "1",
    "PYTHONHASHSEED": "0",
    "TZ": "UTC",
}
_BOOT = "import sys; sys.path[:] = sys.argv[1:]; from pointsmith.worker.fork_server import main; main()"


class WorkerProcess:
    def __init__(self) -> None:
        surroundings = pickle.dumps((os.getcwd(), _module_path()))
        with ExitStack() as theirs, ExitStack() as ours:
            self._control, control = socket.socketpair()
            tasks, self.tasks = _pipe()
            self.answers, answers = _pipe()
            for own, other in (self._control, control), (self.tasks, tasks), (self.answers, answers):
                ours.enter_context(own)
                theirs.enter_context(other)
            self._errors = ours.enter_context(_scratch_file())
            shared = theirs.enter_context(_scratch_file())
            shared.truncate(SLOT_SIZE)
            self.slot = memoryview(mmap.mmap(shared.fileno(), SLOT_SIZE)).cast("q")
            self.slot[0] = LOADING
            self._server = _request([each.fileno() for each in (control, tasks, answers, self._errors, shared)])
            ours.pop_all()
        self._control_lock = threading.Lock()
        with suppress(BrokenPipeError):  # The first read finds out why.
            send(self.tasks, surroundings)

    def kill(self) -> None:
        """Safe from any thread."""
        with self._control_lock, suppress(OSError):
            self._control.shutdown(socket.SHUT_WR)

    def end(self, grace: float = 0) -> tuple[int, str]:
        """Kills it unless it exits within `grace` seconds. Returns its exit status and its last line of errors."""
        poller = select.poll()
        poller.register(self._control, select.POLLIN)
        poller.poll(grace * 1000)
        self.kill()
        if answer := self._control.recv(STATUS.size, socket.MSG_WAITALL):
            ending = STATUS.unpack(answer)[0], _last_line(self._errors)
        else:
            ending = self._server.ending()
        with self._control_lock:
            self._control.close()
        for file in self.tasks, self.answers, self._errors:
            with suppress(BrokenPipeError):
                file.close()
        return ending


class _ForkServer:
    def __init__(self) -> None:
        self.requests, theirs = socket.socketpair()
        self._errors = _scratch_file()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-X", "utf8", "-c", _BOOT, *_module_path()],
                stdin=theirs.fileno(),
                stdout=self._errors,
                stderr=self._errors,
                cwd="/",
                env=_ENVIRONMENT,
                start_new_session=True,
            )
        self._ending: tuple[int, str] | None = None

    def ending(self) -> tuple[int, str]:
        """Of a server that has failed, and taken its workers with it."""
        with _lock:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(1)
            return self.close()

    def close(self) -> tuple[int, str]:
        if self._ending is None:
            self.requests.close()
            self._process.kill()
            with self._errors:
                self._ending = self._process.wait() or -signal.SIGKILL, _last_line(self._errors)
        return self._ending


_server: _ForkServer | None = None
_lock = threading.Lock()


def preload_workers() -> None:
    """Starts loading what workers need, in the background, so that the first one is ready sooner."""
    global _server
    with _lock:
        _server = _server or _ForkServer()


def _request(descriptors: list[int]) -> _ForkServer:
    global _server
    with _lock:
        if _server:
            try:
                socket.send_fds(_server.requests, [b"w"], descriptors)
                return _server
            except OSError:  # Something has killed it.
                _server.close()
        _server = _ForkServer()
        with suppress(BrokenPipeError):  # It has ended already. The worker's first read finds out why.
            socket.send_fds(_server.requests, [b"w"], descriptors)
        return _server


@atexit.register
def _close_server() -> None:
    if _server:
        _server.close()


def _disown_server() -> None:
    """A program that uses the library may fork. The copy starts a server of its own."""
    global _server, _lock
    if _server:
        _server.requests.close()
    _server, _lock = None, threading.Lock()


os.register_at_fork(after_in_child=_disown_server)


def _module_path() -> list[str]:
    return [os.path.abspath(folder) for folder in sys.path]


def _pipe() -> tuple[IO[bytes], IO[bytes]]:
    reader, writer = os.pipe()
    with suppress(AttributeError, OSError):  # Larger pipes are only quicker.
        fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 2**20)
    return os.fdopen(reader, "rb"), os.fdopen(writer, "wb")


def _scratch_file() -> IO[bytes]:
    if hasattr(os, "memfd_create"):  # Works on a full disk too.
        return os.fdopen(os.memfd_create("pointsmith"), "w+b")
    import tempfile

    return tempfile.TemporaryFile()


def _last_line(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read().decode(errors="replace").strip().rpartition("\n")[2]

"""The process that forks a host's workers. It imports what they need once, and they share that memory.

It starts with none of the host's environment, and no plan, message or secret passes through it, so a worker inherits
nothing of the host or of another job. `wire` describes its requests.
"""

import gc
import os
import selectors
import signal
import socket
import sys
import traceback
from contextlib import suppress
from importlib import import_module
from typing import NoReturn

from pointsmith.worker.wire import STATUS, WORKER_FILES

_PRELOADED = (
    "jsonschema_rs",
    "pointsmith.reading.decoding",
    "pointsmith.scripting.processor",
    "pointsmith.scripting.runtime",
    "pointsmith.worker.main",
)


def main() -> NoReturn:
    # A service manager signals every process. The host alone decides when a worker ends.
    for number in signal.SIGINT, signal.SIGTERM:
        signal.signal(number, signal.SIG_IGN)
    gc.disable()
    _preload()
    gc.freeze()  # A collection would write to each object, and so make a copy of its page.
    _Server(socket.socket(fileno=0)).serve()
    os._exit(0)


def _preload() -> None:
    _import_heapq()
    _import_arrow()
    for name in _PRELOADED:
        import_module(name)
    with suppress(OSError, RuntimeError, ImportError):  # Each worker reports a layer that is missing.
        import_module("pyseccomp")


def _import_heapq() -> None:
    """Its C functions write to a list directly, so state would miss the change. Its Python ones use the methods."""
    sys.modules["_heapq"] = None  # type: ignore[assignment]
    sys.modules.pop("heapq", None)
    import_module("heapq")


def _import_arrow() -> None:
    """Arrow imports pandas and numpy if they are installed, which would double the start-up for nothing."""
    unwanted = dict.fromkeys(("pandas", "numpy", "cloudpickle"))
    sys.modules.update(unwanted)  # type: ignore[arg-type]
    import pyarrow

    pyarrow.array([0])
    for name in unwanted:
        del sys.modules[name]


class _Server:
    """Only a parent can kill a process with no risk that its id has gone to another, so the host asks this one to."""

    def __init__(self, requests: socket.socket) -> None:
        self._requests = requests
        self._controls: dict[int, socket.socket] = {}
        """By process id, of the workers that have not been waited for."""
        self._selector = selectors.PollSelector()
        self._exits, self._exits_writer = socket.socketpair()
        self._exits_writer.setblocking(False)
        signal.set_wakeup_fd(self._exits_writer.fileno(), warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for each in requests, self._exits:
            self._selector.register(each, selectors.EVENT_READ)

    def serve(self) -> None:
        """Until the host ends, however it does."""
        while True:
            key, _ = self._selector.select()[0]
            if key.fileobj is self._exits:
                self._exits.recv(4096)
                self._report_exits()
            elif key.fileobj is self._requests:
                request, descriptors, *_ = socket.recv_fds(self._requests, 1, WORKER_FILES)
                if not request:
                    break
                self._fork(*descriptors)
            else:
                self._selector.unregister(key.fileobj)
                os.kill(key.data, signal.SIGKILL)
        for pid in self._controls:
            os.kill(pid, signal.SIGKILL)

    def _fork(self, control_descriptor: int, tasks: int, answers: int, errors: int, slot: int) -> None:
        control, parent = socket.socket(fileno=control_descriptor), os.getpid()
        try:
            pid = os.fork()
        except OSError as error:
            os.write(errors, f"the system refused a new process: {error.strerror}".encode())
            _send_status(control, 1)
        else:
            if pid == 0:
                control.close()
                self._become_worker(parent, tasks, answers, errors, slot)
            self._controls[pid] = control
            self._selector.register(control, selectors.EVENT_READ, pid)
        for descriptor in tasks, answers, errors, slot:
            os.close(descriptor)

    def _become_worker(self, parent: int, tasks: int, answers: int, errors: int, slot: int) -> NoReturn:
        from pointsmith.worker.lockdown import end_with_parent
        from pointsmith.worker.main import main

        try:
            end_with_parent(parent)
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for each in self._exits, self._exits_writer, *self._controls.values():
                each.close()
            # The first takes the place of the requests. A plugin's print goes with the errors.
            for old, new in (tasks, self._requests.detach()), (errors, 1), (errors, 2):
                os.dup2(old, new)
            for descriptor in tasks, errors:
                os.close(descriptor)
            main(os.fdopen(0, "rb"), os.fdopen(answers, "wb"), slot)
        except SystemExit as ending:
            os.write(2, str(ending.code).encode(errors="replace"))
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)

    def _report_exits(self) -> None:
        while self._controls:
            pid, status = os.waitpid(-1, os.WNOHANG)
            if not pid:
                return
            control = self._controls.pop(pid)
            with suppress(KeyError):  # The host had it killed.
                self._selector.unregister(control)
            _send_status(control, os.waitstatus_to_exitcode(status))


def _send_status(control: socket.socket, status: int) -> None:
    with control, suppress(OSError):
        control.sendall(STATUS.pack(status))

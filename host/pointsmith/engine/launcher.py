"""Starts worker processes. It imports little, so that a command can start one while it loads the job."""

import atexit
import fcntl
import mmap
import os
import subprocess
import sys
from contextlib import suppress
from typing import IO

from pointsmith.worker.wire import LOADING, SLOT_SIZE

# All that a worker gets: Arrow's own allocators and numpy's threads reserve more than a memory limit allows.
_ENVIRONMENT = {
    "ARROW_DEFAULT_MEMORY_POOL": "system",
    "JE_ARROW_MALLOC_CONF": "background_thread:false",
    "OPENBLAS_NUM_THREADS": "1",
    "PYTHONHASHSEED": "0",
    "TZ": "UTC",
}
_BOOT = "import sys; sys.path[:] = sys.argv[2:]; from pointsmith.worker.main import main; main(int(sys.argv[1]))"


class WorkerProcess:
    def __init__(self) -> None:
        self._errors = _scratch_file()
        with _scratch_file() as shared:
            shared.truncate(SLOT_SIZE)
            self.slot = memoryview(mmap.mmap(shared.fileno(), SLOT_SIZE)).cast("q")
            self.slot[0] = LOADING
            self._process = subprocess.Popen(
                [
                    sys.executable,
                    "-P",
                    "-X",
                    "utf8",
                    "-c",
                    _BOOT,
                    str(shared.fileno()),
                    *map(os.path.abspath, sys.path),
                ],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._errors,
                env=_ENVIRONMENT,
                pass_fds=[shared.fileno()],
                start_new_session=True,
            )
        assert self._process.stdin and self._process.stdout
        self.tasks: IO[bytes] = self._process.stdin
        self.answers: IO[bytes] = self._process.stdout
        for pipe in self.tasks, self.answers:
            with suppress(AttributeError, OSError):  # Larger pipes are only quicker.
                fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 2**20)

    def kill(self) -> None:
        """Safe from any thread."""
        self._process.kill()

    def end(self, grace: float = 0) -> tuple[int, str]:
        """Kills it unless it exits within `grace` seconds. Returns its exit status and its last line of errors."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(grace)
        self.kill()
        status = self._process.wait()
        self._errors.seek(0)
        last_words = self._errors.read().decode(errors="replace").strip().rpartition("\n")[2]
        for file in self.tasks, self.answers, self._errors:
            with suppress(BrokenPipeError):
                file.close()
        return status, last_words


def _scratch_file() -> IO[bytes]:
    if hasattr(os, "memfd_create"):  # Works on a full disk too.
        return os.fdopen(os.memfd_create("pointsmith"), "w+b")
    import tempfile

    return tempfile.TemporaryFile()


_spares: list[WorkerProcess] = []


def start_spare() -> None:
    """Starts a worker now, for the next `launch`. Call it from a thread that will outlive the worker."""
    if not _spares:
        _spares.append(WorkerProcess())


def launch() -> WorkerProcess:
    try:
        return _spares.pop()
    except IndexError:
        return WorkerProcess()


@atexit.register
def end_spares() -> None:
    while _spares:
        _spares.pop().end()

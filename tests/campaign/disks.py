"""A disk that can fill up: a small tmpfs where one can be mounted, and otherwise a limit on the size of files."""

import os
import resource
import shutil
import subprocess
from contextlib import contextmanager, suppress

_SIZE = "1g"


class Tmpfs:
    kind = "a tmpfs"

    def __init__(self, folder):
        self.folder = folder

    @contextmanager
    def full(self, room):
        """But for that many bytes, so that a write may get half way."""
        while not self._resize(shutil.disk_usage(self.folder).used + room + 1):
            pass  # The host wrote more meanwhile.
        try:
            yield
        finally:
            assert self._resize(_SIZE)

    def _resize(self, size):
        return not subprocess.run(["mount", "-o", f"remount,size={size}", self.folder], capture_output=True).returncode


class SizeLimit:
    """It holds for all the files of the host that is running."""

    kind = "a limit on the size of files"

    def __init__(self, folder, host):
        self.folder, self._host = folder, host

    @contextmanager
    def full(self, room):
        self._limit(4096 + room)
        try:
            yield
        finally:
            self._limit(resource.RLIM_INFINITY)

    def _limit(self, size):
        if pid := self._host.pid:
            with suppress(ProcessLookupError):
                resource.prlimit(pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


@contextmanager
def small_disk(folder, host):
    """Afterwards its files are in a plain folder of the same name."""
    folder.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={_SIZE}", "tmpfs", folder], capture_output=True).returncode:
        yield SizeLimit(folder, host)
        return
    try:
        yield Tmpfs(folder)
    finally:
        try:
            kept = shutil.copytree(folder, folder.with_suffix(".kept"), ignore=_sockets)
        finally:
            subprocess.run(["umount", "--lazy", folder], check=True)
        kept.replace(folder)


def _sockets(folder, names):
    return [name for name in names if not (os.path.isfile(path := os.path.join(folder, name)) or os.path.isdir(path))]

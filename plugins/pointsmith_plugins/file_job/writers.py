"""Which local files some program is still writing."""

import os
import stat
from contextlib import suppress
from glob import glob


def open_for_writing() -> set[str]:
    """Their real paths. Linux shows those of this user's processes, or to root all. Other systems show none."""
    paths = set()
    for descriptor in glob("/proc/[0-9]*/fd/*"):
        with suppress(OSError):
            if os.lstat(descriptor).st_mode & stat.S_IWUSR:
                paths.add(os.readlink(descriptor))
    return paths

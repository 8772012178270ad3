"""Times whole processes, and watches the memory of all that they start."""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

POINTSMITH = [str(Path(sys.executable).with_name("pointsmith"))]


@dataclass
class Cost:
    seconds: float
    peak_mb: float | None
    """If asked for: the highest PSS of all its processes together. Linux only."""


def measure(command, status=0, *, memory=False, **environment):
    """To watch `memory` takes a tenth of a core, which slows only a command that uses them all."""
    with tempfile.TemporaryFile() as output:
        start = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output, env=os.environ | environment)
        ended, sizes = threading.Event(), [0]
        watcher = threading.Thread(target=_watch, args=(process.pid, ended, sizes))
        if memory:
            watcher.start()
        process.wait()
        seconds = time.perf_counter() - start
        ended.set()
        if memory:
            watcher.join()
        output.seek(0)
        assert process.returncode == status, f"{command} failed:\n{output.read().decode()[-2000:]}"
    return Cost(seconds, max(sizes) / 1e6 if memory else None)


def paired(rounds, *sides):
    """Runs the sides in turn, so that a drift in the machine's speed touches all alike. Returns each side's costs."""
    return list(zip(*([side() for side in sides] for _ in range(rounds)), strict=True))


def seconds(costs):
    return statistics.median(cost.seconds for cost in costs)


def times_as_fast(ours, theirs):
    return statistics.median(other.seconds / own.seconds for own, other in zip(ours, theirs, strict=True))


def _watch(pid, ended, sizes):
    while not ended.wait(0.2):
        sizes.append(_resident(pid))


def _resident(pid):
    with suppress(OSError):
        # Workers share pages with the fork server. The proportional size counts each page once.
        own = 1024 * sum(map(int, re.findall(r"^Pss: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.M)))
        children = " ".join(file.read_text() for file in Path(f"/proc/{pid}/task").glob("*/children"))
        return own + sum(map(_resident, children.split()))
    return 0

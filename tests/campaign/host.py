"""The process under test: starting it, watching it work, and killing it or its workers."""

import json
import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections import Counter, deque
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from tests.campaign import forkserver
from tests.campaign.jobs import JOBS, SECRET

PATIENCE = 180
"""Seconds. A host that gets nowhere for this long has hung."""
_WRITES_IN_DOUBT = 3
"""The last writes to the inbox. Their acknowledgements may not have reached the broker, or not have been read there."""


class Host:
    def __init__(self, folder, breakage=None):
        self.pid = None
        self.log = folder / "serve.log"
        self.crashes = []
        """Lines of the log that show a fault in the code."""
        self.may_repeat = Counter()
        """For each MQTT message, the kills that came between its write to the inbox and its acknowledgement."""
        self._aims = folder / "aims"
        self._aims.mkdir()
        self._working = set()
        self._inbox_writes = deque(maxlen=_WRITES_IN_DOUBT)
        environment = os.environ | {"CAMPAIGN_PASSWORD": SECRET, "ARROW_DEFAULT_MEMORY_POOL": "system"}
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [sys.executable, "-P", forkserver.__file__, self._aims, breakage or ""]
        self._server = subprocess.Popen(command, env=environment, cwd=folder, bufsize=0, **pipes)
        self._reader = threading.Thread(target=self._read_log)
        self._reader.start()

    def start(self, jobs, store):
        self._working.clear()
        arguments = ["serve", str(jobs), "--store", str(store), "--port", "0"]
        self._server.stdin.write(json.dumps(arguments).encode() + b"\n")
        self.pid = int(self._server.stdout.readline())

    def note(self, text):
        """Puts what the campaign does among the lines of the log."""
        with self.log.open("a") as log:
            print(json.dumps({"time": datetime.now(UTC).isoformat(), "event": "campaign", "message": text}), file=log)

    def wait_for_work(self):
        """Until every job has committed records since the start, or since the last call."""
        deadline = time.monotonic() + PATIENCE
        while idle := set(JOBS) - self._working:
            assert (status := self._exit_status(0.02)) is None, f"the host ended by itself, with status {status}"
            assert time.monotonic() < deadline, f"no commit of {sorted(idle)} for {PATIENCE} s"
        self._working.clear()

    def kill(self):
        os.kill(self.pid, signal.SIGKILL)
        assert (status := self._exit_status(PATIENCE)) == -signal.SIGKILL, f"the host ended with status {status}"

    def kill_at(self, moment, seconds):
        """Whether the host got to that moment in time. If not, it is killed wherever it is."""
        (self._aims / moment).touch()
        status = self._exit_status(seconds)
        if status is None:
            self.kill()
        assert status in (None, -signal.SIGKILL), f"the host ended by itself, with status {status}"
        (self._aims / moment).unlink()
        return status is not None

    def kill_worker(self, random, seconds):
        """Whether it found one that was running. If not, it kills one that is waiting for a task."""
        deadline = time.monotonic() + seconds
        while True:
            workers = _descendants(self.pid)
            running = [pid for pid, state in workers.items() if state == "R"]
            if running or (workers and time.monotonic() > deadline):
                with suppress(ProcessLookupError):
                    os.kill(random.choice(running or list(workers)), signal.SIGKILL)
                    return bool(running)
            assert time.monotonic() < deadline + PATIENCE, "the host has no worker"
            time.sleep(0.01)

    def stop(self):
        os.kill(self.pid, signal.SIGTERM)
        assert (status := self._exit_status(PATIENCE)) == 0, f"after SIGTERM, the host's exit status was {status}"

    def close(self):
        if self.pid:
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)
        self._server.stdin.close()
        self._server.wait()
        self._reader.join()
        self._server.stdout.close()
        self._server.stderr.close()

    def _exit_status(self, seconds):
        if not select.select([self._server.stdout], [], [], seconds)[0]:
            return None
        self.pid = None
        return int(self._server.stdout.readline())

    def _read_log(self):
        with self.log.open("a", buffering=1) as log, open(self._server.stderr.fileno(), closefd=False) as lines:
            for line in lines:
                try:
                    entry = json.loads(line)
                except ValueError:
                    entry = {"event": None}
                if entry["event"] == "probe_commit":
                    self._working.add(entry["job"])
                elif entry["event"] == "probe_inbox":
                    if entry["ids"] not in self._inbox_writes:  # A full disk has the same write tried again.
                        self._inbox_writes.append(entry["ids"])
                elif entry["event"] == "probe_exit":
                    if entry["status"]:
                        self.may_repeat.update({each for ids in self._inbox_writes for each in ids})
                    self._inbox_writes.clear()
                elif line.strip() and entry["event"] != "reject":
                    log.write(line)
                    if "Traceback" in line or "panicked" in line:
                        self.crashes.append(line)


def _descendants(pid):
    """Their states, by process id."""
    found = {}
    with suppress(OSError):
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in map(int, children.read_text().split()):
                if (state := Path(f"/proc/{child}/stat").read_text().rpartition(")")[2].split()[0]) != "Z":
                    found |= {child: state} | _descendants(child)
    return found

"""`serve` is killed under load. Some senders try again with an idempotency key, and the others never do."""

import itertools
import json
import os
import random
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from tests.support.project import ROOT
from tests.support.servers import free_port, wait_for
from tests.support.webhooks import accepted, post_until_accepted

MOMENTS = ["after the inbox's write", None, "before the inbox's write", None, "after the journal's commit"]
"""None is a moment that chance picks."""
LINES = 3


class Senders:
    def __init__(self, port):
        self.port, self.answered, self._numbers = port, [], itertools.count(step=LINES)
        self.stop, self.give_up = threading.Event(), threading.Event()

    def send(self, has_key):
        while not self.stop.is_set():
            first = next(self._numbers)
            body = "\n".join(json.dumps({"id": first + line}) for line in range(LINES))
            if has_key:
                post_until_accepted(self.port, "/", body, {"Idempotency-Key": str(first)}, stop=self.give_up)
            if has_key or accepted(self.port, "/", body):
                self.answered.append(first)
            else:
                time.sleep(0.05)

    def until_more(self, count):
        wanted = len(self.answered) + count
        wait_for(lambda: len(self.answered) >= wanted, "requests to be accepted", 120)


@pytest.mark.parametrize("kills", [2, pytest.param(20, marks=[pytest.mark.slow, pytest.mark.timeout(900)])])
def test_every_accepted_request_is_stored_once_and_whole(project, kills):
    senders, chance, aims = Senders(free_port()), random.Random(17), project.folder / ".aims"
    aims.mkdir()
    source = {"type": "webhook", "port": senders.port, "idempotency_header": "Idempotency-Key"}
    project.job('app.WritePoint("id", input.Json["id"], entity="e")', source=source, on_duplicate="keep")
    command = [sys.executable, "-P", ROOT / "tests/campaign/forkserver.py", aims, ""]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": project.folder}
    with (
        (project.folder / ".log").open("w") as log,
        subprocess.Popen(command, stderr=log, **pipes) as forks,
        ThreadPoolExecutor(8) as threads,
    ):
        sending = [threads.submit(senders.send, number < 6) for number in range(8)]
        pid = None
        try:
            for number in range(kills + 1):
                print(json.dumps(["serve", ".", "--port", "0", "--workers", "1"]), file=forks.stdin, flush=True)
                pid = int(forks.stdout.readline())
                senders.until_more(chance.randint(20, 200))
                if number == kills:
                    senders.stop.set()
                    for each in sending:
                        each.result(120)
                    os.kill(pid, signal.SIGTERM)
                elif moment := MOMENTS[number % len(MOMENTS)]:
                    (aims / moment).touch()
                else:
                    os.kill(pid, signal.SIGKILL)
                status, pid = int(forks.stdout.readline()), None
                assert status == (0 if number == kills else -signal.SIGKILL)
                for aim in aims.iterdir():
                    aim.unlink()
        finally:
            senders.stop.set()
            senders.give_up.set()
            if pid:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)

    stored = Counter(int(value) for (value,) in project.query("SELECT value FROM points"))
    requests = {number - number % LINES for number in stored}
    assert set(senders.answered) - requests == set()
    assert stored == Counter(first + line for first in requests for line in range(LINES))

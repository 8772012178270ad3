"""Starts and stops real servers on loopback."""

import os
import shutil
import signal
import socket
import subprocess
import time
from collections import deque
from contextlib import contextmanager

import pytest


def unavailable(reason):
    """Skips on a user's machine. Fails in CI, which has to install everything."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def program(name):
    return shutil.which(name) or shutil.which(name, path="/usr/sbin") or unavailable(f"{name} is not installed")


def library(name):
    """Imports a module that comes with an extra."""
    try:
        return __import__(name)
    except ImportError:
        unavailable(f"the Python package {name} is not installed")


_RECENT_PORTS = deque(maxlen=100)


def free_port():
    """Not one that was just given out: the system offers it again until its server has started."""
    while True:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        if port not in _RECENT_PORTS:
            _RECENT_PORTS.append(port)
            return port


def wait_for(condition, what, seconds=60):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return value


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def server(command, port, log, *, stop=signal.SIGTERM, seconds=60, **options):
    """Runs a command for the length of the block, from when it listens on the port. Its output goes to `log`."""
    with open(log, "ab") as output:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, **options)
    try:
        wait_for(lambda: process.poll() is not None or listening(port), f"{command[0]} to start", seconds)
        assert process.poll() is None, log.read_text()
        yield process
    finally:
        process.send_signal(stop)
        try:
            process.wait(20)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()

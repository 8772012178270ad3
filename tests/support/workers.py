"""Finds a host's worker processes."""

from contextlib import suppress

import psutil


def workers_of(host):
    """By the host's process id. They are the children of its fork server."""
    found = []
    for child in psutil.Process(host).children():
        with suppress(psutil.NoSuchProcess):
            if "fork_server" in " ".join(child.cmdline()):
                found += child.children()
    return found

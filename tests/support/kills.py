"""A run that kills itself at a chosen moment of a commit to PostgreSQL or Delta Lake."""

import itertools
import os
import runpy
import signal
import subprocess
import sys


def kill(job, moment="after", commits=1, stdin=None, options=()):
    """`moment` is "before" or "after" the sink's flush."""
    command = [sys.executable, "-P", __file__, moment, str(commits), "run", job, *options]
    done = subprocess.run(command, input=stdin, capture_output=True)
    assert done.returncode == -signal.SIGKILL, done.stderr


def _dying(flush, moment, commits):
    flushes = itertools.count(1)

    def flush_and_die(sink):
        is_last = next(flushes) == commits
        if not is_last or moment == "after":
            flush(sink)
        if is_last:
            os.kill(os.getpid(), signal.SIGKILL)

    return flush_and_die


if __name__ == "__main__":
    from pointsmith_plugins.delta.sink import DeltaSink
    from pointsmith_plugins.postgres.sink import PostgresSink

    when = sys.argv.pop(1), int(sys.argv.pop(1))
    for sink in DeltaSink, PostgresSink:
        sink.flush = _dying(sink.flush, *when)
    runpy.run_module("pointsmith", run_name="__main__")

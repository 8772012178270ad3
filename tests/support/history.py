"""A job whose messages cannot be read again, which a test feeds one run at a time."""

import threading

from pointsmith import library
from pointsmith.base.times import clock, iso, to_datetime
from tests.support.fakes import push, unacknowledged
from tests.support.servers import wait_for

PUSH = {"type": "push"}


def feed(job, *messages):
    """Runs the listener until it has processed these."""
    push(job, *messages)
    stop = threading.Event()

    def stop_when_taken():
        try:
            wait_for(lambda: not unacknowledged(job), "the messages to be taken")
        finally:
            stop.set()

    thread = threading.Thread(target=stop_when_taken)
    thread.start()
    try:
        assert library.run(job, stop=stop, workers=1).read == len(messages)
    finally:
        thread.join()


def now():
    """For `--since`."""
    return iso(to_datetime(clock()))


def values(project, name="v"):
    return [value for (value,) in project.query(f"SELECT value FROM points WHERE name = '{name}' ORDER BY time")]

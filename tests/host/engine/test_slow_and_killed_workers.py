"""A script that is slow, and a worker that something else kills."""

import signal
from contextlib import suppress

import pytest

from tests.support.dask import dask  # noqa: F401
from tests.support.servers import library, wait_for
from tests.support.workers import workers_of

SLOW = """
from datetime import datetime, timedelta
until = datetime.now() + timedelta(milliseconds=20)
while datetime.now() < until:
    pass
app.WritePoint("n", input.Json["n"])
"""
BUSY_AT_TWO = """
for _ in range(100_000_000 if input.Json["n"] == 2 else 0):
    pass
app.WritePoint("n", input.Json["n"])
"""


def stored(project):
    return [n for (n,) in project.query("SELECT value FROM points")] if project.store.exists() else []


@pytest.mark.slow
def test_a_slow_script_commits_as_it_goes_and_a_stop_leaves_the_rest_to_the_next_run(project):
    project.write_lines("inbox/a.jsonl", ({"n": n} for n in range(5000)))
    source = {"type": "file", "path": "../inbox/*", "delete": True}
    run = project.spawn("run", project.job(SLOW, source=source), "--workers", 2)
    first = len(wait_for(lambda: stored(project), "the first commit"))
    wait_for(lambda: len(stored(project)) > first, "the second commit")
    run.send_signal(signal.SIGTERM)
    assert run.wait(60) == 1 and "Stopped before the end" in run.stderr.read()
    assert len(stored(project)) < 2000
    project.cli("run", project.job("app.WritePoint('n', input.Json['n'])", source=source))
    assert stored(project) == list(range(5000))


@pytest.mark.slow
def test_a_stop_waits_for_messages_that_cannot_be_read_again(project):
    run = project.spawn("run", project.job(SLOW), "--input", "-", stdin=-1)
    run.stdin.write("".join(f'{{"n": {n}}}\n' for n in range(300)))
    run.stdin.flush()
    wait_for(lambda: stored(project), "the first commit")
    run.send_signal(signal.SIGTERM)
    run.wait(60)
    assert stored(project) == list(range(300))


def busy_worker(parents):
    psutil = library("psutil")

    def busy():
        with suppress(psutil.NoSuchProcess):
            workers = [worker for parent in parents for worker in workers_of(parent.pid)]
            return [worker for worker in workers if worker.cpu_times().user > 0.7]

    return wait_for(busy, "a worker to be busy")[0]


def kill_a_busy_worker(parents):
    """As the kernel does when the machine is short of memory."""
    victim = busy_worker(parents)
    victim.kill()
    wait_for(lambda: not victim.is_running(), "the worker's end")


def busy_job(project):
    project.write_lines("inbox/a.jsonl", ({"n": n} for n in range(5)))
    return project.job(BUSY_AT_TWO, limits={"seconds": 120})


@pytest.mark.slow
@pytest.mark.parametrize(("kills", "status", "numbers"), [(1, 0, [0, 1, 2, 3, 4]), (2, 3, [0, 1, 3, 4])])
def test_a_message_is_blamed_only_for_a_second_kill(project, kills, status, numbers):
    run = project.spawn("run", busy_job(project), "--workers", 1)
    for _ in range(kills):
        kill_a_busy_worker([run])
    assert run.wait(120) == status, run.stderr.read()
    assert stored(project) == numbers


@pytest.mark.slow
def test_a_kill_on_a_cluster_costs_no_message(project, dask):  # noqa: F811
    run = project.spawn("run", busy_job(project), "--cluster", dask.address)
    kill_a_busy_worker(dask.workers)
    assert run.wait(120) == 0, run.stderr.read()
    assert stored(project) == [0, 1, 2, 3, 4]


@pytest.mark.slow
def test_a_stop_does_not_wait_for_a_slow_script_on_a_cluster(project, dask):  # noqa: F811
    project.write_lines("inbox/a.jsonl", ({"n": n} for n in range(5000)))
    run = project.spawn("run", project.job(SLOW), "--cluster", dask.address)
    busy_worker(dask.workers)
    run.send_signal(signal.SIGTERM)
    assert run.wait(60) == 1 and "Stopped before the end" in run.stderr.read()

"""Workers are forked from one process, and are still apart from each other and from the host."""

import os
import subprocess
import sys
import time
from contextlib import closing

import psutil
import pytest

from pointsmith import Batch, PointsmithError, library
from pointsmith.engine import launcher, pool
from pointsmith.engine.supervisor import Supervisor
from pointsmith.engine.tasks import Span, Task
from pointsmith.jobs.loader import load_job
from tests.support.servers import wait_for
from tests.support.workers import workers_of

linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def task(first=0):
    return Task([Span(Batch(payloads=[b'{"v": 1}'], origin="test"), 0, 1, [1_700_000_000_000_000])], first)


def started(job):
    supervisor = Supervisor(load_job(job).plan(), {})
    before = set(workers_of(os.getpid()))
    supervisor.start()
    [process] = set(workers_of(os.getpid())) - before
    return closing(supervisor), process


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@linux
def test_a_worker_holds_no_file_of_the_server_or_of_another_worker(project):
    def files(process):
        return [os.stat(file.path) for file in os.scandir(f"/proc/{process.pid}/fd")]

    (first, one), (second, other) = started(project.job(name="a")), started(project.job(name="b"))
    with first, second:
        own, others, servers = ({(s.st_dev, s.st_ino) for s in files(each)} for each in (other, one, other.parent()))
        assert len(own) == 4 and not own & (others | servers)
        assert set(other.environ()) <= {*launcher._ENVIRONMENT, "LC_CTYPE"}


def test_nothing_outlives_a_killed_host(project):
    project.write_lines("inbox/a.jsonl", [1])
    run = project.spawn("run", project.job("while True:\n    pass", limits={"seconds": 120}))
    [worker] = wait_for(lambda: [each for each in workers_of(run.pid) if each.cpu_times().user > 0.2], "the loop")
    server = worker.parent()
    run.kill()
    wait_for(lambda: is_gone(worker) and is_gone(server), "the end of both")


@linux
def test_a_killed_fork_server_costs_no_message(project):
    held, worker = started(project.job())
    with held as supervisor:
        worker.parent().kill()
        wait_for(lambda: is_gone(worker), "the worker's end")
        [outcome] = supervisor.run(task())
    assert (len(outcome.records), outcome.rejects) == (1, [])


@pytest.mark.parametrize("ends_first", [False, True])
def test_a_fork_server_that_cannot_start_says_why(project, monkeypatch, ends_first):
    class Ended(launcher._ForkServer):
        def __init__(self):
            super().__init__()
            self._process.wait()

    if ends_first:
        monkeypatch.setattr(launcher, "_ForkServer", Ended)
    monkeypatch.setattr(launcher, "_server", None)
    monkeypatch.setattr(launcher, "_BOOT", "import no_such_module")
    with pytest.raises(PointsmithError, match=r"Starting a worker failed.*No module named 'no_such_module'"):
        library.process(project.job(), {"v": 1})


def test_a_program_may_fork_between_calls(project):
    code = f"""
import os, sys, pointsmith
def works():
    return pointsmith.process({str(project.job())!r}, {{"v": 1}}).values == {{"v": 1}}
assert works()
if not os.fork():
    sys.exit(not works())
assert os.wait()[1] == 0 and works()
"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120)


def test_extra_workers_end_with_the_backlog(project, monkeypatch):
    def run(count):
        for ticket in [workers.submit(task(number)) for number in range(count)]:
            while not ticket.finished:
                list(ticket.outcomes(wait=True))
        return len(set(workers_of(os.getpid())) - before)

    before = set(workers_of(os.getpid()))
    with closing(pool.Pool(load_job(project.job()).plan(), {}, size=3)) as workers:
        assert run(1) == run(3) == 1
        wait_for(lambda: run(20) == 3, "three workers")
        monkeypatch.setattr(pool, "_SPARE_SECONDS", 0.05)
        wait_for(lambda: time.sleep(0.05) or run(1) == 1, "one worker")
        monkeypatch.undo()
        wait_for(lambda: run(20) == 3, "three workers again")

"""When a runner starts and stops its job. The engine is replaced by a function that the test controls."""

import json
import threading
from datetime import UTC
from queue import Queue
from types import SimpleNamespace

import pytest

from pointsmith.engine.report import Summary
from pointsmith.jobs.schedule import Schedule
from pointsmith.service import runner as module
from tests.support.servers import wait_for


def job(schedule=None, listens=False):
    settings = SimpleNamespace(schedule=schedule and Schedule.model_validate(schedule), timezone=UTC)
    described = SimpleNamespace(name="job", settings=settings, listens=listens, build=lambda: described)
    return described


@pytest.fixture
def runs(monkeypatch):
    """The runs that have started. Each lasts until its `end` gets a summary or an error, or it is stopped."""
    started = Queue()

    def run_in(runtime, job, options, reporter, stop):
        started.put(run := SimpleNamespace(job=job, stop=stop, reporter=reporter, end=Queue()))
        wait_for(lambda: stop.is_set() or not run.end.empty(), "the run's end")
        if isinstance(ending := Summary() if run.end.empty() else run.end.get(), BaseException):
            raise ending
        return ending

    monkeypatch.setattr(module, "run_in", run_in)
    monkeypatch.setattr(module, "_FIRST_PAUSE", 0.01)
    started.next = lambda: started.get(timeout=30)
    return started


@pytest.fixture
def runner(runs):
    runner = module.Runner("job", None, None, threading.Semaphore(1))
    yield runner
    runner.close()
    runner.join()


def logged(capsys, event):
    return [entry for entry in map(json.loads, capsys.readouterr().err.splitlines()) if entry["event"] == event]


def test_a_long_run_is_not_overlapped_and_the_starts_that_it_covers_are_left_out(runner, runs):
    runner.assign(job("10ms"))
    first = runs.next()
    assert not first.stop.wait(0.1) and runs.empty()
    first.end.put(Summary())
    runs.next()
    assert runner.status.overruns == 1


def test_a_new_version_waits_for_the_run_under_way(runner, runs):
    runner.assign(job("10ms"))
    first = runs.next()
    runner.assign(new := job("10ms"))
    assert not first.stop.is_set()
    first.end.put(Summary())
    assert runs.next().job is new


def test_a_reload_keeps_the_next_start_unless_the_schedule_changed(runner, runs):
    runner.assign(job("1h"))
    runs.next().end.put(Summary())
    due = wait_for(lambda: runner.status.runs["ok"] and runner.status.next_run, "the next start")
    runner.assign(job("1h"))
    assert runner.status.next_run == due
    runner.assign(job("0 0 0 1 1 ? 2199"))
    assert runner.status.next_run > due + 1e9


def test_a_listener_is_restarted_at_a_reload_and_stopped_when_it_is_disabled(runner, runs):
    runner.assign(job(listens=True))
    first = runs.next()
    runner.assign(new := job(listens=True))
    second = runs.next()
    assert first.stop.is_set() and second.job is new
    runner.assign(job({"enabled": False}, listens=True))
    wait_for(lambda: runner.status.state == "off", "the listener to stop")
    assert runner.status.runs["stopped"] == 2 and runs.empty()


def test_a_listener_that_crashes_is_restarted_with_back_off_and_is_well_again_once_it_commits(runner, runs, capsys):
    runner.assign(job(listens=True))
    for error in (KeyError("k"), SystemExit(3), OSError("gone")):
        runs.next().end.put(error)
    run = runs.next()
    assert [entry["message"].split()[-2] for entry in logged(capsys, "restart")] == ["0.01", "0.02", "0.04"]
    assert (runner.status.runs["failed"], runner.status.error) == (3, "OSError: gone")
    assert runner.status.failure
    runner.status.listening_since -= 61
    assert not runner.status.failure
    run.reporter.committed(Summary(read=2))
    assert (runner.status.error, runner.status.messages) == (None, 2)


def test_a_flood_of_rejects_is_not_logged_whole(runner, runs, capsys):
    runner.assign(job(listens=True))
    reporter = runs.next().reporter
    for _ in range(1500):
        reporter.rejected(SimpleNamespace(reason="not JSON", origin="t", stage="decode"))
    assert len(logged(capsys, "reject")) == 10

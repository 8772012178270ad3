"""When a runner starts and stops its job. The engine is replaced by a function that the test controls."""

import json
import threading
from datetime import UTC
from queue import Queue
from types import SimpleNamespace

import pytest

from pointsmith.base.errors import JobError, PointsmithError
from pointsmith.engine.report import Summary
from pointsmith.jobs.schedule import Schedule
from pointsmith.service import runner as module
from pointsmith.store.database import Store
from tests.support.servers import wait_for

NEVER = threading.Event()


def job(schedule=None, listens=False):
    settings = SimpleNamespace(schedule=schedule and Schedule.model_validate(schedule), timezone=UTC)
    described = SimpleNamespace(name="job", settings=settings, listens=listens, build=lambda: described)
    described.source, described.files = SimpleNamespace(uses_inbox=False), ["job.yaml"]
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
    monkeypatch.setattr(module, "_FIRST_DELAY", 0.01)
    monkeypatch.setattr(module.Runner, "_connect", lambda *_: None)
    monkeypatch.setattr(module.Runner, "_within_schedule", lambda _, job: job)
    started.next = lambda: started.get(timeout=30)
    return started


@pytest.fixture
def runner(runs, tmp_path):
    runner = module.Runner("job", Store(tmp_path / "store.duckdb"), None, threading.Semaphore(1), bool)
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
    assert runner.activity.overruns == 1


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
    due = wait_for(lambda: runner.activity.runs["ok"] and runner.status().next_run, "the next start")
    runner.assign(job("1h"))
    assert runner.status().next_run == due
    runner.assign(job("0 0 0 1 1 ? 2199"))
    assert runner.status().next_run.startswith("2199")


def test_a_listener_is_restarted_at_a_reload_and_stopped_when_it_is_disabled(runner, runs):
    runner.assign(job(listens=True))
    first = runs.next()
    runner.assign(new := job(listens=True))
    second = runs.next()
    assert first.stop.is_set() and second.job is new
    runner.assign(job({"enabled": False}, listens=True))
    wait_for(lambda: runner.status().state == "stopped", "the listener to stop")
    assert runner.activity.runs["stopped"] == 2 and runs.empty()


def test_a_listener_that_crashes_is_restarted_with_back_off_and_is_well_again_once_it_commits(runner, runs, capsys):
    runner.assign(job(listens=True))
    for error in (KeyError("k"), SystemExit(3), OSError("gone")):
        runs.next().end.put(error)
    run = runs.next()
    assert [entry["message"].split()[-2] for entry in logged(capsys, "restart")] == ["0.01", "0.02", "0.04"]
    assert (runner.activity.runs["failed"], runner.activity.error) == (3, "OSError: gone")
    assert runner.status().problems == {"run": "OSError: gone"}
    runner.activity.running_since -= 61
    assert runner.status().healthy
    run.reporter.committed(Summary(read=2))
    assert (runner.activity.error, runner.activity.messages) == (None, 2)


def test_a_flood_of_rejects_is_not_logged_whole(runner, runs, capsys):
    runner.assign(job(listens=True))
    reporter = runs.next().reporter
    for _ in range(1500):
        reporter.rejected(SimpleNamespace(reason="not JSON", origin="t", stage="decode"))
    assert len(logged(capsys, "reject")) == 10


def test_a_pause_ends_the_run_and_holds_off_the_next_until_it_is_resumed(runner, runs):
    runner.assign(job("10ms"))
    first = runs.next()
    assert runner.pause(NEVER) and not runner.pause(NEVER)
    assert first.stop.is_set() and (runner.status().state, runner.status().next_run) == ("paused", None)
    runner.assign(new := job("20ms"))
    with pytest.raises(JobError, match="is paused"):
        runner.run_now()
    assert not NEVER.wait(0.1) and runs.empty()
    assert runner.resume() and not runner.resume()
    assert runs.next().job is new


@pytest.mark.parametrize("schedule", [None, "0 0 0 1 1 ? 2199"])
def test_run_now_runs_once_and_leaves_the_schedule_alone(runner, runs, schedule):
    runner.assign(job(schedule))
    planned = runner.status().next_run
    runner.run_now()
    runs.next().end.put(Summary())
    wait_for(lambda: runner.activity.runs["ok"], "the run's end")
    assert not NEVER.wait(0.1) and runs.empty() and runner.status().next_run == planned


def test_a_reload_waits_for_work_beside_a_listener(runner, runs):
    runner.assign(job(listens=True))
    first = runs.next()
    with runner.beside(NEVER):
        runner.assign(new := job(listens=True))
        assert not first.stop.is_set()
    assert runs.next().job is new


def test_work_that_needs_the_job_alone_interrupts_a_listener_which_then_carries_on(runner, runs, capsys):
    runner.assign(job(listens=True))
    runs.next()
    with runner.alone(NEVER):
        assert runner.activity.runs["stopped"] == 1
        assert not NEVER.wait(0.1) and runs.empty()
    assert not runs.next().stop.is_set() and not logged(capsys, "restart")


def test_such_work_waits_for_a_finite_run_and_can_be_cancelled(runner, runs):
    runner.assign(job("1h"))
    first, cancelled = runs.next(), threading.Event()
    cancelled.set()
    with pytest.raises(PointsmithError, match="Stopped while waiting"), runner.alone(cancelled):
        pass
    assert not first.stop.is_set()

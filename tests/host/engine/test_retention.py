import time

import pytest

from pointsmith.engine.retention import Retainer
from pointsmith.jobs.loader import load_job
from tests.support.fakes import push
from tests.support.listeners import Listener
from tests.support.servers import wait_for

pytestmark = pytest.mark.usefixtures("fakes")

SCRIPT = """
    app.Time = input.Json.GetDate("ts")
    app.WritePoint("v", input.Json["v"])
    app.WriteEvent("happened")
"""
DAY = 86_400


def test_old_points_and_events_go_but_only_this_jobs(project):
    now = int(time.time())
    project.write_lines("inbox/a.jsonl", [{"ts": now - 40 * DAY, "v": 1}, {"ts": now - 20 * DAY, "v": 2}])
    project.cli("run", project.job(SCRIPT, name="kept"))
    project.cli("run", project.job(SCRIPT, retention="30d"))
    assert project.query("SELECT job, value FROM points ORDER BY ALL") == [("job", 2), ("kept", 1), ("kept", 2)]
    assert project.query("SELECT count(*) FROM events WHERE job = 'job'") == [(1,)]


def test_old_rejects_go(project):
    project.write("inbox/a.jsonl", "old\n")
    project.cli("run", project.job(), "--now", "2020-01-01", status=3)
    project.write("inbox/b.jsonl", "new\n")
    project.cli("run", project.job(retention={"rejects": "7d"}), status=3)
    assert project.query("SELECT raw FROM rejects") == [(b"new",)]


def test_a_listener_expires_points_as_it_goes(project):
    job = project.job(SCRIPT, source={"type": "push"}, retention="20s", commit_interval="50ms")
    listener = Listener(project, job).until_said()
    push(job, {"ts": time.time() - 100, "v": 1}, {"ts": time.time() + 1000, "v": 2})
    wait_for(lambda: listener.values() == [2], "the old point to go")
    listener.stop()


def test_a_listeners_stop_costs_the_store_no_transaction_for_retention(project):
    retainer = Retainer(load_job(project.job(source={"type": "push"}, retention="30d")))
    assert retainer.take_due() and not retainer.take_due(now=True)


def test_a_listener_keeps_its_newest_rejects_within_their_size(project):
    job = project.job("app.Reject('no')", source={"type": "push"}, retention={"rejects_size": 10_000})
    listener = Listener(project, job).until_said()
    push(job, *({"n": number, "padding": "x" * 1000} for number in range(30)))
    listener.until_said("retention.rejects_size").stop(status=3)
    kept = [number for (number,) in project.query("SELECT (decode(raw)::JSON->>'n')::INT FROM rejects ORDER BY id")]
    assert 3 < len(kept) < 10 and kept == list(range(30 - len(kept), 30))

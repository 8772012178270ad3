"""Nothing is lost or repeated, whatever ends a run."""

import random
import resource
import signal
import time

import pytest

from tests.support.fakes import sqlite_points
from tests.support.servers import wait_for

pytestmark = pytest.mark.usefixtures("fakes")

COUNTING = """
    app.State["total"] = app.State.get("total", 0) + input.Json["v"]
    app.WritePoint("total", app.State["total"])
"""
BOTH = [{"type": "store"}, {"type": "sqlite", "path": "sink.db"}]


def queue(*values, **settings):
    return {"type": "queue", "messages": [{"v": value} for value in values], **settings}


def values(project):
    return [value for (value,) in project.query("SELECT value FROM points")]


def stored(project):
    return (
        project.store.exists()
        and project.cli("query", "FROM points LIMIT 1", status=None).stdout
        and len(values(project))
    )


def acknowledged(job):
    log = job / "acknowledged"
    return list(map(int, log.read_text().split())) if log.exists() else []


def test_a_kill_just_after_a_sinks_flush_gives_it_nothing_twice(project):
    project.write_lines("inbox/a.jsonl", [{"v": 1}, {"v": 2}])
    job = project.job(sinks=BOTH)
    (job / "die-after-flush").touch()
    assert project.spawn("run", job).wait() == -signal.SIGKILL
    assert len(sqlite_points(job / "sink.db")) == 2

    with open("inbox/a.jsonl", "a") as grown:
        grown.write('{"v": 3}\n')
    project.cli("run", job)
    assert values(project) == [1, 2, 3]
    assert sqlite_points(job / "sink.db") == [("v", 1), ("v", 2), ("v", 3)]


def test_a_refusal_survives_a_kill_after_the_sinks_flush(project):
    job = project.job(source=queue(1, 99, size=2), sinks=[{"type": "store"}, BOTH[1] | {"largest": 10}])
    (job / "die-after-flush").touch()
    project.spawn("run", job).wait()
    assert acknowledged(job) == []
    project.cli("run", job, status=3)
    assert project.query("SELECT stage, sink, raw FROM rejects") == [("sink", "sqlite", b'{"v": 99}')]
    assert values(project) == [1, 99]


def test_a_sink_that_stays_down_fails_the_run_and_delays_only_itself(project):
    settings = {"source": queue(1, 2, 3), "batch_size": 1, "retry_for": "300ms"}
    job = project.job(sinks=[{"type": "store"}, BOTH[1] | {"down_from": 1}], **settings)
    result = project.cli("run", job, status=1)
    assert "'sqlite' is not available: 401" in result.stderr
    assert (values(project), project.query("FROM rejects")) == ([1, 2, 3], [])
    assert set(acknowledged(job)) <= {0}

    project.cli("run", project.job(sinks=BOTH, **settings))
    assert values(project) == [value for _, value in sqlite_points(job / "sink.db")] == [1, 2, 3]


def test_a_failed_flush_is_written_again(project):
    job = project.job(source=queue(1, 2), sinks=BOTH)
    (job / "fail-flush").touch()
    assert "Trying again" in project.cli("run", job).stderr
    assert sqlite_points(job / "sink.db") == [("v", 1), ("v", 2)]


def test_one_reject_too_many_commits_up_to_that_message_with_its_state(project):
    job = project.job(COUNTING, source=queue(1, "a", 2, "b", 4, size=5), max_rejects=1)
    result = project.cli("run", job, status=1)
    assert "queue, message 3" in result.stderr and "max_rejects (1)" in result.stderr
    assert (values(project), acknowledged(job)) == ([1, 3], [0, 1, 2])

    project.cli("run", job, status=3)
    assert values(project) == [1, 3, 7]
    assert project.query("SELECT sequence FROM rejects") == [(1,), (3,)]


def test_records_are_the_same_for_any_number_of_workers(project):
    project.write_lines("inbox/a.jsonl", [{"v": number} if number % 700 else "bad" for number in range(3000)])
    job = project.job("app.WritePoint('v', input.Json['v'])", batch_size=200)
    runs = [
        project.cli("run", job, "--dry-run", "--format", "jsonl", "--now", "2024-01-01", "--workers", workers, status=3)
        for workers in (1, 3)
    ]
    assert runs[0].stdout == runs[1].stdout
    assert [record["value"] for record in runs[1].records] == [number for number in range(3000) if number % 700]
    assert not project.store.exists()


def test_kills_at_random_moments_leave_every_point_once_and_the_state_exact(project):
    count, chance = 30_000, random.Random(1)
    project.write_lines("inbox/a.jsonl", [{"v": 1}] * count)
    # The sum makes the run outlast its first commits, on a quick machine too.
    job = project.job(COUNTING + "    sum(range(5000))\n", sinks=BOTH, batch_size=1000)
    kills = 0
    for _ in range(4):
        before, process = stored(project) or 0, project.spawn("run", job)
        wait_for(lambda: process.poll() is not None or (stored(project) or 0) > before, "a commit")  # noqa: B023
        time.sleep(chance.uniform(0, 0.08))
        process.kill()
        kills += process.wait() == -signal.SIGKILL
    project.cli("run", job)
    assert kills
    assert values(project) == [value for _, value in sqlite_points(job / "sink.db")] == list(range(1, count + 1))


def test_ctrl_c_commits_what_was_read_and_the_next_run_does_the_rest(project):
    project.write_lines("inbox/a.jsonl", [{"v": 1}] * 20_000)
    # The journal may be far ahead of the store, so the later messages are too slow to be done by the signal.
    slow = "    for _ in range(200_000 * (app.State['total'] > 4000)):\n        pass\n"
    job = project.job(COUNTING + slow, batch_size=4000)
    process = project.spawn("run", job)
    wait_for(lambda: stored(project), "a commit")
    process.send_signal(signal.SIGINT)
    errors = process.communicate()[1]
    assert process.returncode == 1 and "Stopped before the end" in errors and "Traceback" not in errors
    assert stored(project) < 20_000
    project.cli("run", project.job(COUNTING))
    assert values(project) == list(range(1, 20_001))


def test_a_full_disk_is_a_clear_error_and_loses_nothing(project):
    """A limit on the size of files stands in for the full disk."""
    chance = random.Random(2)
    expected = [chance.random() for _ in range(150_000)]
    project.write_lines("inbox/a.jsonl", [{"v": value} for value in expected])
    job = project.job(batch_size=20_000, retry_for="1s")
    process = project.spawn("run", job, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2**21, 2**21)))
    errors = process.communicate()[1]
    assert process.returncode == 1 and "Free some disk space" in errors and "Traceback" not in errors
    project.cli("run", job)
    assert values(project) == expected


def test_a_listener_can_be_queried_excludes_a_second_run_and_ends_on_sigterm(project):
    job = project.job(source=queue(1, 2, listen=True), commit_interval="50ms")
    process = project.spawn("run", job)
    wait_for(lambda: stored(project) == 2, "both points")
    assert "already running" in project.cli("run", job, status=1).stderr
    process.terminate()
    assert process.wait() == 0
    assert acknowledged(job) == [0, 1]


def test_a_full_load_does_not_double_its_points(project):
    project.write_lines("inbox/a.jsonl", [{"v": 1}, {"v": 2}])
    script = """
        app.WritePoint("v", input.Json["v"], time=1_700_000_000 + input.Json["v"])
        app.WriteRow("t", {"v": input.Json["v"]})
    """
    job = project.job(script, targets={"t": {"mode": "replace"}})
    for _ in range(2):
        project.cli("run", job)
        assert values(project) == [1, 2]

"""`--full-refresh` keeps the old data until the new is whole."""

import signal

import pytest

from tests.support.fakes import sqlite_points
from tests.support.http import Reply, web_server
from tests.support.listeners import Listener
from tests.support.mqtt import mqtt as mqtt
from tests.support.targets import everywhere as everywhere

pytestmark = pytest.mark.usefixtures("fakes")

BOTH = "app.WritePoint('v', input.Json['v'] * {0})\napp.WriteRow('t', {{'v': input.Json['v'] * {0}}})"
COUNTER = "app.State['n'] = app.State.get('n', 0) + 1\napp.WritePoint('n', app.State['n'] + input.Json['v'])"
SQLITE = {"type": "sqlite", "path": "sink.db"}


def stored(project):
    return [value for (value,) in project.query("SELECT value FROM points ORDER BY value")]


def third_party(job):
    return sorted(value for _, value in sqlite_points(job / "sink.db"))


def test_a_source_that_refuses_leaves_every_sink_as_it_was(project, everywhere):
    with web_server({"*": {"v": 1}}) as web:
        settings = {"source": {"type": "http", "url": web.url}, "sinks": [*everywhere.blocks, SQLITE]}
        job = project.job("app.WritePoint('v', input.Json['v'])", **settings)
        project.cli("run", job)
        web.routes["*"] = Reply(status=401)
        assert "keeps its old data" in project.cli("run", job, "--full-refresh", status=1).stderr
        assert everywhere.read("points", "value") == third_party(job) == [1]
        web.routes["*"] = {"v": 2}
        project.cli("run", job, "--full-refresh")
    assert everywhere.read("points", "value") == third_party(job) == [2]


def test_a_refresh_that_fails_halfway_changes_nothing_and_a_plain_run_goes_on(project, everywhere):
    project.write_lines("inbox/a.jsonl", [{"v": 1}, {"v": 2}])
    settings = {"sinks": everywhere.blocks, "batch_size": 1, "max_rejects": 0}
    project.cli("run", project.job(BOTH.format(1), **settings))
    project.write_lines("inbox/b.jsonl", [{"v": 3}, {}])
    project.cli("run", project.job(BOTH.format(10), **settings), "--full-refresh", status=1)
    assert everywhere.read("points", "value") == everywhere.read("t", "v") == [1, 2]
    project.write_lines("inbox/b.jsonl", [{"v": 3}])
    project.cli("run", project.job(BOTH.format(1), **settings))
    assert everywhere.read("points", "value") == everywhere.read("t", "v") == [1, 2, 3]
    job = project.job(BOTH.format(10), **settings)
    project.cli("run", job, "--full-refresh")
    project.cli("run", job)
    assert everywhere.read("points", "value") == everywhere.read("t", "v") == [10, 20, 30]


def test_state_rejects_and_a_sink_that_can_only_reset_wait_for_the_end(project):
    project.write_lines("inbox/a.jsonl", [{"v": 10}, {}])
    settings = {"sinks": [{"type": "store"}, SQLITE | {"largest": 100}], "batch_size": 1}
    job = project.job(COUNTER, **settings)
    project.cli("run", job, status=3)
    project.write_lines("inbox/b.jsonl", [{"v": 200}])
    project.cli("run", project.job(COUNTER, **settings, max_rejects=0), "--full-refresh", status=1)
    assert stored(project) == third_party(job) == [11]
    assert project.query("SELECT id, job FROM rejects") == [(1, "job")]

    project.cli("run", project.job(COUNTER, **settings), "--full-refresh", status=3)
    assert project.query("SELECT job, stage FROM rejects ORDER BY id") == [("job", "process"), ("job", "sink")]
    project.write_lines("inbox/c.jsonl", [{"v": 30}])
    project.cli("run", job)
    assert (stored(project), third_party(job)) == ([11, 33, 202], [11, 33])


def test_a_kill_during_the_swap_is_made_good_by_a_plain_run(project):
    project.write_lines("inbox/a.jsonl", [{"v": 1}, {"v": 2}])
    sinks, script = [{"type": "store"}, SQLITE], "app.WritePoint('v', input.Json['v'] * {})"
    project.cli("run", project.job(script.format(1), sinks=sinks))
    job = project.job(script.format(10), sinks=sinks, batch_size=1)
    (job / "die-after-flush").touch()
    assert project.spawn("run", job, "--full-refresh").wait() == -signal.SIGKILL
    assert (stored(project), third_party(job)) == ([1, 2], [10, 20])
    assert "cut short" in project.cli("rejects", "replay", job, status=2).stderr
    project.cli("run", job)
    assert stored(project) == third_party(job) == [10, 20]


def test_a_job_that_deletes_its_files_is_refused_with_counts(project, everywhere):
    project.write_lines("inbox/a.jsonl", [{"v": 1}, {"v": 2}])
    settings = {"source": {"type": "file", "path": "../inbox/*", "delete": True}, "sinks": everywhere.blocks}
    job = project.job(BOTH.format(1), **settings, max_rejects=0, batch_size=1)
    project.cli("run", job)
    said = " ".join(project.cli("run", job, "--full-refresh", status=2).stderr.split())
    assert said.count("2 in points") == said.count("2 in t") == 3 and "--discard" in said

    good, bad = project.write_lines("inbox/b.jsonl", [{"v": 3}]), project.write_lines("inbox/c.jsonl", [{}])
    project.cli("run", job, "--full-refresh", "--discard", status=1)
    assert good.exists() and everywhere.read("t", "v") == [1, 2]
    bad.unlink()
    project.cli("run", job, "--full-refresh", "--discard")
    assert not good.exists() and everywhere.read("t", "v") == [3]


def test_a_path_that_matches_no_file_any_more_is_refused(project):
    file, job = project.write_lines("inbox/a.jsonl", [{"v": 1}]), project.job()
    project.cli("run", job)
    file.unlink()
    assert "matches no file" in " ".join(project.cli("run", job, "--full-refresh", status=2).stderr.split())
    assert stored(project) == [1]
    project.cli("run", job, "--full-refresh", "--discard")
    assert stored(project) == []


def test_a_dated_path_is_refused_once_it_has_left_files_behind(project):
    job = project.job(source={"type": "file", "path": '../inbox/${TIME("today", "yyyy-MM-dd")}.jsonl'})
    for day, options in (1, []), (1, ["--full-refresh"]), (2, []):
        project.write_lines(f"inbox/2025-01-0{day}.jsonl", [{"v": day}])
        project.cli("run", job, "--now", f"2025-01-0{day}T12:00:00Z", *options)
    said = project.cli("run", job, "--now", "2025-01-02T12:00:00Z", "--full-refresh", status=2).stderr
    assert "moves with the date" in " ".join(said.split()) and stored(project) == [1, 2]


def test_an_mqtt_job_is_refused_and_with_discard_keeps_its_session(project, mqtt, everywhere):
    job = project.job(source=mqtt.source(), sinks=everywhere.blocks)
    listener = Listener(project, job).until_said()
    mqtt.send({"v": 1})
    listener.until_stored(1).stop()
    refused = project.spawn("run", job, "--full-refresh")
    assert "1 in points" in " ".join(refused.communicate(timeout=60)[1].split()) and refused.returncode == 2
    mqtt.send({"v": 2})
    listener = Listener(project, job, "--full-refresh", "--discard").until(lambda: stored(project) == [2], "the swap")
    mqtt.send({"v": 3})
    listener.until_stored(2).stop()
    assert everywhere.read("points", "value") == [2, 3]


@pytest.mark.parametrize(("targets", "options"), [({}, ["--full-refresh"]), ({"t": {"mode": "replace"}}, [])])
def test_a_load_of_nothing_but_rejects_keeps_the_old_rows(project, targets, options):
    project.write_lines("inbox/a.jsonl", [{"v": 1}])
    project.cli("run", project.job("app.WriteRow('t', input.Json)", targets=targets))
    job = project.job("app.WriteRow('t', input.Json['misspelt'])", targets=targets)
    assert "nothing but rejects" in project.cli("run", job, *options, status=1).stderr
    assert project.query("SELECT v FROM t") == [(1,)]

"""What backfills, refreshes, reprocessing and edits do to a job's timers and transform state."""

import time

import pytest

import pointsmith
from tests.plugins.transforms.test_runs import SCRIPT, SUMS, WINDOW, readings
from tests.support.http import Reply, web_server
from tests.support.kills import kill
from tests.support.targets import DeltaPlace

WATCHDOG = "app.SetTimer(input.Json['d'], '1h')"
OWN_STATE = "SELECT count(*) FROM _pointsmith.memory WHERE kind = 'backfills'"


def run_at(job, minutes, **options):
    summary = pointsmith.run(job, now=time.time_ns() // 1000 + minutes * 60_000_000, **options)
    assert not summary.errors


@pytest.fixture
def server():
    with web_server() as server:
        yield server


@pytest.fixture
def alarms(project, server):
    """Gives a job that publishes the name of a device that is silent for an hour."""

    def job(script=WATCHDOG, **settings):
        server.routes["*"] = lambda asked: Reply(status=204) if asked.body else Reply(body=b'{"d": "live"}')
        project.write("job/init.py", "app.TimerProcessor = lambda name, data: app.Publish('silent', name)")
        sinks = [{"type": "store"}, {"type": "http", "url": server.url}]
        return project.job(script, process={"init": "init.py"}, sinks=sinks, **settings)

    return job


def published(server):
    return [asked.body.decode() for asked in server.asked if asked.body]


def test_a_backfill_neither_fires_the_live_timers_nor_leaves_its_own(project, server, alarms):
    job = alarms(source={"type": "http", "url": server.url})
    run_at(job, 0)
    run_at(job, 70, input=str(project.write_lines("old.jsonl", [{"d": "retired"}])))
    project.cli("run", job, "--reprocess")
    run_at(job, 200)
    assert published(server) == ["live"]


def test_a_backfill_gets_its_windows_though_it_is_killed_and_a_reprocess_leaves_them(project, server):
    server.routes["*"] = lambda asked: Reply(body=b'{"d": "a", "t": 1700060040, "v": 7}')
    sinks = [{"type": "store"}, DeltaPlace(project.folder).block]
    source = {"type": "http", "url": server.url}
    job = project.job(SCRIPT, source=source, transforms=WINDOW, sinks=sinks, batch_size=2)
    project.cli("run", job)
    archive = project.write_lines("old.jsonl", readings((1, 1), (2, 2), (3, 4), (70, 8), (71, 16)))
    kill(job, options=["--input", archive])
    project.cli("run", job, "--input", archive)
    assert (project.query(SUMS), project.query(OWN_STATE)) == ([(0, 7), (60, 24), (60_000, 7)], [(0,)])
    project.cli("run", job, "--reprocess")
    assert project.query(SUMS) == [(0, 7), (60, 24), (60_000, 7)]


def test_a_backfill_that_stopped_goes_on_with_its_open_windows(project, server):
    def job(script):
        return project.job(script, source={"type": "http", "url": server.url}, transforms=WINDOW, max_rejects=0)

    archive = project.write_lines("old.jsonl", readings((1, 1), (2, 10), (3, 2)))
    project.cli("run", job(SCRIPT + "assert input.Json['v'] < 9"), "--input", archive, status=1)
    project.cli("run", job(SCRIPT), "--input", archive)
    assert project.query(SUMS) == [(0, 13)]


def test_after_a_full_refresh_only_the_pending_alarms_ring(project, server, alarms):
    job = alarms()
    project.write("inbox/1.json", {"d": "retired"})
    run_at(job, 0)
    project.write("inbox/2.json", {"d": "recent"})
    run_at(job, 70)
    run_at(job, 80, full_refresh=True)
    run_at(job, 200)
    assert published(server) == ["retired", "recent"]


def test_a_reprocess_publishes_the_lines_that_no_run_has_read(project, server, alarms):
    job = alarms("app.Publish('seen', input.Json['d'])")
    project.write("inbox/1.json", {"d": "old"})
    project.cli("run", job)
    project.write("inbox/2.json", {"d": "new"})
    project.cli("run", job, "--reprocess")
    assert published(server) == ["old", "new"]


@pytest.mark.parametrize(("later", "fired"), [("ba", [("a",)]), ("b", [])])
def test_a_timer_stays_with_its_script_when_blocks_move(project, later, fired):
    def job(names):
        blocks = [{"topic": name, "script": f"{name}.py", "init": f"{name}_init.py"} for name in names]
        source = {"type": "file", "path": "../inbox/*.json", "topic": "a"}
        return project.write("job/job.yaml", {"source": source, "process": blocks}).parent

    for name in "ab":
        project.write(f"job/{name}.py", "app.SetTimer('t', '1h')")
        project.write(f"job/{name}_init.py", f"app.TimerProcessor = lambda name, data: app.WritePoint('{name}', 1)")
    project.write("inbox/1.json", {})
    run_at(job("ab"), 0)
    run_at(job(later), 70)
    assert project.query("SELECT name FROM points") == fired
    assert project.query("SELECT count(*) FROM rejects") == [(1 - len(fired),)]

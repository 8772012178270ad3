"""`status`, `runs` and `rejects dismiss` with no `serve`, and the rules that judge a job's health."""

import json
import re
import subprocess
import sys
from contextlib import closing

import pytest

from pointsmith import Batch, library
from pointsmith.engine.runtime import JobRuntime
from pointsmith.journal import journal as journal_module
from pointsmith.journal.database import journal_path
from pointsmith.journal.journal import Journal
from pointsmith.service import metrics
from pointsmith.service.status import Live, status_of
from pointsmith.store.database import Store
from tests.support.project import ROOT
from tests.support.servers import free_port

HOLD = "import duckdb, sys; held = duckdb.connect(sys.argv[1]); print(flush=True); sys.stdin.read()"


def status(project, *job):
    return json.loads(project.cli("status", *job, "--json").stdout)


def test_status_shows_what_waits_for_a_sink_even_while_the_store_is_held(project):
    project.write_lines("inbox/a.jsonl", [{"v": 1}, {"v": 2}])
    down = {"type": "influxdb", "url": f"http://user:sink-password@127.0.0.1:{free_port()}", "database": "plant"}
    project.cli("run", project.job(name="behind", sinks=[{"type": "store"}, down], retry_for=0), status=1)
    project.cli("run", project.job(name="folder") / "job.yaml")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLD, project.store], **pipes) as notebook:
        assert notebook.stdout.readline()
        behind, well = status(project)
        said = project.cli("status").stdout
    assert (well["name"], well["state"], well["healthy"], well["error"]) == ("folder", "stopped", True, None)
    assert well["last_message"].endswith("Z") and (well["inbox"], well["last_run"]["read"]) == (0, 2)
    assert [(sink["name"], sink["behind"]) for sink in behind["sinks"]] == [("store", 0), ("influxdb", 2)]
    assert not behind["healthy"] and "not available" in behind["error"] == behind["sinks"][1]["error"]
    assert "store 0, influxdb 2" in said and f"behind: {behind['error']}" in said and "sink-password" not in said

    journal_path(project.store, "folder").write_bytes(b"not a database" * 100)
    assert "is damaged" in status(project)[1]["error"]


def test_a_job_is_named_by_its_path_or_its_name(project):
    assert "no store" in project.cli("status", status=1).stderr
    project.write("inbox/a.jsonl", "not JSON\n")
    project.write("job/job.yaml", json.loads((project.job() / "job.yaml").read_text()) | {"name": "pumps"})
    assert [(job["name"], job["state"], job["healthy"]) for job in status(project, "job")] == [
        ("pumps", "stopped", True)
    ]
    project.cli("run", "job", status=3)
    assert status(project, "pumps") == status(project, "job")
    assert "Every message of its last run was rejected" in status(project, "pumps")[0]["error"]
    assert "Did you mean 'pumps'?" in project.cli("status", "pump", status=2).stderr
    for command in "pause", "resume":
        assert "No `pointsmith serve` runs the job 'pumps'" in project.cli(command, "job", status=1).stderr
    project.write("job/parser.py", "def (")
    [broken] = status(project, "job")
    assert broken["state"] == "broken" and "parser.py" in broken["error"]


def test_the_history_of_runs_is_bounded(project, monkeypatch):
    monkeypatch.setattr(journal_module, "_MOST_RUNS", 2)
    job = project.job()
    assert "no run" in project.cli("runs", job).stderr
    for count in 1, 2, 3:
        project.write_lines(f"inbox/{count}.jsonl", [{"v": count}] * count)
        project.cli("run", job)
    shown = project.cli("runs", job, "--format", "jsonl").records
    assert [(run["status"], run["read"], run["written"]) for run in shown] == [(0, 2, 2), (0, 3, 3)]


def test_dismiss_removes_the_named_rejects_of_that_job_or_else_none(project):
    project.write("inbox/a.jsonl", "one\ntwo\nthree\n")
    for name in "job", "other":
        project.cli("run", project.job(name=name), status=3)
    first, *rest = library.list_rejects("job")["id"].to_pylist()
    others = library.list_rejects("other")["id"].to_pylist()
    for arguments in [], [first, "--all"], [first, others[0]]:
        project.cli("rejects", "dismiss", "job", *arguments, status=2)
    assert library.dismiss_rejects("job", []) == 0
    assert "1 reject dismissed" in project.cli("rejects", "dismiss", "job", first, first).stderr
    assert library.list_rejects("job")["id"].to_pylist() == rest
    assert "2 rejects dismissed" in project.cli("rejects", "dismiss", "job", "--all").stderr
    project.cli("run", "job")
    assert project.query("SELECT id FROM rejects ORDER BY id") == [(each,) for each in others]


@pytest.fixture
def runtime(project):
    return JobRuntime("job", Store(project.store))


def problems(runtime, listens=True):
    return status_of(runtime.store.path, "job", Live(runtime, state="running", listens=listens)).problems


def test_a_few_rejects_among_good_messages_are_healthy(runtime):
    streak = runtime.health.rejects

    def commit(messages, *reasons):
        runtime.health.count_messages(messages, reasons)

    commit(1, "first")
    assert problems(runtime)["rejects"].endswith("first")
    commit(2, "one of two")
    commit(5, *["a burst"] * 5)
    assert not problems(runtime)
    streak.last_passed -= 11
    assert "5 in a row" in problems(runtime)["rejects"]
    commit(1)
    streak.last_passed -= 3600
    commit(1, "alone")
    assert not problems(runtime)


@pytest.mark.parametrize(
    ("listens", "seconds", "records", "is_behind"),
    [(True, 0, 5, False), (True, 25, 5, True), (True, 25, 0, False), (False, 25, 5, False), (False, 400, 5, True)],
)
def test_a_sink_that_has_no_error_but_takes_nothing_is_far_behind(runtime, listens, seconds, records, is_behind):
    with closing(Journal(journal_path(runtime.store.path, "job"))) as journal:
        journal.start("job", {}, 0, {})
        with journal.database.writing() as connection:
            since = journal_module.clock() - seconds * 10**6
            connection.execute("INSERT INTO pending VALUES (0, 1, ?, ?)", [records, since])
    assert ("behind, with 5 records" in problems(runtime, listens).get("sink store", "")) == is_behind


def test_the_manual_lists_every_metric_and_no_other():
    documented = set(re.findall(r"`pointsmith_(\w+?)(?:_total)?`", (ROOT / "docs/how-to/monitoring.md").read_text()))
    assert documented == {family.name.removeprefix("pointsmith_") for family in metrics.JobMetrics(dict).collect()}


@pytest.mark.parametrize(("seconds", "is_behind"), [(200, False), (400, True)])
def test_a_running_job_whose_inbox_is_old_is_unhealthy(runtime, monkeypatch, seconds, is_behind):
    monkeypatch.setattr("pointsmith.journal.inbox.clock", lambda: journal_module.clock() - seconds * 10**6)
    with closing(Journal(journal_path(runtime.store.path, "job"))) as journal:
        journal.start("job", {}, 0, {})
        journal.inbox.add([Batch(payloads=[b"{}"], origin="o", times=[1])])
    assert ("1 message waiting in its inbox" in problems(runtime).get("inbox", "")) == is_behind

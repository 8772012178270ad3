"""Commits that name staging files: through kills of the coordinator, outages of the sink, and lost files."""

# ruff: noqa: F811

from contextlib import contextmanager

import pytest

from pointsmith import Unavailable
from pointsmith.engine.commit import Committer
from pointsmith_plugins.delta.sink import DeltaSink
from tests.plugins.cluster.twins import DELTA, tables
from tests.support.dask import dask  # noqa: F401
from tests.support.kills import kill
from tests.support.targets import DeltaPlace

COUNT = 60


@pytest.fixture
def job(project):
    project.write_lines("inbox/a.jsonl", ({"n": n} for n in range(COUNT)))
    source = {"type": "file", "path": "../inbox/*", "delete": True}
    return project.job(source=source, process=tables("t"), sinks=DELTA, batch_size=20, retry_for=0)


@pytest.fixture
def outage(monkeypatch):
    def down(sink, records):
        raise Unavailable("it is down")

    @contextmanager
    def lasting():
        with monkeypatch.context() as patch:
            patch.setattr(DeltaSink, "write", down)
            yield

    return lasting


def staged(job):
    return list(job.glob("lake/.staging/*/*"))


def assert_loaded_once(job):
    assert DeltaPlace(job).values("n") == list(range(COUNT))
    assert not (job / "lake/.staging").exists()
    assert not list(job.parent.glob("inbox/*"))


@pytest.mark.parametrize("on_cluster", [True, False])
def test_what_was_staged_in_an_outage_is_delivered_by_the_next_run(project, dask, job, outage, on_cluster):
    with outage():
        said = project.cli("run", job, "--cluster", dask.address, status=1).stderr
    assert f"The journal keeps {COUNT} records" in said
    assert len(staged(job)) == 3
    assert (project.folder / "inbox/a.jsonl").exists()
    assert " 0 messages read" in project.cli("run", job, *["--cluster", dask.address] * on_cluster).stderr
    assert_loaded_once(job)


def test_records_that_cannot_be_staged_go_through_the_journal(project, dask, job):
    blocker = project.write("job/lake/.staging", "a file")
    project.cli("run", job, "--cluster", dask.address)
    blocker.unlink()
    assert_loaded_once(job)


@pytest.mark.parametrize("moment", [pytest.param("before", marks=pytest.mark.slow), "after"])
def test_a_coordinator_that_is_killed_at_a_flush_loads_each_row_once(project, dask, job, moment):
    kill(job, moment, options=["--cluster", dask.address])
    assert staged(job)
    project.cli("run", job, "--cluster", dask.address)
    assert_loaded_once(job)


def test_staged_records_can_become_rejects_and_be_replayed(project, dask, job, outage):
    with outage():
        project.cli("run", job, "--cluster", dask.address, status=1)
    project.cli("run", job, "--reject-waiting", "delta", status=3)
    assert project.query("SELECT count(DISTINCT raw) FROM rejects") == [(COUNT,)]
    project.cli("rejects", "replay", job)
    assert_loaded_once(job)


def test_a_lost_file_is_named_and_costs_only_its_own_records(project, dask, job, outage):
    with outage():
        project.cli("run", job, "--cluster", dask.address, status=1)
    (lost := staged(job)[0]).write_bytes(b"something else")
    assert f"The file {lost.name}" in project.cli("run", job, "--cluster", dask.address, status=1).stderr
    said = project.cli("run", job, "--reject-waiting", "delta", status=1).stderr
    assert "20 records for the sink 'delta' could not become rejects" in said
    assert (project.folder / "inbox/a.jsonl").exists()
    project.cli("run", job, "--cluster", dask.address, "--full-refresh", "--discard")
    assert_loaded_once(job)


def test_reprocess_replaces_the_points(project, dask):
    project.write_lines("inbox/a.jsonl", [1, 2])
    for factor, options in (1, []), (10, ["--reprocess"]):
        job = project.job(f'app.WritePoint("v", int(input.Json) * {factor})', sinks=DELTA)
        project.cli("run", job, "--cluster", dask.address, *options)
    assert sorted(row["value"] for row in DeltaPlace(job).read("points")) == [10, 20]


SLOW = 'for _ in range(300_000):\n    pass\napp.WriteRow("t", input.Json)'


def test_a_slow_script_commits_in_the_middle_of_a_task(project, dask, monkeypatch):
    project.write_lines("inbox/a.jsonl", ({"n": n} for n in range(5000)))
    committed, commit = [], Committer.commit

    def commit_and_stop(committer, source, run, outcomes):
        commit(committer, source, run, outcomes)
        committed.extend(len(outcome.task) for outcome in outcomes)
        if len(committed) >= 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(Committer, "commit", commit_and_stop)
    project.cli("run", project.job(SLOW, commit_interval=0.2), "--cluster", dask.address, status=None)
    assert 0 < sum(committed) < 5000

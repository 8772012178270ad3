"""The sandbox on the cluster, and what cannot run there."""

# ruff: noqa: F811

import sys

import pytest

from pointsmith_plugins.delta.folder import Folder
from tests.plugins.cluster.twins import DELTA, delta_tables, tables
from tests.support.dask import dask  # noqa: F401
from tests.support.servers import free_port, library, wait_for
from tests.support.targets import without_origins
from tests.support.workers import workers_of

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


@pytest.fixture
def nowhere():
    library("distributed")
    return f"tcp://127.0.0.1:{free_port()}"


@linux
def test_the_kernel_confines_what_runs_on_a_worker(project, dask, fakes):
    private = project.write("private.txt", "ours")
    actions = [["read", str(private)], ["write", str(private)], ["program", 0], ["crash", 0]]
    project.write_lines("inbox/a.jsonl", [*actions, ["environment", "PYTHONPATH"]])
    project.cli("run", project.job(process={"type": "python"}), "--cluster", dask.address, status=3)
    reasons = [reason for (reason,) in project.query("SELECT reason FROM rejects ORDER BY sequence")]
    assert [reason.partition(":")[0] for reason in reasons[:3]] == ["PermissionError"] * 3
    assert "its worker crashed" in reasons[3]
    assert private.read_text() == "ours"
    assert project.query("SELECT text FROM points") == [("unset",)]
    wait_for(lambda: not any(workers_of(each.pid) for each in dask.workers), "the sandboxes to end with the run", 10)


def test_an_endless_loop_costs_one_message(project, dask):
    project.write_lines("inbox/a.jsonl", [1, 2, 3])
    job = project.job('while input.Json == 2:\n    pass\napp.WritePoint("v", input.Json)', limits={"seconds": 1})
    assert "time limit" in project.cli("run", job, "--cluster", dask.address, status=3).stderr
    assert project.query("SELECT value FROM points") == [(1,), (3,)]


def test_secrets_stay_out_of_rejects_and_logs(project, dask):
    project.write_lines("inbox/a.jsonl", ["hunter2-on-dask"])
    source = {"type": "file", "path": "../inbox/*", "sftp": {"password": "hunter2-on-dask"}}
    job = project.job("print(input.Json)\napp.Reject(input.Json)", source=source)
    said = project.cli("run", job, "--cluster", dask.address, status=3).stderr
    assert "***" in said
    assert "hunter2" not in said + project.query("SELECT reason FROM rejects")[0][0]


def test_an_init_that_fails_ends_the_run(project, dask):
    project.write_lines("inbox/a.jsonl", [1])
    project.write("job/init.py", "1 / 0")
    job = project.job(process={"script": "parser.py", "init": "init.py"})
    assert "init.py, line 1" in project.cli("run", job, "--cluster", dask.address, status=1).stderr


@linux
def test_files_that_the_workers_do_not_share_are_neither_skipped_nor_deleted(project, dask):
    ours = project.write_lines("unshared/a.jsonl", [{"n": 1}])
    # Each process finds its own current folder there, as each machine would its own disk.
    job = project.job(source={"type": "file", "path": "/proc/self/cwd/unshared/*", "delete": True})
    assert "cannot see /proc/self" in project.cli("run", job, "--cluster", dask.address, status=1).stderr
    (dask.folder / "unshared").mkdir()
    (dask.folder / "unshared/a.jsonl").write_text('{"n": 2}\n')
    assert "sees another file" in project.cli("run", job, "--cluster", dask.address, status=1).stderr
    assert ours.exists()
    assert project.query("FROM points") == []


@linux
def test_data_files_that_only_a_worker_sees_are_not_committed(project, dask, monkeypatch):
    project.write_lines("inbox/a.jsonl", [{"n": 1}])
    monkeypatch.setattr(Folder, "at", lambda *_: Folder("/proc/self/cwd/lake", {}))
    job = project.job(process=tables("t"), sinks=DELTA)
    assert "this machine does not see" in project.cli("run", job, "--cluster", dask.address, status=1).stderr
    assert not list(project.folder.glob("lake/t/_delta_log/*"))
    project.cli("run", job)
    assert without_origins(delta_tables(project.folder / "lake")["t"][1]) == [{"n": 1}]


@pytest.mark.parametrize(
    ("settings", "options", "said"),
    [
        ({"script": 'app.State["n"] = 1'}, [], "keeps state"),
        ({}, ["--input", "-"], "cannot read standard input"),
        ({"source": {"type": "queue", "messages": [1]}}, [], "`file` source"),
        ({}, ["--workers", "2"], "leave out --workers"),
    ],
)
def test_what_cannot_run_there_is_refused_before_connecting(project, fakes, nowhere, settings, options, said):
    assert said in project.cli("run", project.job(**settings), "--cluster", nowhere, *options, status=2).stderr


@pytest.mark.parametrize("address", ["", "127.0.0.1", "http://127.0.0.1:1"])
def test_a_wrong_address_is_wrong_usage(project, nowhere, address):
    assert "scheduler's address" in project.cli("run", project.job(), "--cluster", address, status=2).stderr


def test_an_unreachable_scheduler_leaves_the_store_alone(project, nowhere):
    project.write_lines("inbox/a.jsonl", [{"n": 1}])
    project.cli("run", job := project.job(retry_for=1))
    said = project.cli("run", job, "--cluster", nowhere, "--full-refresh", status=1).stderr
    assert f"Cannot reach a Dask scheduler at {nowhere}" in said
    assert project.query("SELECT value FROM points") == [(1,)]

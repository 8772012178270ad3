"""A command that names no store uses the one that its job has run on."""

import shutil
import threading
from contextlib import closing

import duckdb
import pytest

from pointsmith import library
from pointsmith.journal.database import journal_folder
from pointsmith.library.stores import find_store

SOURCE = {"type": "file", "path": "../../inbox/*"}


@pytest.fixture
def pumps(project):
    project.write("inbox/a.jsonl", '{"v": 1}\n{\n')
    job = project.job(name="user_scripts/pumps", source=SOURCE)
    assert f"Starting a new store, {project.store}." in project.cli("run", "user_scripts/pumps", status=3).stderr
    return job


def stores(project):
    return sorted(project.folder.rglob("*.duckdb"))


@pytest.mark.parametrize(("folder", "job"), [("user_scripts/pumps", "."), ("inbox", "../user_scripts/pumps/job.yaml")])
def test_commands_from_another_folder_use_the_jobs_store(project, pumps, monkeypatch, folder, job):
    monkeypatch.chdir(folder)
    said = project.cli("run", job).stderr
    assert "0 messages read" in said and "new store" not in said
    assert len(project.cli("rejects", "list", job, "--format", "jsonl").records) == 1
    assert project.cli("rejects", "show", job, "--format", "raw").stdout == "{\n"
    assert "1 message read" in project.cli("rejects", "replay", job, status=3).stderr
    assert project.cli("query", "SELECT value FROM points", "--format", "jsonl").records == [{"value": 1}]
    assert "1 point" in project.cli("plot", "v").stdout
    assert stores(project) == [project.store]


def test_serve_uses_the_store_of_its_jobs(project, pumps, monkeypatch, capsys):
    stop = threading.Event()
    stop.set()
    monkeypatch.chdir("user_scripts")
    library.serve(".", stop, port=0)
    assert "new store" not in capsys.readouterr().err
    library.serve(".", stop, port=0, store="other.duckdb")
    assert "Starting a new store" in capsys.readouterr().err


def test_a_store_that_does_not_know_the_job_is_passed_over(project, pumps, monkeypatch):
    other = project.job(name="user_scripts/other", source=SOURCE)
    monkeypatch.chdir("user_scripts")
    assert "Starting a new store" in project.cli("run", other, status=3).stderr
    monkeypatch.chdir(pumps)
    assert library.run(".").read == 0
    assert stores(project) == [project.store, project.folder / "user_scripts/pointsmith.duckdb"]


def test_a_named_store_and_then_the_current_folders_come_first(project, pumps, monkeypatch):
    monkeypatch.chdir(pumps)
    monkeypatch.setenv("POINTSMITH_STORE", "pointsmith.duckdb")
    assert library.run(".").read == 2
    monkeypatch.delenv("POINTSMITH_STORE")
    project.write_lines("inbox/b.jsonl", [{"v": 2}])
    library.run(".")
    assert (len(library.query("FROM points")), len(project.query("FROM points"))) == (2, 1)


def test_a_dry_run_announces_no_store(project):
    project.write_lines("inbox/a.jsonl", [{"v": 1}])
    assert "new store" not in project.cli("run", project.job(), "--dry-run").stderr


def test_a_store_that_is_held_is_known_by_its_journal(project, pumps, monkeypatch):
    monkeypatch.chdir(pumps)
    with closing(duckdb.connect(project.store)):
        assert find_store(None, ["pumps"]).path == project.store


def test_a_store_with_no_journal_is_asked(project, pumps, monkeypatch):
    shutil.rmtree(journal_folder(project.store))
    monkeypatch.chdir(pumps)
    assert library.run(".").read == 0 and stores(project) == [project.store]

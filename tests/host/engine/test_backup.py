"""A backup is a store to go on from, with nothing lost or doubled. One that failed does not look like a backup."""

import resource
import signal
import subprocess
import sys
import threading
from contextlib import closing

import pytest

from pointsmith import Batch, library
from pointsmith.journal.database import Database, journal_path
from pointsmith.journal.journal import Journal
from pointsmith.service.status import pause_mark
from pointsmith.store.database import Store
from tests.host.store.test_format import unpack
from tests.support.fakes import push, sqlite_points
from tests.support.listeners import Listener
from tests.support.servers import library as installed
from tests.support.servers import wait_for
from tests.support.serving import Served

SINKS = [{"type": "store"}, {"type": "sqlite", "path": "sink.db"}]


def values(store, job="job"):
    return [value for (value,) in Store(store).query("SELECT value FROM points WHERE job = ? ORDER BY 1", [job])[1]]


def leftovers(project):
    return sorted(path.name for path in (project.folder / "backups").iterdir())


@pytest.fixture
def loaded(project):
    project.write_lines("inbox/a.jsonl", [{"v": 1}, {"v": 2}])
    project.cli("run", job := project.job())
    return job


def test_a_restored_job_delivers_its_backlog_and_goes_on_from_its_position(project, fakes):
    project.write_lines("inbox/a.jsonl", [{"v": 1}, {"v": 2}])
    job = project.job(sinks=SINKS, retry_for=0)
    (job / "down").touch()
    project.cli("run", job, status=1)
    (job / "down").unlink()
    (project.folder / "monday").mkdir()
    result = project.cli("backup", "monday")
    copy = project.folder / "monday/pointsmith.duckdb"
    assert result.stdout == f"{copy}\n" and "the store and 1 journal" in result.stderr
    assert [path.stat().st_mode & 0o077 for path in (copy.parent, journal_path(copy, "job"))] == [0, 0]

    project.write_lines("inbox/b.jsonl", [{"v": 3}])
    project.cli("run", job, "--store", copy)
    assert values(copy) == [value for _, value in sqlite_points(job / "sink.db")] == [1, 2, 3]
    assert values(project.store) == [1, 2]


def test_a_sink_that_went_on_after_the_backup_drops_what_it_has_and_takes_what_is_new(project, fakes):
    job = project.job(source={"type": "push"}, sinks=SINKS)
    Listener(project, job).until_said().stop()
    with closing(Journal(journal_path(project.store, "job"))) as journal:
        journal.inbox.add([Batch(payloads=[b'{"v": 1}', b'{"v": 2}'], origin="push", times=[1, 2])])
    copy = library.backup("monday").store

    for store, new, stored in (project.store, 3, [1, 2, 3]), (copy, 4, [1, 2, 4]):
        push(job, {"v": new})
        Listener(project, job, store=store).until_said().until_stored(3).stop()
        assert values(store) == stored
    assert [value for _, value in sqlite_points(job / "sink.db")] == [1, 2, 3, 4]


@pytest.mark.slow
def test_postgres_and_delta_end_with_each_record_once_after_the_store_is_restored(project, postgres):
    deltalake = installed("deltalake")
    job = project.job(
        sinks=[{"type": "store"}, {"type": "postgres", "dsn": postgres.dsn}, {"type": "delta", "path": "lake"}]
    )
    for number, store in (1, project.store), (2, project.store), (3, "monday/pointsmith.duckdb"):
        project.write_lines(f"inbox/{number}.jsonl", [{"v": number}])
        project.cli("run", job, "--store", store)
        if number == 1:
            copy = library.backup("monday").store
    in_delta = deltalake.DeltaTable(job / "lake/points").to_pyarrow_dataset().to_table()["value"].to_pylist()
    assert values(copy) == sorted(in_delta) == [1, 2, 3]
    assert postgres.query("SELECT value FROM points ORDER BY 1") == [(1,), (2,), (3,)]


def test_backups_beside_a_busy_service_lose_and_double_nothing(project, fakes, monkeypatch):
    jobs = [project.job(name=f"jobs/{name}", source={"type": "push"}, commit_interval=0.01) for name in "ab"]
    served, stop, sent = Served(project, "jobs"), threading.Event(), []

    def send():
        while not stop.wait(0.01):
            for job in jobs:
                push(job, {"v": len(sent)})
            sent.append(True)

    def acknowledged():
        count = len(sent)
        return count - max(len(list(job.glob("pushed/*.json"))) for job in jobs)

    def after_more_commits(database, path, copy_to=Database.copy_to):
        with closing(Journal(database.path, read_only=True)) as live:
            stored = live.fact("stored")
            wait_for(lambda: live.fact("stored") > stored + 1, "commits to leave the journal")
        copy_to(database, path)

    monkeypatch.setattr(Database, "copy_to", after_more_commits)
    (sender := threading.Thread(target=send)).start()
    try:
        wait_for(lambda: acknowledged() > 0 and all(values(project.store, name) for name in "ab"), "points")
        copies = [(acknowledged(), library.backup(f"backups/{number}").store) for number in range(2)]
    finally:
        stop.set()
        sender.join()
    wait_for(lambda: acknowledged() == len(sent), "the last messages")
    assert served.stop() == 0

    for at_least, copy in copies:
        for job in jobs:
            (stopped := threading.Event()).set()  # It empties its inbox, and ends.
            library.run(job, store=copy, stop=stopped, workers=1)
            found = values(copy, job.name)
            assert found == list(range(len(found))) and at_least <= len(found) < len(sent)
        assert not list(copy.parent.rglob("*set-aside*"))
    assert all(values(project.store, job.name) == list(range(len(sent))) for job in jobs)


def test_a_paused_job_is_paused_in_the_copy(project, loaded):
    pause_mark(project.store, "job").touch()
    assert pause_mark(library.backup("monday").store, "job").exists()


def test_a_store_of_format_1_is_copied_as_it_is(project):
    unpack(project.folder)
    sql = "SELECT * FROM points ORDER BY ALL"
    made = library.backup("monday")
    assert made.journals == 0 and Store(made.store).query(sql)[1] == project.query(sql) != []


def test_nothing_is_overwritten(project, loaded):
    copy = library.backup("monday").store
    before = copy.read_bytes()
    assert "overwrites nothing" in project.cli("backup", "monday", status=2).stderr
    assert "is a file" in project.cli("backup", copy, status=2).stderr
    assert copy.read_bytes() == before
    assert "There is no store" in project.cli("backup", "tuesday", "--store", "none.duckdb", status=1).stderr
    assert not (project.folder / "tuesday").exists()


def test_a_killed_backup_leaves_no_folder_of_its_name_and_can_be_repeated(project, loaded):
    program = (
        "import os; from pointsmith import library; from pointsmith.journal.database import Database\n"
        "Database.copy_to = lambda *_: os.kill(os.getpid(), 9); library.backup('backups/monday')"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == -signal.SIGKILL
    [draft] = leftovers(project)
    assert draft.startswith(".monday.") and draft.endswith(".incomplete")
    assert values(library.backup("backups/monday").store) == [1, 2]


@pytest.mark.parametrize("room", [10_000, 8_000_000], ids=["for neither", "for the store alone"])
def test_a_full_disk_leaves_nothing(project, loaded, room):
    with closing(Database(journal_path(project.store, "job"))) as journal:
        journal.query("INSERT INTO runs (summary) VALUES (zeroblob(9000000))")
    process = project.spawn(
        "backup", "backups/monday", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
    )
    output, error = process.communicate(timeout=60)
    assert (process.returncode, output, leftovers(project)) == (1, "", [])
    assert "No backup was made" in error and "Free some disk space" in error
    assert ("Cannot copy the store" in error) == (room == 10_000)


def test_a_damaged_journal_fails_the_backup(project, loaded):
    path = journal_path(project.store, "job")
    with closing(Database(path)) as journal:
        page = journal.value("SELECT rootpage FROM sqlite_master WHERE name = 'memory'")
    with path.open("r+b") as file:
        file.seek((page - 1) * 1024)
        file.write(b"\xff" * 1024)
    assert f"{path} is damaged" in project.cli("backup", "backups/monday", status=1).stderr
    assert leftovers(project) == []

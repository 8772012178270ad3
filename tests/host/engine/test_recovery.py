"""A journal belongs to one store. Whatever happens to either, nothing is deleted that is nowhere else."""

import shutil
import sqlite3
from contextlib import closing

import duckdb
import pytest

from pointsmith.journal.database import journal_path
from tests.support.fakes import push, sqlite_points
from tests.support.listeners import Listener

pytestmark = pytest.mark.usefixtures("fakes")

SINKS = [{"type": "store"}, {"type": "sqlite", "path": "sink.db"}]


@pytest.fixture
def job(project, fakes):
    project.write_lines("inbox/a.jsonl", [{"v": 1}, {"v": 2}])
    return project.job(sinks=SINKS, retry_for=0)


@pytest.fixture
def journal(project):
    return journal_path(project.store, "job")


@pytest.fixture
def undelivered(project, job):
    (job / "down").touch()
    project.cli("run", job, status=1)
    (job / "down").unlink()


def stored(project):
    return [value for (value,) in project.query("SELECT value FROM points")]


def said(result):
    return " ".join(result.stderr.split())


def test_the_store_alone_is_a_whole_copy_of_a_job_that_ended_well(project, job, journal):
    project.cli("run", job)
    shutil.rmtree(journal.parent)
    project.cli("run", job)
    assert stored(project) == [1, 2] and len(sqlite_points(job / "sink.db")) == 2


def test_deleting_the_store_starts_afresh(project, job, journal):
    project.cli("run", job)
    project.store.unlink()
    project.cli("run", job)
    assert stored(project) == [1, 2] and list(journal.parent.glob("*.sqlite")) == [journal]


@pytest.mark.usefixtures("undelivered")
def test_a_journal_with_undelivered_data_is_set_aside_and_named_when_its_store_is_deleted(project, job, journal):
    project.store.unlink()
    result = project.cli("run", job)
    [aside] = journal.parent.glob("*.set-aside-*.sqlite")
    assert aside.name in result.stderr and stored(project) == [1, 2]
    with closing(sqlite3.connect(aside)) as kept:
        assert kept.execute("SELECT sum(records) FROM pending").fetchall() == [(2,)]


def test_a_journal_is_set_aside_with_its_log_while_something_reads_it(project, job, journal):
    project.cli("run", job)
    with closing(sqlite3.connect(journal)) as reader:
        reader.execute("SELECT * FROM facts").fetchall()
        project.write_lines("inbox/b.jsonl", [{"v": 3}])
        (job / "down").touch()
        project.cli("run", job, status=1)
        project.store.unlink()
        project.cli("run", job, status=1)
    [aside] = journal.parent.glob("*.set-aside-*.sqlite")
    with closing(sqlite3.connect(aside)) as kept:
        assert kept.execute("SELECT sum(records) FROM pending").fetchall() == [(1,)]


def test_a_store_from_a_newer_release_is_an_error_and_both_stay(project, job, journal):
    project.cli("run", job)
    with duckdb.connect(project.store) as connection:
        connection.execute("UPDATE _pointsmith.format SET version = 99")
    before = journal.read_bytes(), project.store.read_bytes()
    assert "format version 99" in said(project.cli("run", job, status=1))
    assert (journal.read_bytes(), project.store.read_bytes()) == before


def test_a_store_that_is_put_back_decides_where_the_job_goes_on(project, job):
    project.cli("run", job)
    shutil.copy(project.store, "older")
    project.write_lines("inbox/b.jsonl", [{"v": 3}])
    project.cli("run", job)
    shutil.copy("older", project.store)
    project.cli("run", job)
    assert stored(project) == [value for _, value in sqlite_points(job / "sink.db")] == [1, 2, 3]


@pytest.mark.usefixtures("undelivered")
def test_a_missing_journal_that_held_data_is_an_error_until_the_user_lets_it_go(project, job, journal):
    shutil.rmtree(journal.parent)
    for _ in range(2):
        assert "is missing" in said(project.cli("run", job, status=1))
    journal.touch()
    project.cli("run", job)
    assert stored(project) == [1, 2]


def test_another_stores_journal_is_an_error_and_stays(project, job, journal):
    project.cli("run", job)
    project.cli("run", job, "--store", "other.duckdb")
    shutil.copy(journal_path(project.folder / "other.duckdb", "job"), journal)
    before = journal.read_bytes()
    assert "belongs to another store" in said(project.cli("run", job, status=1))
    assert journal.read_bytes() == before


@pytest.mark.usefixtures("undelivered")
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (None, "is damaged"),
        ("UPDATE commits SET body = CAST(body || 'x' AS BLOB)", "is damaged: a checksum is wrong"),
        ("PRAGMA user_version = 99", "format version 99"),
    ],
)
def test_a_journal_that_cannot_be_read_is_an_error_and_stays(project, job, journal, change, message):
    if change:
        with closing(sqlite3.connect(journal)) as connection, connection:
            connection.execute(change)
    else:
        journal.write_bytes(b"garbage" * 1000)
    for _ in range(2):
        assert message in said(project.cli("run", job, status=1))
    assert journal.stat().st_size and stored(project) == [1, 2]


def test_a_listener_whose_store_is_deleted_under_it_ends_and_keeps_what_it_had(project):
    job = project.job(source={"type": "push"}, commit_interval="50ms")
    listener = Listener(project, job).until_said()
    push(job, {"v": 1})
    listener.until_stored(1)
    for file in project.folder.glob("pointsmith.duckdb*"):
        if file.is_file():
            file.unlink()
    push(job, {"v": 2})
    listener.until_said("deleted or replaced")
    assert listener.process.wait() == 1
    Listener(project, job).until_said("set aside").until_said().stop()

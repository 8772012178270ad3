"""A large commit is a file beside the journal, and is as safe there as in it."""

import os
import resource
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from pointsmith import PointsmithError, Records, Row, library
from pointsmith.journal.bodies import LARGE, Bodies, bodies_folder, keeping_files
from pointsmith.journal.commits import Commit
from pointsmith.journal.database import FORMAT_VERSION, Database, journal_path
from pointsmith.journal.journal import Journal
from pointsmith.journal.sinks import STORE
from tests.support.fakes import sqlite_points

SINKS = [{"type": "store"}, {"type": "sqlite", "path": "sink.db"}]


def large(**fields):
    records = Records.of([Row(table="t", values={"noise": os.urandom(LARGE).hex()})])
    return Commit(records=records, for_store=True, **fields)


def files(path):
    return sorted(bodies_folder(path).glob("*"))


@pytest.fixture
def journal(tmp_path):
    with closing(Journal(tmp_path / "journal.sqlite")) as journal:
        journal.start("job", {}, 0, {})
        yield journal


@pytest.fixture
def job(project, fakes):
    project.write_lines("inbox/a.jsonl", [{"v": value, "noise": os.urandom(LARGE).hex()} for value in (1, 2)])
    return project.job("app.WritePoint('v', input.Json['v'])", sinks=SINKS, retry_for=0)


@pytest.fixture
def waiting(project, job):
    """The path of a journal that has a large commit for the second sink."""
    (job / "down").touch()
    project.cli("run", job, status=1)
    (job / "down").unlink()
    path = journal_path(project.store, "job")
    assert files(path)
    return path


def in_sink(job):
    return [value for _, value in sqlite_points(job / "sink.db")]


def test_its_file_is_private_counts_for_the_size_and_goes_when_every_sink_has_it(journal):
    sink, empty = journal.sinks.register({"out": "12345"})["out"], journal.size()
    journal.commit(commit := large(), {sink: 1})
    [file] = files(journal.path)
    assert [each.stat().st_mode & 0o077 for each in (file, file.parent)] == [0, 0]
    with closing(Journal(journal.path, read_only=True)) as reader:
        assert reader.size() == journal.size() >= empty + LARGE and not journal.has_room(empty + LARGE)
        assert [list(each.records) for each in reader.next_for(sink)] == [list(commit.records)]
    journal.delivered(STORE, 1)
    assert file.exists()
    journal.delivered(sink, 1)
    assert not file.exists() and journal.size() < empty + LARGE


def test_a_run_removes_the_files_that_a_crash_left_and_those_of_an_unfinished_refresh(journal, monkeypatch):
    monkeypatch.setattr(Bodies, "remove", lambda *_: None)
    for staged in False, False, True:
        journal.commit(large(staged=staged))
    journal.delivered(STORE, 1)
    with pytest.raises(PointsmithError):
        journal.commit(large(), {None: 1})
    monkeypatch.undo()
    _, waiting, _, _ = files(journal.path)
    (foreign := waiting.with_name("0123456789abcdef-1")).touch()
    with closing(Journal(journal.path)) as restarted:
        restarted.drop_staged()
        assert set(files(journal.path)) == {waiting, foreign}
        assert [commit.number for commit in restarted.next_for(STORE)] == [2]


def test_a_commit_that_fails_gives_back_its_room_and_leaves_the_next_its_file(journal):
    with pytest.raises(PointsmithError):
        journal.commit(large(), {None: 1})
    assert not files(journal.path) and not journal.bodies.size()
    with keeping_files(journal.path.parent), pytest.raises(PointsmithError):
        journal.commit(large(), {None: 1})
    journal.commit(large())
    journal.drop_staged()
    assert len(files(journal.path)) == 1


@pytest.mark.parametrize("harm", [os.unlink, lambda file: os.truncate(file, 1000)])
def test_a_missing_or_damaged_file_is_an_error_until_it_is_back(project, job, waiting, harm):
    file = files(waiting)[0]
    shutil.copy(file, kept := project.folder / "kept")
    harm(file)
    assert "is damaged" in " ".join(project.cli("run", job, status=1).stderr.split())
    shutil.copy(kept, file)
    project.cli("run", job)
    assert in_sink(job) == [1, 2] and not files(waiting)


def test_a_backup_has_it_although_it_is_delivered_meanwhile(project, job, waiting, monkeypatch):
    def after_delivery(database, path, copy_to=Database.copy_to):
        library.run(job)
        assert in_sink(job) == [1, 2] and files(waiting)
        copy_to(database, path)

    monkeypatch.setattr(Database, "copy_to", after_delivery)
    copy = library.backup("monday").store
    (job / "sink.db").unlink()
    project.cli("run", job, "--store", copy)
    assert in_sink(job) == [1, 2]
    project.cli("run", job)
    assert not files(waiting)


def test_it_is_set_aside_with_its_journal(project, job, waiting):
    names = [file.name for file in files(waiting)]
    project.store.unlink()
    project.cli("run", job)
    [aside] = waiting.parent.glob("*.set-aside-*.sqlite")
    assert [file.name for file in files(aside)] == names


def test_no_room_for_it_loses_nothing(project, job):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (3 * 2**20, 3 * 2**20))

    project.write_lines("inbox/a.jsonl", [{"v": 1, "noise": os.urandom(2**22).hex()}])
    command = [sys.executable, "-m", "pointsmith", "run", job]
    failed = subprocess.run(command, cwd=project.folder, capture_output=True, text=True, preexec_fn=limit_files)
    assert failed.returncode == 1 and "Free some disk space" in " ".join(failed.stderr.split())
    assert not files(journal_path(project.store, "job"))
    project.cli("run", job)
    assert in_sink(job) == [1]


def test_a_journal_of_format_1_goes_on(journal, monkeypatch):
    """It has each commit in its row, whatever the size."""
    monkeypatch.setattr("pointsmith.journal.bodies.LARGE", 2**30)
    journal.commit(commit := large())
    monkeypatch.undo()
    with closing(sqlite3.connect(journal.path)) as raw:
        raw.execute("PRAGMA user_version = 1")
    for read_only, version in (True, 1), (False, FORMAT_VERSION):
        with closing(Journal(journal.path, read_only=read_only)) as opened:
            assert opened.database.value("PRAGMA user_version") == version
            assert [list(each.records) for each in opened.next_for(STORE)] == [list(commit.records)]

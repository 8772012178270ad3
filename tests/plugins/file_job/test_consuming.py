"""Deleting, keeping copies, and index files."""

import json
import os
import threading

import pytest

from pointsmith import Limits
from pointsmith.kit.files import storage
from pointsmith_plugins.file_job import cleanup
from tests.support.file_host import FileHost


@pytest.fixture
def host(tmp_path, monkeypatch):
    monkeypatch.setattr(cleanup, "_QUIET_SECONDS", 0)
    return FileHost(tmp_path, delete=True)


def names(folder):
    return sorted(os.listdir(folder))


def test_a_file_is_deleted_after_its_commit_and_then_forgotten(host):
    path = host.write("in/a.json", "[1]")
    for stopped_early in ({"dry": True}, {"kill": "commit"}):
        assert host.run(**stopped_early) == ["[1]"] and path.exists()
        first = host.marks
    assert host.run() == ["[1]"] and host.marks == first
    assert not path.exists() and host.saved == {}
    os.utime(host.write("in/a.json", "[1]"), (1, 1))
    assert host.run() == ["[1]"] and host.marks != first


def test_a_kill_before_the_delete_does_not_load_the_file_twice(host):
    path = host.write("in/a.json", "[1]")
    host.run(kill="acknowledge")
    assert host.run(dry=True) == [] and path.exists()
    assert host.run() == [] and not path.exists() and host.saved == {}


def test_a_kill_after_the_delete_loses_neither_a_new_delivery_nor_tidiness(host):
    host.write("in/a.json", "[1]")
    host.write("in/b.json", "[2]")
    host.run(kill="last commit")
    os.utime(host.write("in/a.json", "[1]"), (1, 1))
    assert host.run() == ["[1]"] and host.saved == {}


@pytest.mark.parametrize("delete", [True, "always"])
@pytest.mark.parametrize(
    ("name", "content", "settings"),
    [
        ("broken.json", "[1] [2,", {}),
        ("unfinished.jsonl", "[1]\n[2", {}),
        ("overlong.jsonl", f"[1]\n[{'1' * 200}]\n", {}),
        ("no-array.json", '{"items":[1]} {"other":[2]}', {"each": "/items"}),
    ],
    ids=lambda value: str(value)[:16],
)
def test_a_file_that_holds_anything_unread_is_kept(host, delete, name, content, settings):
    host.settings |= settings | {"delete": delete}
    host.limits = Limits(message_size=100)
    path = host.write(f"in/{name}", content)
    assert len(host.run()) == 1 and host.run() == []
    assert path.exists() and name in host.said


def test_a_half_read_file_is_kept_until_it_is_finished(host):
    path = host.write("in/a.json", "[1] {}")
    assert host.run(most=1) == ["[1]"] and path.exists()
    assert host.run() == ["{}"] and not path.exists()


def test_only_always_deletes_a_file_that_gave_no_records(host):
    host.write("in/a.json", "{}")
    host.write("in/empty.json", "")
    host.run()
    assert names(host.folder / "in") == ["a.json", "empty.json"] and "gave no records" in host.said
    host.settings["delete"] = "always"
    assert host.run() == [] and names(host.folder / "in") == []


def test_a_file_that_grows_before_the_delete_is_kept_for_the_next_run(host):
    path = host.write("in/a.jsonl", "[1]\n")
    host.run(before_acknowledge=lambda: host.append("in/a.jsonl", "[2]\n"))
    assert path.exists() and "changed while" in host.said
    assert host.run() == ["[2]"] and not path.exists()


def test_a_file_is_kept_while_its_writer_has_it_open(host):
    path = host.write("in/a.jsonl", "[1]\n")
    with open(path, "ab", buffering=0) as writer:
        assert host.run() == ["[1]"] and path.exists() and "still has it open" in host.said
        assert host.run() == [] and path.exists()
        writer.write(b"[2]\n")
    with open(path, "rb"):
        assert host.run() == ["[2]"] and not path.exists() and host.saved == {}


def test_a_file_that_was_kept_for_its_writer_is_not_loaded_again_when_touched_or_rotated(host):
    path = host.write("in/a.jsonl", "[1]\n")
    with open(path, "ab", buffering=0) as writer:
        host.run()
        os.utime(path, (1, 1))
        assert host.run() == []
        writer.write(b"[2]\n")
        path.rename(path.with_name("a.jsonl.1"))
    assert host.run() == ["[2]"] and names(host.folder / "in") == []


def test_a_file_is_deleted_only_once_it_has_been_quiet_for_a_moment(host, monkeypatch):
    monkeypatch.setattr(cleanup, "_QUIET_SECONDS", 1)
    path = host.write("in/a.jsonl", "[1]\n")
    writer = threading.Timer(0.05, host.append, ["in/a.jsonl", "[2]\n"])
    assert host.run(before_acknowledge=writer.start) == ["[1]"] and path.exists()
    writer.join()
    assert host.run() == ["[2]"] and not path.exists()


def test_a_file_with_its_own_times_that_is_dropped_again_is_loaded_again(host):
    for kill in (None, "last commit", None):
        host.now += 1
        os.utime(host.write("in/a.jsonl", '{"ts":1}\n'), (host.now, host.now))
        assert host.run(kill=kill) == ['{"ts":1}']


def test_a_loaded_file_waits_for_an_acknowledgement_however_many_runs_pass(host):
    host.settings["archive"] = "loaded"
    path = host.write("in/a.json", "[1]")
    assert host.run(kill="acknowledge") + host.run(kill="acknowledge") == ["[1]"]
    assert path.exists() and not (host.folder / "loaded").exists()
    assert host.run() == [] and not path.exists() and len(names(host.folder / "loaded")) == 1


def test_a_failed_delete_fails_the_run_and_is_tried_again(host, monkeypatch):
    def refuse(self, url):
        raise PermissionError(13, "Permission denied")

    path = host.write("in/a.json", "[1]")
    with monkeypatch.context() as patched:
        patched.setattr(storage.Local, "remove", refuse)
        host.run()
    assert "Cannot delete" in host.failures[0] and "Permission denied" in host.failures[0]
    assert host.run() == [] and not path.exists()


def test_a_consumed_path_may_be_missing(host):
    host.settings["path"] = "gone.json"
    assert host.run() == [] and not host.failures and "No file matches" in host.said


def test_a_full_load_refuses_to_consume_its_files_and_a_full_refresh_does_not(project):
    path = project.write_lines("inbox/a.jsonl", [{"n": 1}])
    source = {"type": "file", "path": "../inbox/*", "delete": True}
    settings = {"source": source, "process": {"type": "tables", "tables": [{"table": "t"}]}}
    assert (
        "`delete`" in project.cli("run", project.job(**settings, targets={"t": {"mode": "replace"}}), status=2).stderr
    )
    assert path.exists()
    project.cli("run", project.job(**settings), "--full-refresh")
    assert project.query("SELECT n FROM t") == [(1,)] and not path.exists()


def test_a_full_load_of_a_file_that_is_cut_off_keeps_the_old_rows(project):
    job = project.job(process={"type": "tables", "tables": [{"table": "t"}]}, targets={"t": {"mode": "replace"}})
    project.write("inbox/a.json", [{"n": 1}])
    project.cli("run", job)
    project.write("inbox/a.json", '{"n": 2} {"n":')
    for _ in range(2):
        assert "keeps the old rows" in project.cli("run", job, status=1).stderr
    assert project.query("SELECT n FROM t") == [(1,)]


@pytest.mark.parametrize("delete", [False, True])
def test_the_archive_keeps_each_version_once_and_is_never_read(host, delete):
    host.settings |= {"archive": "in/loaded", "recursive": True, "delete": delete}
    host.write("in/a.b.json", "[1]")
    assert host.run(kill="acknowledge") + host.run() == ["[1]"]
    host.write("in/a.b.json", "[22]")
    assert host.run() + host.run() == ["[22]"]
    assert sorted(path.read_text() for path in host.folder.glob("in/loaded/a-*.b.json")) == ["[1]", "[22]"]


def test_a_file_is_not_deleted_if_its_copy_fails(host):
    host.settings["archive"] = "blocked/copies"
    host.write("blocked", "")
    path = host.write("in/a.json", "[1]")
    host.run()
    assert path.exists() and "Cannot write" in host.failures[0]


@pytest.fixture
def indexed(host):
    host.settings |= {"path": "work/index.json", "file_is_index": True, "delete": "always"}
    host.write("work/z.json", "[1]")
    host.write("work/a.json", "[2]")
    entries = [{"file": "z.json", "params": {"page": 17}}, {"file": "work/a.json", "note": "kept"}]
    host.write("work/index.json", json.dumps(entries))
    return host


def index_of(host):
    return json.loads((host.folder / "work/index.json").read_text())


def test_an_index_gives_its_files_in_order_and_is_consumed_with_them(indexed):
    assert indexed.run(most=1) == ["[1]"] and indexed.batches[0].params == {"page": 17}
    assert index_of(indexed) == [{"file": "work/a.json", "note": "kept"}]
    assert indexed.run() == ["[2]"] and names(indexed.folder / "work") == []
    assert indexed.run() == [] and "counts as consumed" in indexed.said and not indexed.failures


def test_without_delete_only_the_index_is_consumed(indexed):
    indexed.settings["delete"] = False
    assert indexed.run(dry=True) == ["[1]", "[2]"] and len(index_of(indexed)) == 2
    indexed.run()
    assert names(indexed.folder / "work") == ["a.json", "z.json"]


def test_a_file_that_is_listed_again_is_read_again_only_with_other_params(indexed):
    indexed.settings["delete"] = False
    indexed.run()
    indexed.write("work/index.json", json.dumps([{"file": "z.json", "params": {"page": 18}}, {"file": "a.json"}]))
    assert indexed.run() == ["[1]"] and [batch.params for batch in indexed.batches if batch] == [{"page": 18}]


def test_a_kill_between_a_delete_and_the_index_is_mended(indexed):
    indexed.run(kill="acknowledge")
    (indexed.folder / "work/z.json").unlink()
    assert indexed.run() == [] and not indexed.failures
    assert names(indexed.folder / "work") == [] and indexed.saved == {}


def test_entries_that_were_not_loaded_stay_in_the_index(indexed):
    (indexed.folder / "work/z.json").unlink()
    indexed.write("work/new.json", "[3")

    def add_entry():
        indexed.write("work/index.json", json.dumps([*index_of(indexed), {"file": "new.json"}]))

    assert indexed.run(before_acknowledge=add_entry) == ["[2]"] and "lists z.json, but" in indexed.failures[0]
    indexed.run()
    assert [entry["file"] for entry in index_of(indexed)] == ["z.json", "new.json"]


@pytest.mark.parametrize(
    ("index", "said"),
    [
        ("[{", "is not JSON"),
        ('{"file": "a.json"}', "must be a list"),
        ('[{"file": "a.json"}, {"params": {}}]', "Entry 2"),
        ('[{"file": "a.json", "params": [1]}]', "an object"),
        ('[{"file": "memory://other/a.json"}]', "another server"),
        ('[{"file": "a.json"}, {"file": "a.json", "params": {"n": 1}}]', "repeats a file"),
    ],
)
def test_a_bad_index_is_an_error_and_is_left_alone(indexed, index, said):
    path = indexed.write("work/index.json", index)
    assert indexed.run() == [] and said in indexed.failures[0] and path.read_text() == index


def test_the_entries_that_stay_in_an_index_keep_their_spelling(tmp_path):
    host = FileHost(tmp_path, path="in/index.json", file_is_index=True)
    second = '{"file": "b.json", "params": {"low": 0.0000001, "gap": NaN, "high": 1e5, "text": "}{\\u00e9"}}'
    index = host.write("in/index.json", f'[{{"file": "a.json"}}, {second}]')
    host.write("in/a.json", "[1]")
    host.write("in/b.json", "[2]")
    host.run(most=1)
    assert index.read_text() == f"[\n{second}\n]\n"

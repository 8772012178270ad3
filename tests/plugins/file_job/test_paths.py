"""Which files a `path` stands for."""

import os

import pytest
from pydantic import ValidationError

from pointsmith.kit.files import storage
from pointsmith_plugins.file_job.settings import FileSettings
from tests.support.file_host import FileHost

TREE = ["in/b.json", "in/a.jsonl", "in/data[1].json", "in/x/c.json", "in/x/y/d.json", "in/z/e.txt"]
CLUTTER = [".a.json", "a.json~", "#a.json#", "a.json.part", "a.tmp", "_SUCCESS", "p.duckdb", ".git/f.json"]
STORE = ["own.db", "own.db.wal", "own.db.locks/store"]


@pytest.fixture
def host(tmp_path):
    return FileHost(tmp_path / "job [1]")


def put(host, *names):
    for name in names:
        host.write(name, f'"{name}"\n')


def found(host, **settings):
    host.settings |= settings
    return [message.strip('"') for message in host.run(dry=True)]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"path": "in"}, "a b data[1]"),
        ({"path": "in/"}, "a b data[1]"),
        ({"path": "in/*.json"}, "b data[1]"),
        ({"path": "in/[ab].*"}, "a b"),
        ({"path": "in/data[1].json"}, "data[1]"),
        ({"path": "in/*/*"}, "c e"),
        ({"path": "in/**/*.json"}, "b data[1] c d"),
        ({"path": "in/x/**"}, "c d"),
        ({"path": "in", "recursive": True}, "a b data[1] c d e"),
        ({"path": "in/*.json", "recursive": True, "exclude": "/y/|data"}, "b c"),
        ({"path": ["in/z", "in/b.json", "in/x/../b.json"]}, "e b"),
    ],
    ids=str,
)
def test_paths_folders_and_globs_give_files_in_name_order(host, settings, expected):
    put(host, *TREE, *(f"in/{name}" for name in CLUTTER + STORE))
    os.symlink(host.folder / "in", host.folder / "in/x/loop")
    os.symlink("nowhere", host.folder / "in/dangling.json")
    os.mkfifo(host.folder / "in/pipe.json")
    assert [name.rpartition("/")[2].partition(".")[0] for name in found(host, **settings)] == expected.split()


def test_what_is_passed_over_is_counted(host):
    put(host, "in/a.json", "in/b.json", "in/.c.json", "in/sub/d.json")
    assert found(host, exclude=r"b\.json$") == ["in/a.json"]
    assert host.skipped == {"hidden or temporary files": 1, "excluded files": 1, "sub-folders (see `recursive`)": 1}


def test_hidden_files_are_read_when_asked_for(host):
    put(host, "in/.a.json", "in/b.tmp")
    assert found(host, path=["in/.*", "in/*.tmp"]) == ["in/.a.json", "in/b.tmp"]


def test_an_empty_file_and_a_glob_with_no_match_are_notices(host):
    host.write("in/empty.json", "")
    host.write("in/blank.json", "\n")
    assert found(host, path=["in", "none/*.json"]) == [] and not host.failures
    assert all(said in host.said for said in ("empty.json is empty", "blank.json holds no", "No file matches"))


def test_a_missing_or_unreadable_file_fails_the_run_but_not_the_others(host, monkeypatch):
    def open_(self, url):
        return open(os.path.dirname(url) if url.endswith("a.json") else url, "rb")

    monkeypatch.setattr(storage.Local, "open", open_)
    put(host, "in/a.json", "in/b.json")
    assert found(host, path=["absent.json", "in"]) == ["in/b.json"]
    assert "job [1]/absent.json" in host.failures[0] and "Cannot read" in host.failures[1]


def test_a_pipe_is_read_like_standard_input(host):
    reading, writing = os.pipe()
    os.write(writing, b"offline\n[1]\n")
    os.close(writing)
    assert found(host, path=f"/dev/fd/{reading}") == ["offline", "[1]"] and not host.batches[0].stream
    os.close(reading)


def test_a_name_that_is_not_text_still_has_a_position(host):
    host.write(os.fsdecode(b"in/caf\xe9.json"), "[1]")
    assert host.run() == ["[1]"] and host.batches[0].origin.isascii() and host.run() == []


def test_dates_fill_the_path_and_a_day_without_a_file_is_no_error(host):
    put(host, "in/2023/11/12.json", "in/2023/11/14.json", "in/2023/11/15.json")
    assert found(host, path='in/${TIME("now", "yyyy/MM/dd")}.json') == ["in/2023/11/14.json"]
    days = 'in/${DATE_ITEM("current_day - 2 * DAY", "now", 1, "DAY", "yyyy/MM/dd")}.json'
    assert found(host, path=days) == ["in/2023/11/12.json", "in/2023/11/14.json"] and not host.failures


def test_items_fill_the_path_and_go_with_their_messages(host):
    put(host, "in/north.json", "in/south.json")
    items = ["#site,id", "south,2", "west,3", "north,1"]
    path = "in/${ITEM?column('site')}.json"
    assert found(host, path=path, item_list=items, topic="sites") == ["in/south.json", "in/north.json"]
    assert host.batches[0].params == {"item": "south,2", "item_columns": ["site", "id"]}
    assert host.batches[0].topic == "sites" and "west.json" in host.failures[0]


@pytest.mark.parametrize("item", ["*", "[ab]", "../secret", "x/../../secret"])
def test_an_item_stays_text(host, item):
    put(host, "in/a.json", "secret.json")
    assert found(host, path="in/${ITEM}.json", item_list=[item]) == [] and len(host.failures) == 1


def test_an_item_is_absolute_only_where_it_is_the_whole_path(host):
    put(host, "in/a.json")
    assert found(host, path="${ITEM}", item_list=[str(host.folder / "in/a.json")]) == ["in/a.json"]
    assert found(host, path="${ITEM}.json", item_list=[str(host.folder / "in/a")]) == []


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"path": "${ITEM}.json"}, "needs an `item_list`"),
        ({"path": "a.json", "item_list": ["a"]}, "needs ..ITEM. in `path`"),
        ({"path": "-", "delete": True}, "standard input"),
        ({"path": ["-", "a.json"]}, "standard input"),
        ({"path": "a", "delete": "sometimes"}, "true, false or always"),
        ({"path": ""}, "empty"),
        ({"path": "http://127.0.0.1/a.json"}, "type: http"),
        ({"path": "sftp://me:word@127.0.0.1/a.json"}, "password out of the URL"),
        ({"path": "s3://bucket/a", "s3": {"access_key": "id"}}, "both"),
        ({"path": "a", "exclude": "("}, "regular expression"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, said):
    with pytest.raises(ValidationError, match=said):
        FileSettings(**settings)

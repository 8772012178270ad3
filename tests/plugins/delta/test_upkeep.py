"""A table that takes many small commits, and `check --connect`."""

import errno
import json
import os
import time
from contextlib import closing

import pyarrow as pa
import pytest

from pointsmith import PointsmithError, Records, Unavailable
from tests.support.targets import DeltaPlace, rows


@pytest.fixture
def place(tmp_path, monkeypatch):
    place = DeltaPlace(tmp_path)
    for name, value in {"MOST_SMALL_FILES": 5, "CLEAN_EVERY": 4, "BUSY_COMMITS": 1000}.items():
        monkeypatch.setattr(f"pointsmith_plugins.delta.upkeep.{name}", value)
    return place


def commits(first, stop, stream="s"):
    return [rows([{"v": number}], stream=stream, first=number) for number in range(first, stop)]


def files(place, pattern="*.parquet"):
    return sorted((place.folder / "lake/t").glob(pattern))


def forget_after_a_second(place):
    names = "delta.deletedFileRetentionDuration", "delta.logRetentionDuration"
    place.table().alter.set_table_properties(dict.fromkeys(names, "interval 1 seconds"))
    time.sleep(1.1)


def test_small_files_are_compacted_and_every_jobs_marks_stay(place, caplog):
    place.load(*commits(0, 2), job="other")
    reader = place.table()
    place.load(*commits(2, 14))
    assert len(place.table().file_uris()) < 5
    place.load(*commits(0, 2), job="other")
    place.load(*commits(12, 14))
    assert place.values("v") == list(range(14))
    assert sorted(pa.table(reader.scan())["v"].to_pylist()) == [0, 1]
    actions = [json.loads(line) for path in files(place, "_delta_log/*.json") for line in path.read_text().splitlines()]
    assert {action["remove"]["dataChange"] for action in actions if "remove" in action} == {False}
    assert sum(action["add"]["dataChange"] for action in actions if "add" in action) == 14
    assert not place.table().metadata().configuration and not caplog.text


def test_a_busy_table_gets_a_short_retention_unless_it_has_its_own(place, monkeypatch):
    monkeypatch.setattr("pointsmith_plugins.delta.upkeep.BUSY_COMMITS", 6)
    place.load(*commits(0, 1))
    place.table().alter.set_table_properties({"delta.logRetentionDuration": "interval 9 days"})
    place.load(*commits(1, 10))
    assert place.table().metadata().configuration == {
        "delta.logRetentionDuration": "interval 9 days",
        "delta.deletedFileRetentionDuration": "interval 1 hours",
    }
    assert files(place, "_delta_log/*.checkpoint.parquet") and len(files(place)) > 10


def test_old_files_and_logs_go_but_not_those_of_a_full_load_under_way(place, caplog):
    place.load(*commits(0, 10))
    live = place.table().file_uris()
    old = [path for path in files(place) if str(path) not in live] + files(place, "_delta_log/*.json")[:5]
    with place.sink(job="loader", targets={"t": {"mode": "replace"}}) as loader, pytest.MonkeyPatch.context() as patch:
        patch.setattr("pointsmith_plugins.delta.version._BYTES_IN_A_FILE", 1)
        loader.write(rows([{"v": -1}]))
        loader.flush()
        patch.undo()
        forget_after_a_second(place)
        place.load(*commits(8, 18))
        assert place.values("v") == list(range(18))
        assert len(old) > 10 and not any(path.exists() for path in old)
        loader.finish()
    assert place.values("v") == [-1] and not caplog.text


def test_an_old_file_that_was_just_replaced_stays_for_its_readers(place):
    place.load(*commits(0, 3))
    place.table().alter.set_table_properties({"delta.deletedFileRetentionDuration": "interval 1 hours"})
    reader = place.table()
    for path in files(place):
        os.utime(path, (0, 0))
    place.load(*commits(3, 15))
    assert set(reader.file_uris()).isdisjoint(place.table().file_uris())
    assert sorted(pa.table(reader.scan())["v"].to_pylist()) == [0, 1, 2]


def test_a_compaction_that_loses_a_race_changes_nothing(place, monkeypatch):
    from pointsmith_plugins.delta.log import Log

    commit = Log.commit_compaction

    def raced(log, version):
        monkeypatch.setattr(Log, "commit_compaction", commit)
        place.load([{"v": 0}], job="other", targets={"t": {"mode": "merge", "key": "v", "delete_when": {"v": 0}}})
        return commit(log, version)

    monkeypatch.setattr(Log, "commit_compaction", raced)
    place.load(*commits(0, 7))
    assert place.values("v") == list(range(1, 7))


def test_check_changes_nothing(place):
    def check(**settings):
        with closing(place.build(place.context(targets={"t": {}, "absent": {}}), **settings)) as sink:
            return sink.check()

    assert check().endswith("will be made") and not list(place.folder.iterdir())
    place.load([{"v": 1}])
    before = sorted(place.folder.rglob("*"))
    assert check().endswith("1 folder") and sorted(place.folder.rglob("*")) == before
    with pytest.raises(PointsmithError, match="is not a folder"):
        check(path=str(files(place)[0] / "lake"))


def test_rows_for_a_name_that_a_file_has_are_refused(place):
    (place.folder / "lake").mkdir()
    (place.folder / "lake/README").touch()
    [refusal] = place.load(Records.concat([rows([{"v": 1}], "README"), rows([{"v": 2}])]))
    assert "is a file" in refusal.reason and place.values("v") == [2]


def test_a_full_disk_is_unavailable(place, monkeypatch):
    """An fsync that fails stands in for the disk."""

    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(Unavailable):
        place.load([{"v": 1}])


def test_an_append_that_loses_a_race_commits_its_files_at_once(place):
    place.load(*commits(0, 1))
    with place.sink() as sink:
        sink.write(*commits(1, 2))
        place.load(*commits(2, 3), job="other")
        sink.flush()
    place.load(*commits(2, 3), job="other")
    assert place.values("v") == [0, 1, 2]
    assert (len(files(place)), len(files(place, "_pointsmith/state-*"))) == (3, 1)

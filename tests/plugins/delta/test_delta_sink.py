"""What is particular to Delta Lake. tests/host/tables has what all targets share."""

# ruff: noqa: F811

import json
import pickle
import time
from datetime import UTC, datetime

import pyarrow as pa
import pytest

from pointsmith import Point, PointsmithError, Records, SinkRun, Unavailable
from pointsmith.tables import Column
from pointsmith.tables.landing import TableSpec
from pointsmith.tables.targets import APPEND
from tests.support.filesystems import minio, s3  # noqa: F401
from tests.support.servers import free_port, library
from tests.support.targets import DeltaPlace, rows, unordered, without_origins

CDC = {"t": {"mode": "merge", "key": "id", "order_by": "at", "delete_when": {"op": "D"}}}
REPLACE = {"t": {"mode": "replace"}}
QUICK = {"max_retries": "0"}


@pytest.fixture
def place(tmp_path):
    return DeltaPlace(tmp_path, path=str(tmp_path / "a lake é"))


@pytest.fixture
def lose_the_answer(monkeypatch):
    """Makes the next commit go through and then raise, as when the network fails at that moment."""
    table = library("deltalake").DeltaTable
    commit = table.create_write_transaction

    def lost(*arguments, **options):
        monkeypatch.setattr(table, "create_write_transaction", commit)
        commit(*arguments, **options)
        raise Unavailable("timed out")

    return lambda: monkeypatch.setattr(table, "create_write_transaction", lost)


@pytest.mark.slow
def test_every_mode_works_on_s3(s3, tmp_path):
    place = DeltaPlace(tmp_path, path=f"{s3.url}/lake", **s3.settings)
    first = rows([{"id": 1, "at": 1}, {"id": 2, "at": 1}, {"id": 3, "at": 5, "op": "D"}], stream="file")
    place.load(first, [{"id": 1, "at": 1.5, "v": "new"}, {"id": 3, "at": 4}], first, targets=CDC)
    assert unordered(place.read()) == [{"id": 2, "at": 1, "v": None}, {"id": 1, "at": 1.5, "v": "new"}]
    place.load(first, refresh=True)
    assert place.values("id") == [1, 2, 3]
    place.load([{"id": 9}], targets=REPLACE)
    assert place.values("id") == [9]


@pytest.mark.slow
def test_wrong_keys_and_buckets_are_errors_and_a_service_that_is_down_is_unavailable(s3, tmp_path):
    place, keys = DeltaPlace(tmp_path, path=s3.url, storage_options=QUICK), s3.settings["s3"]
    for wrong in {"s3": keys | {"secret_key": "not-the-secret"}}, {"s3": keys, "path": f"{s3.url}-missing"}:
        with pytest.raises(PointsmithError, match=r"SignatureDoesNotMatch|NoSuchBucket") as raised:
            place.load(**wrong)
        assert not isinstance(raised.value, Unavailable)
    with pytest.raises(Unavailable):
        place.load(s3=keys | {"endpoint": f"http://127.0.0.1:{free_port()}"})


def test_a_commit_whose_answer_is_lost_is_not_repeated_and_the_other_tables_follow(place, lose_the_answer):
    place.load([{"v": 0}])
    batch = Records.concat([rows([{"v": 1}], stream=""), rows([{"v": 1}], "second", stream="")])
    with place.sink() as sink:
        sink.write(batch)
        lose_the_answer()
        with pytest.raises(Unavailable):
            sink.flush()
        sink.write(batch)
        sink.flush()
    assert (place.values("v"), place.values("v", "second")) == ([0, 1], [1])


def test_a_full_load_is_not_doubled_by_a_retry(place, lose_the_answer):
    place.load([{"v": 0}], targets=REPLACE)
    with place.sink(targets=REPLACE) as sink:
        for _ in range(2):
            sink.write(rows([{"v": 1}]))
        sink.flush()
        lose_the_answer()
        with pytest.raises(Unavailable):
            sink.finish()
        sink.finish()
    assert place.values("v") == [1]


@pytest.mark.parametrize("exists", [False, True])
def test_a_writer_that_loses_a_race_starts_again(place, exists):
    place.load([{"v": 0}] * exists)
    batch = rows([{"v": 1}])
    with place.sink() as sink:
        sink.write(batch)
        place.load(batch, [{"v": 0.5}])
        with pytest.raises(Unavailable, match="another writer"):
            sink.flush()
        sink.write(batch)
        sink.flush()
    assert place.values("v") == [0] * exists + [0.5, 1]


def test_marks_and_deletions_outlast_the_tables_upkeep(place):
    first = rows([{"id": 1, "at": 1, "v": "first"}, {"id": 2, "at": 5, "op": "D"}], stream="file")
    place.load(first, [{"id": 3, "at": 1}], [{"id": 1, "at": 1, "v": "second"}], targets=CDC)
    table = place.table()
    table.optimize.compact()
    table.create_checkpoint()
    table.vacuum(0, dry_run=False, enforce_retention_duration=False, full=True)
    place.load(first, [{"id": 2, "at": 4}, {"id": 3, "at": 2, "v": "third"}], targets=CDC)
    assert place.values("v") == ["second", "third"]
    assert len(list((place.folder / "a lake é/t/_pointsmith").iterdir())) == 2


def test_a_late_key_rewrites_no_file_and_old_versions_stay_readable(place):
    place.load([{"v": 1}])
    files = place.table().file_uris()
    place.load([{"v": 2, "late": True}])
    assert set(files) < set(place.table().file_uris())
    place.load([{"v": "text"}])
    (table := place.table()).load_as_version(0)
    assert without_origins(pa.table(table.scan()).to_pylist()) == [{"v": 1}]


def test_a_table_from_another_tool_keeps_its_types(place):
    schema = pa.schema(
        [pa.field("id", pa.int32(), nullable=False), ("at", pa.int16()), ("extra", pa.struct({"a": "int8"}))]
    )
    library("deltalake").write_deltalake(
        f"{place.settings['path']}/t", pa.table([[1, 2], [1, 1], [None, {"a": 1}]], schema)
    )
    refused = place.load(
        [{"id": 1, "at": 2, "late": "x"}, {"id": 3, "at": 2**20}, {"id": 4, "at": 1, "extra": {}}], targets=CDC
    )
    assert [refusal.record.message for refusal in refused] == [1, 2]
    assert unordered(place.read()) == [
        {"id": 2, "at": 1, "extra": {"a": 1}, "late": None},
        {"id": 1, "at": 2, "extra": None, "late": "x"},
    ]


def test_a_partitioned_table_is_refused(place):
    library("deltalake").write_deltalake(
        f"{place.settings['path']}/t", pa.table({"a": [1], "b": [1]}), partition_by="a"
    )
    with pytest.raises(PointsmithError, match="uses partitions"):
        place.load([{"a": 1}], targets={"t": {}})
    assert ["uses partitions" in refusal.reason for refusal in place.load([{"a": 1}])] == [True]


def test_data_files_can_be_written_in_one_place_and_committed_in_another(place):
    from pointsmith_plugins.delta.folder import Folder
    from pointsmith_plugins.delta.log import Log

    place.load([{"v": 1}])
    log, batch = Log(Folder(place.settings["path"], {}) / "t"), rows([{"v": 1.5}] * 5000)
    version, plan = pickle.loads(pickle.dumps((log.next_version(empty=True), TableSpec(APPEND, (), UTC))))
    plan.land(version, batch.rows)
    version.settle()
    sent = pickle.dumps(version)
    assert len(sent) < 5000
    version = pickle.loads(sent)
    version.files += log.next_version().files
    log.commit(version, "job", "batch", batch.marks())
    place.load(batch)
    assert place.values("v") == [1] + [1.5] * 5000


def test_a_folder_that_deltalake_would_misread_is_refused(place):
    with pytest.raises(PointsmithError, match="as an escape"):
        place.load(path="my%20lake")


def _rewrite_log(place, change):
    for path in (place.folder / "lake/t/_delta_log").glob("*.json"):
        actions = filter(change, map(json.loads, path.read_text().splitlines()))
        path.write_text("\n".join(map(json.dumps, actions)))


def test_transaction_actions_say_when_they_were_made(tmp_path):
    place, start = DeltaPlace(tmp_path), time.time() * 1000 - 1
    place.load([{"v": 1}], [{"v": 2, "late": 1}])
    lines = [line for path in (tmp_path / "lake/t/_delta_log").glob("*.json") for line in path.read_text().splitlines()]
    times = [action["txn"].get("lastUpdated", 0) for action in map(json.loads, lines) if "txn" in action]
    assert len(times) == 3 and all(start <= each <= time.time() * 1000 for each in times)


def test_marks_outlast_the_expiry_of_transaction_actions(tmp_path):
    """Taking the actions out of the log stands in for a checkpoint that another engine writes later."""
    place, batch = DeltaPlace(tmp_path), rows([{"v": 1}])
    place.load(batch)
    place.table().alter.set_table_properties({"delta.setTransactionRetentionDuration": "interval 1 days"})
    _rewrite_log(place, lambda action: "txn" not in action)
    place.load(batch, [{"v": 1.5}])
    assert place.values("v") == [1, 1.5]


def test_replacing_duplicates_reads_only_the_files_near_their_times(tmp_path):
    def points(day):
        return Records.of([Point(entity="e", name="n", time=datetime(2024, 1, day, 0, 0, 0, 999_500, UTC), value=day)])

    place, run = DeltaPlace(tmp_path), SinkRun(replace_duplicates=True)
    place.load(points(1), run=run)
    [first] = (tmp_path / "lake/points").glob("*.parquet")
    first.rename(aside := tmp_path / "aside")
    place.load(points(3), points(3), run=run)
    aside.rename(first)
    assert place.values("value", "points") == [1, 3]
    [stats] = pa.table(place.table("points").get_add_actions(flatten=True)).sort_by("min.time").to_pylist()[1:]
    assert stats["min.time"] <= points(3).points["time"][0].as_py() <= stats["max.time"]


def test_a_merge_of_declared_columns_leaves_another_tools_columns_alone(tmp_path):
    place = DeltaPlace(tmp_path)
    library("deltalake").write_deltalake(tmp_path / "lake/t", pa.table({"id": [1, 2], "v": [1, 2], "note": ["a", "b"]}))
    options = {
        "columns": {"t": [Column("id", "int"), Column("v", "int")]},
        "targets": {"t": {"mode": "merge", "key": "id"}},
    }
    place.load([{"id": 3, "v": 3}, {"id": 2, "v": 5}], **options)
    assert sorted(tuple(row.values()) for row in place.read()) == [(1, 1, "a"), (2, 5, "b"), (3, 3, None)]

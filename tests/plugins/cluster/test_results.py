"""A run on a cluster stores what a local run stores."""

# ruff: noqa: F811

import gzip
import json
import pickle
import time

import pytest

from pointsmith import JobContext
from pointsmith.tables import Origins
from pointsmith_plugins.cluster.client import DaskFuture
from tests.plugins.cluster.twins import DELTA, STORE, Twins, delta_tables, tables
from tests.support.dask import dask  # noqa: F401
from tests.support.filesystems import minio, s3  # noqa: F401
from tests.support.servers import library
from tests.support.targets import DeltaPlace, without_origins

READINGS = """
    n = input.Json["n"]
    if n % 97 == 5:
        app.Reject("out of range")
    if n % 101 == 0:
        print("checkpoint", n)
    app.WritePoint("n", n, entity="pump", time=1_700_000_000 + n)
    app.WriteEvent(f"seen {n}")
    app.WriteRow("readings", {"n": n, "half": n / 2})
"""


@pytest.fixture
def twins(project, dask):
    return Twins(project, dask.address)


def numbered(start, stop, **more):
    return [{"n": n, **more} for n in range(start, stop)]


def settled():
    """A file that is newer than a tick of the clock is remembered without its version."""
    time.sleep(0.05)


def note_fetches(monkeypatch):
    """All that comes to the coordinator, pickled, by Dask's key."""
    fetched, result = {}, DaskFuture.result

    def noted(future):
        fetched[future.future.key] = pickle.dumps(value := result(future))
        return value

    monkeypatch.setattr(DaskFuture, "result", noted)
    return fetched


def test_files_of_every_sort_give_the_same_records_rejects_and_positions(project, twins):
    for number in range(40):
        project.write_lines(f"inbox/small-{number:02}.jsonl", numbered(number * 10, number * 10 + 10))
    project.write("inbox/bad-line.jsonl", '{"n": 1000}\n{"n": \n{"n": 1001}\n{"n": 10')
    project.write("inbox/broken.json", '{"n": 1002} {"n": 1003} {"n" 4}')
    project.write("inbox/empty.jsonl", "")
    project.write("inbox/packed.jsonl.gz", gzip.compress(b'{"n": 1004}\r\n'))
    project.write("inbox/wide.json", '{"n": 1005}'.encode("utf-16"))
    twins.job(READINGS, sinks=STORE + DELTA, batch_size=150)
    settled()
    store, lake, said = twins.run(status=3)
    assert len(store["points"][1]) == len(lake["readings"][1]) == len(lake["events"][1]) == 401
    assert len(store["rejects"][1]) == 7
    assert "small-10.jsonl, line 2: checkpoint 101" in said

    with open(project.folder / "inbox/bad-line.jsonl", "a") as file:
        file.write('06}\n{"n": 1007}\n')
    settled()
    store, lake, said = twins.run()
    assert len(store["points"][1]) == len(lake["points"][1]) == 403
    assert "unchanged files" in said


def test_max_rejects_stops_at_the_same_message(project, twins):
    project.write_lines("inbox/a.jsonl", numbered(0, 150))
    project.write_lines("inbox/b.jsonl", numbered(150, 500))
    twins.job(READINGS, sinks=DELTA, max_rejects=3)
    settled()
    _, lake, said = twins.run(status=1)
    assert "b.jsonl, line 147" in said
    assert len(lake["readings"][1]) == 296 - 3
    _, lake, _ = twins.run(status=3)
    assert len(lake["readings"][1]) == 500 - 6


def test_columns_that_change_on_the_way_end_as_they_do_in_order(project, twins):
    """Each file is enough for a worker of its own, and would give the table other columns."""
    project.write_lines("inbox/0.jsonl", numbered(0, 5, v=None))
    twins.job(process=tables("t"), sinks=DELTA, commit_interval=600)
    settled()
    twins.run()
    project.write_lines("inbox/1.jsonl", numbered(5, 12_000, v=1, Late=True))
    project.write_lines("inbox/2.jsonl", numbered(12_000, 24_000, v=1.5, late="x"))
    settled()
    _, lake, _ = twins.run()
    schema, rows = lake["t"]
    types = [field["type"] for field in schema["fields"] if field["name"] not in Origins.COLUMNS]
    assert types == ["long", "double", "boolean", "string"]
    assert len(rows) == 24_000
    live = DeltaPlace(project.folder / "cluster").table().file_uris()
    assert len(list(project.folder.glob("cluster/lake/t/*.parquet"))) <= len(live) + 1  # The first run's file.


def test_rows_that_delta_refuses_become_the_same_rejects(project, twins, monkeypatch):
    project.write_lines("inbox/a.jsonl", [{"n": 1}, {"n": 2, "late": 1}, {"n": "x"}, {"n": 4}])
    fetched = note_fetches(monkeypatch)
    twins.job(process=tables("t"), sinks=DELTA, targets={"t": {"on_change": "reject"}})
    settled()
    store, lake, _ = twins.run(status=3)
    assert without_origins(lake["t"][1]) == [{"n": 1}, {"n": 4}]
    assert [row[6] for row in store["rejects"][1]] == [b'{"n": 2, "late": 1}', b'{"n": "x"}']
    assert b'{"n": 4}' not in b"".join(fetched.values())


def test_merges_and_full_loads(project, twins):
    merge = {"mode": "merge", "key": "id", "order_by": "at", "delete_when": {"op": "D"}}
    twins.job(
        process=tables("latest", "all"), sinks=STORE + DELTA, targets={"latest": merge, "all": {"mode": "replace"}}
    )
    project.write_lines("inbox/1.jsonl", [{"id": n, "at": 1, "op": "I"} for n in range(4)])
    project.write_lines("inbox/2.jsonl", [{"id": 1, "at": 3, "op": "D"}, {"id": 2, "at": 2, "op": "U"}])
    settled()
    twins.run()
    (project.folder / "inbox/2.jsonl").unlink()
    project.write_lines("inbox/3.jsonl", [{"id": 1, "at": 2.5, "op": "U"}, {"id": 9, "at": 1, "op": "I"}])
    settled()
    _, lake, _ = twins.run()
    assert [(row["id"], row["at"]) for row in lake["latest"][1]] == [(0, 1), (2, 2), (3, 1), (9, 1)]
    assert len(lake["all"][1]) == 6


def test_a_task_with_a_great_many_records_comes_back_in_pieces(project, twins):
    project.write_lines("inbox/a.jsonl", numbered(0, 3))
    twins.job('for i in range(110_000):\n    app.WritePoint("v", input.Json["n"])')
    project.cli(*twins.arguments("cluster"))
    sql = "SELECT value, count(*) AS n FROM points GROUP BY 1 ORDER BY 1"
    found = project.cli("query", sql, "--store", "cluster/store.duckdb", "--format", "jsonl").records
    assert found == [{"value": n, "n": 110_000} for n in range(3)]


def test_delta_drops_what_it_has_when_the_store_is_behind(project, twins):
    project.write_lines("inbox/a.jsonl", numbered(0, 10))
    twins.job(process=tables("t"), sinks=DELTA)
    project.cli(*twins.arguments("cluster"))
    (project.folder / "cluster/store.duckdb").unlink()
    project.write_lines("inbox/a.jsonl", numbered(0, 15))
    project.cli(*twins.arguments("cluster"))
    assert sorted(row["n"] for row in delta_tables(project.folder / "cluster/lake")["t"][1]) == list(range(15))


def test_an_index_is_consumed_and_its_files_are_deleted(project, dask):
    for name in "ab":
        project.write(f"inbox/{name}.json", {"n": 1})
    project.write("inbox/index.json", [{"file": f"{name}.json", "params": {"site": name}} for name in "ba"])
    source = {"type": "file", "path": "../inbox/index.json", "file_is_index": True, "delete": True}
    process = tables("t", cols=[{"name": "site", "from": "params", "data": "site"}])
    project.cli("run", project.job(source=source, process=process), "--cluster", dask.address)
    assert project.query("SELECT site FROM t") == [("b",), ("a",)]
    assert not list(project.folder.glob("inbox/*"))


def test_a_dry_run_prints_the_same(project, twins):
    project.write_lines("inbox/a.jsonl", numbered(0, 5))
    twins.job(READINGS, sinks=DELTA)
    local, remote = (
        project.cli(*twins.arguments(side), "--dry-run", "--format", "jsonl") for side in ("local", "cluster")
    )
    assert remote.records == local.records != []
    assert not (project.folder / "cluster/lake").exists()


def test_a_large_file_goes_to_delta_on_both_workers_and_none_of_it_comes_here(project, twins, dask, monkeypatch):
    project.write_lines("inbox/large.jsonl", numbered(0, 30_000, text="PAYLOAD " * 30))
    project.write("inbox/more.json", json.dumps({"n": -1, "text": "PAYLOAD"}))
    twins.job(process=tables("t"), sinks=DELTA, commit_interval=600, batch_size=25_000)
    fetched = note_fetches(monkeypatch)
    settled()
    with library("distributed").get_task_stream(dask.client) as ran:
        _, lake, _ = twins.run()
    assert len(lake["t"][1]) == 30_001
    assert not (project.folder / "cluster/lake/.staging").exists()
    everything = b"".join(fetched.values())
    print(
        "SIZES", sorted(((len(v), k[:25]) for k, v in fetched.items()), reverse=True)[:8], len(fetched), len(everything)
    )
    assert b"PAYLOAD" not in everything
    assert len(everything) < 32 * 30_001  # A few numbers for each line of 260 bytes, such as its digest.
    processed = [key for key, each in fetched.items() if b"_Answer" in each]
    assert len({task["worker"] for task in ran.data if task["key"] in processed}) == 2


@pytest.mark.slow
def test_from_object_storage_to_object_storage(project, dask, s3):
    for number in range(3):
        s3.write(f"in/{number}.jsonl", "".join(f'{{"n": {number * 10 + n}}}\n' for n in range(10)).encode())
    lake = DeltaPlace(project.folder, path=f"{s3.url}/lake", **s3.settings)
    job = project.job(
        source={"type": "file", "path": f"{s3.url}/in/*", **s3.settings}, process=tables("t"), sinks=[lake.block]
    )
    project.cli("run", job, "--cluster", dask.address)
    assert lake.values("n") == list(range(30))
    assert lake.build(JobContext(name="job", folder=project.folder)).staging("").root.subfolders() == ["t"]

"""What is particular to row tables in the store. tests/host/tables has what all targets share."""

import random
from decimal import Decimal

import pytest

from pointsmith import JobError, PointsmithError, Replacement
from pointsmith.store.rows.table import StoreTable
from pointsmith.tables import Column
from tests.support.targets import StorePlace, rows


@pytest.fixture
def store(tmp_path):
    return StorePlace(tmp_path)


def test_rows_for_a_name_that_is_taken_are_refused(store):
    store.query("CREATE VIEW mine AS SELECT 1 AS v")
    refused = store.load(rows([{"v": 2}], "Points"), rows([{"v": 2}], "mine"), [{"v": 3}])
    assert ["of its own named" in refusal.reason for refusal in refused] == [True, True]
    assert (store.values("v", "mine"), store.values("v")) == ([1], [3])
    with pytest.raises(JobError, match="named 'events'"):
        store.load(columns={"events": []})


def test_delete_removes_the_jobs_rows_and_deletions_from_those_streams_alone(store):
    targets = {"t": {"mode": "merge", "key": "id", "order_by": "at", "delete_when": "gone"}}
    store.load(rows([{"id": 1, "at": 1}, {"id": 2, "at": 9, "gone": True}], stream="a"), targets=targets)
    store.load(rows([{"id": 3, "at": 1}], stream="b"), targets=targets)
    store.load(rows([{"id": 4}], stream="a"), job="other")
    with store.sink() as sink:
        sink.delete(Replacement({"a": range(Replacement.END)}, is_latest=True))
    store.load([{"id": 2, "at": 1}], targets=targets)
    assert store.values("id") == [2, 3, 4]


def test_delete_refuses_a_users_table(store):
    store.query("CREATE TABLE t (v integer)")
    store.load(rows([{"v": 1}], stream="a"))
    with store.sink() as sink, pytest.raises(JobError, match="--full-refresh"):
        sink.delete(Replacement({"a": range(Replacement.END)}, is_latest=True))


def test_a_full_load_replaces_its_own_jobs_rows_alone(store):
    store.load([{"v": 1}], job="other")
    for value in 2, 3:
        store.load([{"v": value}], targets={"t": {"mode": "replace"}})
    assert store.values("v") == [1, 3]


def test_a_full_load_stops_if_another_job_changed_the_columns(store):
    store.load([{"v": 1}], job="other")
    with store.sink(targets={"t": {"mode": "replace"}}) as sink:
        sink.write(rows([{"v": 2}]))
        store.load([{"v": 0.5}], job="other")
        with pytest.raises(PointsmithError, match="changed during the full load"):
            sink.finish()
    assert store.values("v") == [0.5, 1]


def test_a_wrong_sql_constant_names_its_table(store):
    with pytest.raises(PointsmithError, match=r"the table 't'.*nonesuch"):
        store.load([{}], columns={"t": [Column("at", "sql", "nonesuch()")]})


def test_a_scripts_rows_are_stored_once_and_reprocessed(project):
    project.write_lines("inbox/a.jsonl", [{"n": 1}, {"n": 2}])
    job = project.job("app.WriteRow('readings', {'n': input.Json['n']})")
    project.cli("run", job)
    project.job("app.WriteRow('readings', {'n': input.Json['n'] / 2})")
    project.cli("run", job, "--reprocess")
    assert project.cli("query", "FROM readings ORDER BY n", "--format", "jsonl").records == [{"n": 0.5}, {"n": 1}]


def test_rows_that_are_alike_are_stored_as_in_the_ordinary_way(store, monkeypatch):
    chance = random.Random(2)
    kinds = {
        "n": [0, -7, 10**14],
        "x y": [0.1, -0.0, 2.0, 3, 0.0001, 0.00012, 123456.7890123],
        "it's": [True, False],
        'a."b"(': ["", "1", 'é/\n\\\x7f😀","n":1', "1.50"],
        "*": [[1, 2.0, -0.0, None, True], []],
    }
    numbers = [Decimal("1.50"), Decimal("0.12345678901234567890"), Decimal("0.00001"), 1e-5, 1e22, 2**60, 0.5]
    strays = [*numbers, *([number] for number in numbers), "\x1f", "text", {"k": 1}, ["a"], True]
    taken, insert_alike = [], StoreTable.insert_alike

    def quickly(table, *arguments):
        taken.append(table.name.startswith("quick") and insert_alike(table, *arguments))
        return taken[-1]

    monkeypatch.setattr("pointsmith.store.rows.plain._MANY_ROWS", 1)
    monkeypatch.setattr(StoreTable, "insert_alike", quickly)
    monkeypatch.setattr(StoreTable, "insert_plain", lambda *_: False)
    with store.sink() as sink:
        for number, stray in enumerate(strays):
            for has_stray in False, False, True:
                batch = [{key: chance.choice([*pool, None]) for key, pool in kinds.items()} for _ in range(20)]
                if has_stray:
                    batch[chance.randrange(20)]["*" if type(stray) is list else chance.choice(["n", "x y"])] = stray
                for way in "quick", "ordinary":
                    assert sink.write(rows(batch, f"{way}{number}")) == []
            assert store.read(f"quick{number}") == store.read(f"ordinary{number}")
    assert taken.count(True) >= len(strays)


def test_the_quick_way_in_stores_what_the_ordinary_way_does(store, monkeypatch):
    chance = random.Random(1)
    kinds = {
        "n": [0, -7, 10**14],
        "x": [0.1, -0.0, 2.0, 3, -3, 0.0001, 123456.789012],
        "it's": [True, False],
        'a."b"': ["", "1", "2024-01-01", "é/\n\\\x7f\u2028😀"],
        "*": [[1, 2.0, -0.0], [], ["é/\n", None], [{"b": 1.5, "a": {}}], [0.0001, 100000000.5]],
        "o": [{}, {"k": 1}, {"k": "x", "K": [1]}],
        "none": [None],
    }
    strays = [value for values in kinds.values() for value in values] + [1e-5, "\x1f", ["\x1f"], 2**60]
    taken, insert_plain = [], StoreTable.insert_plain

    def quickly(table, *arguments):
        taken.append(table.name.startswith("quick") and insert_plain(table, *arguments))
        return taken[-1]

    monkeypatch.setattr(StoreTable, "insert_plain", quickly)
    with store.sink() as sink:
        for number in range(8):
            for stray in False, False, True, True:
                batch = [{key: chance.choice([*pool, None]) for key, pool in kinds.items()} for _ in range(20)] + [{}]
                if stray:
                    batch[chance.randrange(20)][chance.choice([*kinds, "N"])] = chance.choice(strays)
                for way in "quick", "ordinary":
                    assert sink.write(rows(batch, f"{way}{number}")) == []
            assert store.read(f"quick{number}") == store.read(f"ordinary{number}")
    assert taken.count(True) >= 8

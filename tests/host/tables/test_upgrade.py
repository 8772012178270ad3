"""The tables and marks that release e691dc5 wrote in PostgreSQL and Delta Lake."""

import tarfile
from pathlib import Path

from pointsmith import Replacement
from tests.fixtures.make_postgres_1 import TARGETS, batches
from tests.support.targets import DeltaPlace, PostgresPlace, rows

FIXTURES = Path(__file__).parents[2] / "fixtures"


def test_postgres_keeps_its_marks_tombstones_and_column_notes(postgres, tmp_path):
    place = PostgresPlace(tmp_path, postgres)
    place.query((FIXTURES / "postgres_1.sql").read_text())
    late = rows([{"id": 2, "at": 4, "op": "u"}, {"id": 1, "at": 2, "op": "u"}], "orders")
    wider = rows([{"v": 2}, {"v": 2.5}], stream="visits", first=1)
    assert not place.load(*batches(), late, wider, targets=TARGETS)
    assert (place.values("v"), place.values("value", "points")) == ([1, 2, 2.5], [1.5])
    assert place.read("orders") == [{"id": 1, "at": 2, "op": "u"}]
    with place.sink(targets=TARGETS) as sink:
        old, new = (sink.cannot_replace(Replacement({"visits": range(start, 9)}, True)) for start in (1, 2))
    assert "later --since" in old and new is None


def test_delta_keeps_its_marks_through_a_compaction(tmp_path, monkeypatch):
    with tarfile.open(FIXTURES / "format_1.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    place = DeltaPlace(tmp_path)
    from pointsmith_plugins.delta.folder import Folder
    from pointsmith_plugins.delta.log import Log

    monkeypatch.setattr("pointsmith_plugins.delta.upkeep.MOST_SMALL_FILES", 3)
    old_files, marks = place.table("visits").file_uris(), Log(Folder.at("lake/visits", tmp_path, {})).marks("pumps")
    repeats = [rows([{"n": 0}], "visits", stream=stream, first=mark) for stream, mark in marks.items()]
    assert len(repeats) == 2
    assert not place.load(rows([{"n": 5, "v": 0.5}], "visits"), *repeats, job="pumps")
    assert place.values("n", "visits") == [1, 2, 3, 4, 5]
    assert set(old_files).isdisjoint(place.table("visits").file_uris())

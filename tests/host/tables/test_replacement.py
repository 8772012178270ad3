"""The sinks' side of `--reprocess`: the records of some messages give way to new ones."""

from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from pointsmith import Point, PointsmithError, Records, Replacement, SinkRun, Unavailable
from pointsmith.store.database import Store
from pointsmith.store.sink import StoreSettings, StoreSink
from pointsmith.tables import ChildColumns, Column, Link
from tests.support.targets import DeltaPlace, PostgresPlace, StorePlace, place_of, rows
from tests.support.targets import everywhere as everywhere

START = datetime(2025, 1, 1, tzinfo=UTC)
BY_ID = {"t": {"mode": "merge", "key": "id", "order_by": "at", "delete_when": {"op": "D"}}}


class WholeStore(StorePlace):
    """The store's own sink, with one transaction for a run, as the host gives a replacement."""

    @contextmanager
    def sink(self, *, job="job", targets=None, columns=None, run=SinkRun()):  # noqa: B008
        sink = StoreSink(StoreSettings(), self.context(job, targets, columns))
        with Store(self.folder / "pointsmith.duckdb").transaction() as sink.connection:
            sink.run = run
            sink.begin()
            yield sink

    def read(self, table="t"):
        return Store(self.folder / "pointsmith.duckdb").query_table(f"FROM {table}").to_pylist()


@pytest.fixture(params=["store", "postgres", "delta"])
def place(request, tmp_path):
    return WholeStore(tmp_path) if request.param == "store" else place_of(request.param, request, tmp_path)


@pytest.fixture(params=["postgres", "delta"])
def outside(request, tmp_path):
    return place_of(request.param, request, tmp_path)


def redo(start, stop=Replacement.END, *, stream="a", is_latest=False, **options):
    return SinkRun(replacement=Replacement({stream: range(start, stop)}, is_latest), **options)


def why_not(place, run, **options):
    with place.sink(**options) as sink:
        return sink.cannot_replace(run.replacement)


def numbers(*values, stream="a", first=0, table="t"):
    return rows([{"v": value} for value in values], table, stream=stream, first=first)


def points(*seconds_and_values, first=0):
    return Records.of(
        Point(entity="e", name="n", time=START + timedelta(seconds=second), value=value, stream="a", sequence=at)
        for at, (second, value) in enumerate(seconds_and_values, first)
    )


def test_only_the_jobs_records_of_those_messages_go_from_every_table(place):
    place.load(Records.concat([numbers(0, 1, 2, 3), numbers(8, 9, table="dropped"), points((0, 0), (1, 1), (2, 2))]))
    place.load(numbers(20, 21, stream="b"))
    place.load(numbers(30, 31), job="other")
    assert why_not(place, redo(1, 3)) is None
    for _ in range(2):
        place.load(Records.concat([numbers(1.5, first=1), points((5, 5), first=1)]), run=redo(1, 3))
        assert place.values("v") == [0, 1.5, 3, 20, 21, 30, 31]
        assert (place.values("v", "dropped"), place.values("value", "points")) == ([8], [0, 5])


@pytest.mark.parametrize(("is_latest", "value"), [(True, 11), (False, 2)])
def test_a_duplicate_from_another_message_stays_unless_these_are_the_latest(place, is_latest, value):
    place.load(points((0, 0), (1, 1), (1, 2)), run=SinkRun(replace_duplicates=True))
    run = redo(0, 2, is_latest=is_latest, replace_duplicates=True)
    place.load(points((0, 9)), points((0, 10), first=1), points((1, 11), first=1), run=run)
    assert place.values("value", "points") == sorted([10, value])


def test_a_merge_forgets_the_ranges_deletions_and_keeps_later_rows(place):
    old = [{"id": 1, "at": 5, "op": "D"}, {"id": 2, "at": 5, "v": 1}, {"id": 3, "at": 5, "v": 1}]
    later = [{"id": 2, "at": 5, "v": 2}, {"id": 3, "at": 6, "op": "D"}]
    place.load(rows(old, stream="a"), rows(later, stream="a", first=3), targets=BY_ID)
    new = rows([{"id": id, "at": at, "v": 7} for id, at in ((1, 1), (2, 5), (3, 5))], stream="a")
    place.load(new, targets=BY_ID, run=redo(0, 3))
    assert sorted((row["id"], row["v"]) for row in place.read()) == [(1, 7), (2, 2)]


def test_children_follow(place):
    def order(sequence, id, part):
        both = [*rows([{"id": id}]), *rows([{"of": id, "v": part}], "parts")]
        place = {"stream": "a", "sequence": sequence, "message": sequence}
        return Records.of(replace(row, group=group, **place) for group, row in enumerate(both))

    columns = ChildColumns([Column("of", "integer"), Column("v", "integer")])
    columns.link = Link("t", {"of": "id"})
    job = {"targets": {"t": {"mode": "merge", "key": "id"}}, "columns": {"parts": columns}}
    place.load(order(0, 1, 10), order(1, 2, 20), order(2, 2, 21), **job)
    place.load(order(0, 3, 30), order(1, 2, 22), run=redo(0, 2), **job)
    assert (place.values("id"), place.values("v", "parts")) == ([2, 3], [21, 30])


def test_refusals_come_again_and_an_unfinished_replacement_leaves_no_trace(outside):
    strict = {"t": {"on_change": "reject"}}
    outside.load(numbers(0, 1), targets=strict)
    with outside.sink(run=redo(0), targets=strict) as sink:
        assert len(sink.write(numbers(5, "text"))) == 1
        sink.flush()
        sink.abort()
    assert outside.values("v") == [0, 1]
    for _ in range(2):
        assert len(outside.load(numbers(5, "text"), run=redo(0), targets=strict)) == 1
    assert outside.values("v") == [5]


def test_a_mark_that_a_replacement_lowers_is_no_loss(outside):
    def run(records, checkpoint, **options):
        with outside.sink(**options) as sink:
            sink.checkpoint = checkpoint
            sink.begin()
            sink.write(records)
            sink.flush()
            sink.finish()
        return sink.checkpoint

    checkpoint = run(numbers(5, first=1), run(numbers(0, 1, 2, 3), None), run=redo(1))
    run(numbers(5, 6, first=1), checkpoint)
    assert outside.values("v") == [0, 5, 6]


def test_records_written_with_no_origin_are_not_replaced(outside):
    outside.load(numbers(0, 1), origins=False)
    assert "origins: false" in why_not(outside, redo(2), origins=False)
    for _ in range(2):
        assert "later --since" in why_not(outside, redo(1)) and why_not(outside, redo(2)) is None
        outside.load(numbers(2, first=2))
    outside.load(numbers(7, first=2), run=redo(2))
    assert outside.values("v") == [0, 1, 7]
    outside.load(numbers(0, 1), refresh=True)
    assert why_not(outside, redo(0)) is None
    outside.load(run=redo(0))
    assert outside.read() == []


def test_a_key_with_an_origins_name_gets_a_column_of_its_own(place):
    place.load([{"_pointsmith_sequence": "mine"}])
    assert [list(row.values()) for row in place.read()] == [["mine"]]


def test_a_users_postgres_table_takes_part_if_it_has_the_columns(postgres, tmp_path):
    place, job = PostgresPlace(tmp_path, postgres), {"create": False, "targets": {"t": {}}}
    place.query("CREATE TABLE t (v integer); INSERT INTO t VALUES (9)")
    assert "_pointsmith_stream and _pointsmith_sequence" in why_not(place, redo(0), **job)
    assert len(place.load(numbers(1), run=redo(0), create=False)) == 1
    place.query("ALTER TABLE t ADD _pointsmith_stream bigint, ADD _pointsmith_sequence bigint")
    assert "set _pointsmith_stream to 0" in why_not(place, redo(0), **job)
    place.query("UPDATE t SET _pointsmith_stream = 0")
    place.load(numbers(0, 1), **job)
    assert why_not(place, redo(0), **job) is None
    place.load(numbers(5, first=1), run=redo(1), create=False)
    assert place.values("v") == [0, 5, 9]


def test_postgres_goes_on_after_a_lost_connection(postgres, tmp_path):
    place = PostgresPlace(tmp_path, postgres)
    place.load(numbers(0, 1, 2))
    with place.sink(run=redo(1)) as sink:
        sink.write(numbers(5, first=1))
        sink.flush()
        place.query(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE application_name = 'pointsmith'"
        )
        with pytest.raises(Unavailable):
            sink.finish()
        assert place.values("v") == [0, 1, 2]
        sink.finish()
    assert place.values("v") == [0, 5]


@pytest.mark.parametrize("compacts", [False, True])
def test_delta_keeps_what_another_job_commits_meanwhile(tmp_path, monkeypatch, compacts):
    place = DeltaPlace(tmp_path)
    place.load(numbers(0, 1))
    with place.sink(run=redo(1)) as sink:
        sink.write(numbers(5, first=1))
        sink.flush()
        if compacts:
            monkeypatch.setattr("pointsmith_plugins.delta.upkeep.MOST_SMALL_FILES", 3)
        place.load(numbers(8), numbers(9, first=1), job="other")
        if compacts:
            with pytest.raises(PointsmithError, match="tries again"):
                sink.finish()
            place.load(numbers(5, first=1), run=redo(1))
        else:
            sink.finish()
    assert place.values("v") == [0, 5, 8, 9]


def test_the_stores_rows_with_no_sequence_go_only_with_their_whole_stream(tmp_path):
    place = WholeStore(tmp_path)
    place.load(numbers(0, 1))
    with place.sink() as sink:
        sink.connection.execute('UPDATE _pointsmith."rows:t" SET _pointsmith_sequence = NULL')
    place.load(numbers(2, 3, first=2))
    assert ["earlier release" in (why_not(place, redo(start)) or "") for start in range(3)] == [False, True, False]
    place.load(run=redo(3))
    assert place.values("v") == [0, 1, 2]
    place.load(run=redo(0))
    assert place.read() == []


@pytest.mark.slow
def test_reprocess_from_the_command_line_mends_all_three(project, everywhere):
    script = 'app.WriteRow("t", {{"v": input.Json["v"] * {0}}})\napp.WritePoint("v", input.Json["v"] * {0})'.format
    for file in 1, 2:
        project.write_lines(f"inbox/{file}.jsonl", [{"v": file}, {"v": file + 2}])
    project.cli("run", project.job(script(1), sinks=everywhere.blocks))
    job = project.job(script(10), sinks=everywhere.blocks)
    project.cli("run", job, "--reprocess")
    project.write_lines("inbox/3.jsonl", [{"v": 5}])
    project.cli("run", job)
    assert everywhere.read("t", "v") == everywhere.read("points", "value") == [10, 20, 30, 40, 50]

"""Exactly once, and the other kinds of record, in the targets that keep marks of their own."""

import json
import shutil
from datetime import UTC, datetime

import pytest

from pointsmith import Event, Point, PointsmithError, Property, Records, SinkRun
from tests.support.http import web_server
from tests.support.targets import DeltaPlace, place_of, rows
from tests.support.targets import everywhere as everywhere

TIME = datetime(2024, 1, 1, 0, 0, 0, 5, UTC)


@pytest.fixture(params=["postgres", "delta"])
def outside(request, tmp_path):
    return place_of(request.param, request, tmp_path)


def numbers(first, stop, **options):
    return rows([{"v": number} for number in range(first, stop)], first=first, **options)


def series():
    origin = {"entity": "pump", "time": TIME, "stream": "file"}
    return Records.of(
        [
            *(Point(name="n", value=value, tags={"a": "b"}, **origin) for value in (1.5, 2**63 + 1, True, "ok")),
            Property(type="info", key={"k": "1"}, values={"v": 2}, **origin),
            Event(text="started", **origin),
        ]
    )


def test_records_that_come_again_are_dropped_for_that_job_alone(outside):
    outside.load(numbers(0, 3, stream="file"))
    outside.load(numbers(0, 2, stream="file"), numbers(2, 5, stream="file"))
    assert outside.values("v") == [0, 1, 2, 3, 4]
    outside.load(numbers(0, 1, stream="file"), job="other")
    assert outside.values("v") == [0, 0, 1, 2, 3, 4]


def test_records_with_no_position_are_always_written(outside):
    outside.load(numbers(0, 1, stream=""), numbers(0, 1, stream=""))
    assert outside.values("v") == [0, 0]


def test_what_was_not_flushed_leaves_neither_rows_nor_marks(outside):
    outside.load(numbers(0, 1, stream="file"))
    with outside.sink() as sink:
        sink.write(numbers(1, 3, stream="file"))
        assert outside.values("v") == [0]
    outside.load(numbers(0, 3, stream="file"))
    assert outside.values("v") == [0, 1, 2]


def test_points_properties_and_events_are_stored_once(outside):
    outside.load(series(), series())
    points = {point["type"]: point for point in outside.read("points")}
    assert len(outside.read("points")) == 4
    assert [points["float"]["value"], points["boolean"]["value"], points["text"]["text"]] == [1.5, 1, "ok"]
    assert points["integer"]["digits"] == str(2**63 + 1)
    assert [points["text"][name] for name in ("job", "entity", "time", "quality")] == ["job", "pump", TIME, 192]
    assert json.loads(points["text"]["tags"]) == {"a": "b"}
    [stored] = outside.read("properties")
    assert (json.loads(stored["key"]), json.loads(stored["values"])) == ({"k": "1"}, {"v": 2})
    assert outside.values("text", "events") == ["started"]


def test_a_full_refresh_removes_the_jobs_own_points(outside):
    outside.load(series(), job="other")
    outside.load(series())
    outside.load(series(), refresh=True)
    assert outside.values("job", "events") == ["job", "other"]


def test_three_polls_of_the_same_points_store_them_once(project, everywhere):
    script = "for n in range(10):\n    app.Time = 1700000000 + n\n    app.WritePoint('v', input.Json['v'])"
    with web_server() as web:
        job = project.job(script, source={"type": "http", "url": web.url}, sinks=everywhere.blocks)
        for poll in range(3):
            web.routes["*"] = {"v": poll}
            project.cli("run", job)
    assert everywhere.read("points", "value") == [2] * 10
    [(index,)] = everywhere.postgres.query("SELECT indexdef FROM pg_indexes WHERE tablename = 'points'")
    assert index.endswith('(entity, name, "time")')


def test_the_last_duplicate_wins_within_a_job_and_a_series(outside):
    def point(value, **tags):
        return Point(entity="pump", name="n", time=TIME, value=value, tags=tags)

    others = [Property(entity="e", type="t", time=TIME, key={}, values={"v": n}) for n in (1, 2)]
    others += [Event(entity="e", time=TIME, text=text) for text in "aab"]
    outside.load(Records.of([point(0)]), job="other")
    outside.load(Records.of([point(1), point(2, a="b")]))
    batches = Records.of([point(3), point(4), *others]), Records.of(others)
    outside.load(*batches, run=SinkRun(replace_duplicates=True))
    assert outside.values("value", "points") == [0, 2, 4]
    assert [json.loads(text) for text in outside.values("values", "properties")] == [{"v": 2}]
    assert outside.values("text", "events") == ["a", "b"]


def backup(place):
    """Returns the function that restores it."""
    if isinstance(place, DeltaPlace):
        lake, copy = place.folder / "lake", place.folder / "copy"
        shutil.copytree(lake, copy)
        return lambda: (shutil.rmtree(lake), shutil.copytree(copy, lake))
    tables = "t", "_pointsmith_marks"
    place.query(";".join(f"CREATE TABLE old_{name} AS TABLE {name}" for name in tables))
    return lambda: place.query(";".join(f"TRUNCATE {one}; INSERT INTO {one} TABLE old_{one}" for one in tables))


def test_a_restore_from_an_older_backup_is_an_error_until_it_is_settled(project, outside):
    job = project.job("app.WriteRow('t', input.Json)", sinks=[outside.block])
    project.write_lines("inbox/a.jsonl", [{"v": 1}])
    project.cli("run", job)
    restore = backup(outside)
    project.write_lines("inbox/b.jsonl", [{"v": 2}])
    project.cli("run", job)
    for options, values in ("--full-refresh", [1, 2]), ("--accept-loss", [1]):
        restore()
        assert options in project.cli("run", job, status=1).stderr
        project.cli("run", job, options)
        project.cli("run", job)
        assert outside.values("v") == values


def test_a_restore_is_noticed_under_a_listener(outside):
    with outside.sink() as sink:

        def commit():
            sink.write(rows([{"v": 1}]))
            sink.flush()

        commit()
        restore = backup(outside)
        commit()
        restore()
        with pytest.raises(PointsmithError, match="lacks records"):
            commit()


def test_a_sink_knows_whether_an_interrupted_commit_went_through(outside):
    first, second = numbers(0, 2, stream="file"), numbers(2, 4, stream="file")
    with outside.sink() as sink:
        sink.write(first)
        sink.flush()
        sink.write(second)
    with outside.sink() as sink:
        assert (sink.holds(first), sink.holds(second)) == (True, False)


@pytest.mark.parametrize("together", [False, True])
def test_rows_for_the_table_of_points_are_refused(outside, together):
    batches = series(), rows([{"v": 1}], "points")
    [refusal] = outside.load(*([Records.concat(batches)] if together else batches))
    assert "holds points" in refusal.reason
    assert len(outside.read("points")) == 4 and "v" not in outside.read("points")[0]


def test_points_are_refused_where_a_row_table_has_their_name(outside):
    outside.load(rows([{"v": 1}], "points"))
    refused = outside.load(Records.concat([series(), rows([{"v": 2}], "points")]))
    assert [type(refusal.record) for refusal in refused] == [Point] * 4
    assert (outside.values("v", "points"), outside.values("text", "events")) == ([1, 2], ["started"])

"""Exactly once, and the other kinds of record, in the targets that keep marks of their own."""

import json
from datetime import UTC, datetime

import pytest

from pointsmith import Event, Point, Property, Records
from tests.support.targets import place_of, rows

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

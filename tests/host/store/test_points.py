"""Points as series and readings."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from pointsmith import Event, Point, Property, Records, Replacement
from pointsmith.store import records, series
from pointsmith.store.database import Store

START = datetime(2025, 1, 1, tzinfo=UTC)


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "s.duckdb")


def point(value, second=0, name="v", stream="a", **tags):
    return Point(entity="e", name=name, time=START + timedelta(seconds=second), value=value, tags=tags, stream=stream)


def insert(store, *parts, job="job", replace=False, **options):
    with store.transaction() as connection:
        records.insert(connection, job, Records.concat(list(map(Records.of, parts))), replace=replace, **options)


def whole(*streams):
    return Replacement(dict.fromkeys(streams, range(Replacement.END)), is_latest=False)


def column(store, sql):
    return [value for (value,) in store.query(sql)[1]]


def series_count(store):
    return column(store, "SELECT count(*) FROM _pointsmith.series")[0]


@pytest.mark.parametrize("tags", [3, 10**9], ids=["few tags", "unique tags"])
def test_points_come_back_in_the_order_that_they_were_written(store, tags):
    chance = random.Random(1)
    points = [point(n, -n, chance.choice("abc"), id=str(chance.randrange(tags))) for n in range(3000)]
    for start in range(0, 3000, 1000):
        insert(store, points[start : start + 400], points[start + 400 : start + 1000])
    found = store.query("SELECT value, name, tags->>'id' FROM points")[1]
    assert found == [(each.value, each.name, each.tags["id"]) for each in points]
    assert column(store, "SELECT value FROM points WHERE name = 'b'") == [p.value for p in points if p.name == "b"]
    assert series_count(store) == len({row[1:] for row in found})


def test_a_large_store_shows_every_point_once(store):
    insert(store, [point(1)])
    with store.transaction() as connection:
        connection.execute("INSERT INTO _pointsmith.readings (series, sequence) SELECT 1, range FROM range(1, 300000)")
    assert store.query("SELECT count(*), count(DISTINCT sequence) FROM points")[1] == [(300000, 300000)]


def test_many_small_files_share_their_series(store):
    insert(store, [point(n, n, stream=f"file {n}") for n in range(500)])
    with store.transaction() as connection:
        records.delete(connection, "job", whole(*(f"file {n}" for n in range(1, 499))))
    assert series_count(store) == 1 and column(store, "SELECT value FROM points") == [0, 499]


def test_a_series_that_is_listed_twice_is_still_one_series(store, monkeypatch):
    monkeypatch.setattr(series, "_SEARCHED", 1)
    monkeypatch.setattr(series, "_FEW", 0)
    insert(store, [point(1, 1), point(2, 2)], [point(0, name="other", id=str(n)) for n in range(20)])
    insert(store, [point(3, 1)], replace=True)
    assert series_count(store) == 22 and column(store, "SELECT value FROM points WHERE name = 'v'") == [2, 3]
    with store.reading() as connection:
        assert records.last_points(connection, "job")['["e", "v", "{}"]'].startswith("[3,")


@pytest.mark.parametrize("count", [2, 300])
def test_replace_keeps_the_last_whatever_its_type(store, count):
    seconds = [-(10**10), *range(count - 1)]
    insert(store, [point(1.5, n) for n in seconds], job="other")
    insert(store, [point(1.5, n) for n in seconds], [point(9, 0.5)])
    insert(store, [point(True, n) for n in seconds], [point("last", n) for n in seconds], replace=True)
    found = store.query("SELECT job, type::VARCHAR, count(*) FROM points GROUP BY ALL ORDER BY ALL")[1]
    assert found == [("job", "integer", 1), ("job", "text", count), ("other", "float", count)]


def test_a_reprocessed_point_does_not_replace_one_from_another_file(store):
    insert(store, [point(1, 1, stream="gone"), point(2, 2, stream="a")])
    insert(store, [point(3, 1, stream="a")], replace=True, redone=whole("a"))
    insert(store, [point(4, 2, stream="a")], replace=True, redone=whole("a"))
    assert column(store, "SELECT value FROM points") == [1, 4]


def test_expiry_takes_the_jobs_old_points_and_events_and_unused_series(store):
    later = START + timedelta(seconds=10)
    others = [Event(entity="e", time=time, text="x") for time in (START, later)]
    others.append(Property(entity="e", type="t", time=START, values={"a": "1"}))
    for job in "job", "other":
        insert(store, [point(1, name="old"), point(2), point(3, 10), *others], job=job)
    with store.transaction() as connection:
        records.expire(connection, "job", int(later.timestamp()) * 10**6)
        assert records.count(connection, "job") == {"points": 1, "properties": 1, "events": 1}
        assert records.count(connection, "other") == {"points": 3, "properties": 1, "events": 2}
    assert series_count(store) == 3


def test_a_refresh_replaces_the_jobs_points_beside_another_jobs(store):
    insert(store, [point(1, name="old")])
    with store.transaction() as connection:
        records.stage(connection, "load:")
    insert(store, [point(2, name="new")], staged="load:")
    insert(store, [point(3, name="theirs")], job="other")
    assert column(store, "SELECT name FROM points") == ["old", "theirs"]
    with store.transaction() as connection:
        records.swap(connection, "job", "load:")
    assert store.query("SELECT job, name, value FROM points")[1] == [("other", "theirs", 3), ("job", "new", 2)]
    assert series_count(store) == 2

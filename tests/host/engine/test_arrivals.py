"""Messages with no time of their own are distinct readings."""

import tracemalloc

import pytest

from pointsmith import Batch
from pointsmith.engine.arrivals import Arrivals
from pointsmith.engine.tasks import Span
from tests.support.http import web_server
from tests.support.influxdb import influx, influxd  # noqa: F401
from tests.support.kafka import built_in_kafka  # noqa: F401

THREE = [{"v": 1}, {"v": 2}, {"v": 3}]


def values(project):
    return [value for (value,) in project.query("SELECT value FROM points ORDER BY time")]


@pytest.mark.parametrize("clock", [(), ("--now", "2024-01-01")])
def test_lines_of_one_file_do_not_replace_each_other(project, clock):
    project.write_lines("inbox/a.jsonl", THREE)
    project.write_lines("inbox/b.jsonl", [{"v": 4}])
    project.cli("run", project.job(on_duplicate="replace"), *clock)
    assert values(project) == [1, 2, 3, 4]


def test_elements_of_a_response_and_of_the_next_run_are_all_kept(project):
    with web_server({"/": THREE}) as web:
        job = project.job(source={"type": "http", "url": web.url + "/", "each": ""})
        project.cli("run", job)
        project.cli("run", job)
    assert values(project) == [1, 2, 3, 1, 2, 3]


@pytest.mark.slow
def test_influxdb_keeps_each_line(project, influx):  # noqa: F811
    project.write_lines("inbox/a.jsonl", THREE)
    project.cli("run", project.job(sinks=[{"type": "influxdb", "url": influx.url, "database": influx.name}]))
    assert [row["value"] for row in influx.rows()] == [1, 2, 3]


def test_try_shows_distinct_times_and_a_test_keeps_its_one_clock(project):
    job = project.job(samples="cases")
    project.write_lines("job/cases/a.jsonl", THREE)
    times = [record["time"] for record in project.cli("try", job, "--format", "jsonl").records]
    assert len(set(times)) == 3
    expected = [{"entity": "job", "name": "v", "time": "2025-01-01T00:00:00Z", "value": value} for value in (1, 2, 3)]
    project.write_lines("job/cases/a.expected.jsonl", expected)
    project.cli("test", job)


def stamped(stream, first, stamps):
    count = len(stamps)
    return Batch(payloads=[b""] * count, origin="", stream=stream, sequences=range(first, first + count), times=stamps)


def test_times_rise_when_the_clock_is_set_back():
    arrivals, batch = Arrivals(iter([50, 10, 90]).__next__), Batch(payloads=[b"", b""], origin="")
    assert [list(arrivals.times(batch)) for _ in range(3)] == [[50, 51], [52, 53], [90, 91]]


def test_equal_stamps_are_moved_apart_across_streams_and_the_others_stay():
    arrivals = Arrivals(int)
    assert arrivals.times(stamped("a", 0, [1000, 1000, 5000, 1000, 3000])) == [1000, 1001, 5000, 1002, 3000]
    assert arrivals.times(stamped("b", 0, [1000, 1001, 2000])) == [1003, 1004, 2000]


def test_a_crowded_millisecond_runs_over_into_the_next():
    arrivals = Arrivals(int)
    batches = [[1000] * 5000] * 50 + [[251_000, 1000]]
    assert [time for stamps in batches for time in arrivals.times(stamped("a", 0, stamps))] == [*range(1000, 251_002)]


def test_a_run_that_resumes_within_a_millisecond_goes_on_and_one_that_rereads_repeats():
    arrivals, batch = Arrivals(int), stamped("a", 0, [1000] * 4)
    saved = arrivals.committed([Span(batch, 0, 2, arrivals.times(batch))])
    assert Arrivals(int, saved).times(stamped("a", 2, [1000] * 2)) == [1002, 1003]
    assert Arrivals(int, saved).times(batch) == [1000, 1001, 1002, 1003]


def test_a_commit_notes_only_its_own_streams_and_old_ones_are_dropped():
    arrivals = Arrivals(int)
    batches = [stamped(f"s{number}", 0, [number]) for number in range(1001)]
    notes = [arrivals.committed([Span(batch, 0, 1, arrivals.times(batch))]) for batch in batches]
    assert notes[999] == {"arrival in s999": "[0, 999, 999]"}
    assert notes[1000] == {"arrival in s1000": "[0, 1000, 1000]", "arrival in s0": None}


def test_a_backlog_is_remembered_across_partitions_and_a_trickle_takes_little_memory():
    arrivals, stamps = Arrivals(int), range(0, 5_000_000, 1000)
    tracemalloc.start()
    try:
        assert len({time for stream in "abcdef" for time in arrivals.times(stamped(stream, 0, stamps))}) == 30_000
        for number in range(5000):
            arrivals.times(stamped("a", 5000 + number, [10**7 + number * 1000]))
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < 500_000


@pytest.mark.slow
def test_kafka_messages_of_one_millisecond_are_all_kept(project, built_in_kafka):  # noqa: F811
    topic = built_in_kafka.topic(partitions=2)
    job = project.job(source=topic.source(), on_duplicate="replace")
    for messages in {0: THREE, 1: [{"v": 4}]}, {0: [{"v": 5}], 1: [{"v": 6}]}:
        topic.send_to_each(messages, timestamp=1_700_000_000_000)
        project.cli("run", job)
    assert sorted(values(project)) == [1, 2, 3, 4, 5, 6]
    assert project.query("SELECT DISTINCT epoch_us(time) // 1000 FROM points") == [(1_700_000_000_000,)]

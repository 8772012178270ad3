"""Exactly once, whenever the host dies."""

import random
import time

import pytest

from tests.support.listeners import Listener

MESSAGES, PARTITIONS, KILLS = 200_000, 4, 20
SCRIPT = """
number, key = input.Json["n"], input.Json["key"]
app.State[key] = app.State.get(key, 0) + number
app.WritePoint("total", app.State[key], entity=key, tags={"n": number})
"""


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_twenty_kills_leave_every_point_once_and_the_totals_exact(project, real_kafka):
    topic = real_kafka.topic(PARTITIONS)
    properties = {"session.timeout.ms": 1500, "heartbeat.interval.ms": 200}
    job = project.job(SCRIPT, source=topic.source(group=True, listen=True, batch_size=500, properties=properties))
    chance, share, caught_behind = random.Random(5), MESSAGES // KILLS, 0
    for sent in range(share, MESSAGES + 1, share):
        numbers = range(sent - share, sent)
        topic.send_to_each({p: [{"n": n, "key": f"k{p}"} for n in numbers[p::PARTITIONS]] for p in range(PARTITIONS)})
        listener = Listener(project, job).until_said()
        listener.until_stored(sent - chance.randrange(share // 2, share))
        time.sleep(chance.uniform(0, 0.2))
        listener.kill()
        caught_behind += listener.stored() < sent
    assert caught_behind >= KILLS // 4, "the kills came when there was nothing to do"

    project.cli("run", project.job(SCRIPT, source=topic.source(group=True)))
    counts = "SELECT count(*), count(DISTINCT tags->>'n'), count(DISTINCT (stream, sequence)) FROM points"
    assert project.query(counts) == [(MESSAGES, MESSAGES, MESSAGES)]
    totals = project.query("SELECT entity, max(value) FROM points GROUP BY entity ORDER BY entity")
    assert totals == [(f"k{p}", sum(range(p, MESSAGES, PARTITIONS))) for p in range(PARTITIONS)]
    assert [topic.committed(p) for p in range(PARTITIONS)] == [MESSAGES // PARTITIONS] * PARTITIONS


@pytest.mark.slow
def test_a_shared_transactional_sink_drops_what_the_next_host_reads_again(project, real_kafka, postgres):
    topic = real_kafka.topic()
    sinks = [{"type": "store"}, {"type": "postgres", "dsn": postgres.dsn}]
    job = project.job(source=topic.source(group=True), sinks=sinks)
    topic.send({"v": 0}, {"v": 1}, {"v": 2})
    project.cli("run", job, "--store", "first.duckdb")
    topic.commit(1)  # As if that host had died between its last commit and the group's.
    topic.send({"v": 3})
    project.cli("run", job)
    assert project.query("SELECT value FROM points ORDER BY value") == [(1,), (2,), (3,)]
    assert postgres.query("SELECT value FROM points ORDER BY value") == [(0,), (1,), (2,), (3,)]

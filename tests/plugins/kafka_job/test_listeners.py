"""Listeners, through outages and handovers."""

import threading
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from confluent_kafka import Producer

from tests.support.http import Reply, web_server
from tests.support.kafka import QUICK_GROUP
from tests.support.listeners import Listener

PROTOCOLS = {
    "eager": QUICK_GROUP,
    "cooperative": QUICK_GROUP | {"partition.assignment.strategy": "cooperative-sticky"},
    "consumer": {"group.protocol": "consumer"},
}


@contextmanager
def steady_flow(topic, partitions):
    """Sends 0, 1, 2... for the length of the block. The list holds what was sent."""
    sent, stop = [], threading.Event()
    producer = topic.broker.client(Producer, **{"enable.idempotence": True})

    def send():
        while not stop.wait(0.002):
            producer.produce(topic.name, b'{"v":%d}' % len(sent), partition=len(sent) % partitions)
            sent.append(len(sent))

    thread = threading.Thread(target=send)
    thread.start()
    try:
        yield sent
    finally:
        stop.set()
        thread.join()
        assert producer.flush(120) == 0


@contextmanager
def sink_that_is_down():
    """Gives a job's `sinks`, the event that brings the sink up, and the lines that it has taken."""
    lines, up = [], threading.Event()

    def write(asked):
        if not up.is_set():
            return Reply({"error": "starting"}, 503)
        lines.extend(asked.body.splitlines())
        return Reply(status=204)

    with web_server({"/write": write, "*": Reply(status=204)}) as sink:
        yield [{"type": "store"}, {"type": "influxdb", "url": sink.url, "database": "plant"}], up, lines


def test_query_works_beside_a_listener_that_outlives_a_broker_restart(project, kafka):
    topic = kafka.topic(2)
    listener = Listener(project, project.job(source=topic.source(group=True, listen=True))).until_said()
    topic.send({"v": 1})
    listener.until_stored(1)
    assert project.cli("query", "SELECT value FROM points", "--format=jsonl").records == [{"value": 1}]
    with kafka.down():
        listener.until_said("not available")
    topic.send_to_each({0: [{"v": 2}], 1: [{"v": 3}]})
    listener.until_stored(3).stop()
    assert listener.values() == [1, 2, 3]


@pytest.mark.slow
def test_a_listener_finds_a_patterns_new_topic_and_reads_it_whole(project, kafka):
    first = kafka.topic()
    source = first.source(topic=f"^{first.name}-", group=True, listen=True, offset_reset="latest")
    kafka.topic(name=f"{first.name}-old").send({"v": 0})
    listener = Listener(project, project.job(source=source)).until_said()
    kafka.topic(name=f"{first.name}-new").send({"v": 1})
    listener.until_stored(1).stop()
    assert listener.values() == [1]


@pytest.mark.slow
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_two_hosts_share_the_partitions_and_hand_them_over_exactly(project, real_kafka, protocol):
    topic = real_kafka.topic(4)
    job = project.job(source=topic.source(group=True, listen=True, properties=PROTOCOLS[protocol]))
    with steady_flow(topic, 4) as sent:
        first = Listener(project, job).until_said().until_stored(100)
        second = Listener(project, job, store="second.duckdb").until_said().until_stored(200)
        second.stop()
        first.until_stored(first.stored() + 200)
    first.until_stored(len(sent) - second.stored()).stop()
    assert sorted(first.values() + second.values()) == sent
    assert second.query("SELECT count(DISTINCT stream) FROM points") == [(2,)]
    streams = "SELECT DISTINCT stream FROM points"
    assert set(second.query(streams)) < set(first.query(streams))


def test_a_listeners_full_refresh_keeps_the_old_points_until_the_backlog_is_read(project, built_in_kafka):
    topic = built_in_kafka.topic()
    topic.send(*({"v": number} for number in range(20)))
    project.cli("run", project.job(source=topic.source()))
    job = project.job('app.WritePoint("v", 100)', source=topic.source(listen=True, batch_size=2))
    listener, seen = Listener(project, job, "--full-refresh").until_said(), set()
    listener.until(lambda: seen.add(tuple(listener.values())) or (100,) * 20 in seen, "the new points").stop()
    assert seen <= {tuple(range(20)), (100,) * 20}


def peak_memory(listener):
    status = Path(f"/proc/{listener.process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024


@pytest.mark.slow
@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="reads memory use from /proc")
def test_a_sink_that_is_down_for_a_minute_loses_nothing_in_flat_memory(project, real_kafka):
    topic = real_kafka.topic(2)

    def send(numbers):
        topic.send_to_each({p: [{"v": v, "padding": "x" * 10_000} for v in numbers[p::2]] for p in range(2)})

    with sink_that_is_down() as (sinks, up, lines):
        # The group gives up on the host long before the sink is back.
        source = topic.source(group=True, listen=True, properties=QUICK_GROUP | {"max.poll.interval.ms": 10_000})
        up.set()
        send(range(40_000))  # A first backlog fills every buffer, so that what grows afterwards is unbounded.
        listener = Listener(project, project.job("app.WritePoint('v', input.Json['v'])", source=source, sinks=sinks))
        listener.until_said().until_stored(40_000)
        before, back_at = peak_memory(listener), time.monotonic() + 60
        up.clear()
        send(range(40_000, 100_000))  # 600 MB.
        time.sleep(max(0, back_at - time.monotonic()))
        assert listener.stored() == 40_000
        up.set()
        listener.until_stored(100_000, seconds=150)
        grown = peak_memory(listener) - before
        listener.stop()
    assert listener.values() == list(range(100_000))
    assert len(set(lines)) == 100_000
    assert topic.committed(0) + topic.committed(1) == 100_000
    assert grown < 150 * 2**20


@pytest.mark.slow
def test_a_listener_stops_while_the_broker_is_down(project, kafka):
    topic = kafka.topic()
    topic.send({"v": 1})
    # librdkafka itself would give up on the commit after this long.
    source = topic.source(group=True, listen=True, timeout=5, properties={"session.timeout.ms": 120_000})
    with sink_that_is_down() as (sinks, up, _):
        listener = Listener(project, project.job(source=source, sinks=sinks)).until_said("is not available")
        with kafka.down():
            up.set()
            listener.until_stored(1).stop()
    assert "The group has not answered" in listener.log
    topic.send({"v": 2})
    project.cli("run", project.job(source=topic.source()))
    assert listener.values() == [1, 2]

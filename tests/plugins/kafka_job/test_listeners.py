"""Listeners, through outages and handovers."""

import signal
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest
from confluent_kafka import Producer

from pointsmith import PointsmithError
from pointsmith.jobs.loader import load_job
from tests.support.http import Reply, web_server
from tests.support.kafka import QUICK_GROUP
from tests.support.listeners import Listener
from tests.support.servers import wait_for
from tests.support.serving import Served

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
        listener.until_said("Trying again")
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
def test_a_sink_that_is_down_for_long_loses_nothing_in_flat_memory(project, real_kafka):
    topic = real_kafka.topic(2)

    def send(numbers):
        topic.send_to_each({p: [{"v": v, "padding": "x" * 10_000} for v in numbers[p::2]] for p in range(2)})

    with sink_that_is_down() as (sinks, up, lines):
        source = topic.source(group=True, listen=True)
        up.set()
        send(range(40_000))  # A first backlog fills every buffer, so that what grows afterwards is unbounded.
        listener = Listener(project, project.job("app.WritePoint('v', input.Json['v'])", source=source, sinks=sinks))
        listener.until_said().until_stored(40_000)
        listener.until(lambda: topic.committed(0) == topic.committed(1) == 20_000, "the group's offsets")
        before = peak_memory(listener)
        up.clear()
        send(range(40_000, 100_000))  # 600 MB.
        listener.until_stored(100_000, seconds=150)
        assert topic.committed(0) + topic.committed(1) == 40_000
        up.set()
        listener.until(lambda: len(lines) >= 100_000, "the sink to catch up")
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
    with sink_that_is_down() as (sinks, up, lines):
        listener = Listener(project, project.job(source=source, sinks=sinks)).until_said("is not available")
        with kafka.down():
            up.set()
            listener.until(lambda: lines, "the sink to catch up").stop()
    assert "The group has not answered" in listener.log
    topic.send({"v": 2})
    project.cli("run", project.job(source=topic.source()))
    assert listener.values() == [1, 2]


@pytest.mark.slow
def test_a_backlog_that_is_delivered_late_does_not_move_the_group_back(project, real_kafka):
    topic = real_kafka.topic()
    source = topic.source(group=True, listen=True)
    with sink_that_is_down() as (sinks, up, lines):
        topic.send({"v": 1}, {"v": 2})
        first = Listener(project, project.job(source=source, sinks=sinks)).until_said().until_stored(2)
        assert not topic.committed()
        # The group drops the first host, and gives its partition to another, which starts at the group's offset.
        first.process.send_signal(signal.SIGSTOP)
        topic.send({"v": 3})
        second = Listener(project, project.job(source=source), store="second.duckdb").until_said().until_stored(3)
        second.stop()
        assert topic.committed() == 3
        first.process.send_signal(signal.SIGCONT)
        first.until_said(times=2)
        up.set()
        seen = set()
        first.until(lambda: seen.add(topic.committed()) or len(lines) >= 2, "the backlog")
        topic.send({"v": 4})
        first.until(lambda: seen.add(topic.committed()) or 4 in seen, "the group's offset").stop()
    assert seen <= {3, 4}
    assert [value for value in first.values() if value != 3] == [1, 2, 4]


@pytest.mark.slow
def test_a_finite_run_moves_the_group_once_a_late_sink_has_the_records(project, real_kafka):
    topic = real_kafka.topic()
    topic.send({"v": 1}, {"v": 2})
    with sink_that_is_down() as (sinks, up, _):
        run = Listener(project, project.job(source=topic.source(group=True), sinks=sinks, retry_for=300))
        run.until_said("is not available", times=3)
        assert not topic.committed()
        up.set()
        assert run.process.wait(90) == 0
    assert topic.committed() == 2


def test_a_check_reads_nothing_and_does_not_join(project, built_in_kafka):
    topic = built_in_kafka.topic(2)
    topic.send({"v": 1})
    found = load_job(project.job(source=topic.source(group=True))).source.check()
    assert (found, topic.committed()) == (f"found {topic.name}. Partitions: 2. Offsets: 1", None)
    with built_in_kafka.down(), pytest.raises(PointsmithError, match="Cannot reach Kafka"):
        load_job(project.job(source=topic.source(timeout=0.5))).source.check()


@pytest.mark.slow
def test_health_and_lag_follow_the_broker(project, built_in_kafka):
    topic = built_in_kafka.topic()
    project.job(source=topic.source(group=True, listen=True))
    served = Served(project)
    wait_for(lambda: served.metric("pointsmith_source_lag_messages", name="job") == 0, "the lag")
    with built_in_kafka.down():
        wait_for(lambda: served.get("/health/job").status_code == 503, "the outage to show", 30)
    wait_for(lambda: served.get("/health/job").status_code == 200, "the outage to end")

"""Kafka to the store on a real broker: its rate against the file job's, and the time from send to readable."""

import io
import json
import statistics
import time
import uuid
from contextlib import closing
from functools import partial

import fastavro
from confluent_kafka import Producer

from tests.benchmarks.bench import Figure, fingerprint, script
from tests.benchmarks.measure import POINTSMITH, measure
from tests.support.http import web_server
from tests.support.kafka import JARS, RealBroker
from tests.support.listeners import Listener
from tests.support.project import Project

PARTITIONS, PROBES = 4, 20


def kafka(bench):
    if not JARS.is_dir():
        print("kafka: skipped, as Apache Kafka is not installed. Run .ci/install-kafka")
        return
    folder = bench.folder / "kafka"
    folder.mkdir()
    with closing(RealBroker(folder)) as broker:
        yield _rate(bench, broker.topic(PARTITIONS), folder)
        yield avro_rate(bench, broker, folder)
        yield _latency(broker.topic(PARTITIONS), Project(folder))


def _rate(bench, topic, folder):
    lines = bench.workload().read_bytes().splitlines()
    topic.send_to_each({number: lines[number::PARTITIONS] for number in range(PARTITIONS)})

    def from_kafka():
        job = {"source": topic.source(group_id=uuid.uuid4().hex), "process": script("walk.py")}
        (folder / "job.yaml").write_text(json.dumps(job))
        return measure([*POINTSMITH, "run", folder, "--store", bench.fresh("theirs")])

    from_file = partial(bench.pointsmith, bench.workload(), script("walk.py"))
    return bench.race(
        "Kafka against the file job",
        0.7,
        from_kafka,
        from_file,
        lambda: fingerprint(bench.ours) == fingerprint(bench.theirs),
    )


def _record(name, **fields):
    return {"type": "record", "name": name, "fields": [{"name": key, "type": kind} for key, kind in fields.items()]}


def avro_rate(bench, broker, folder):
    """The same messages in both formats. The registry is a stand-in, which each run asks once."""
    motor = _record("Motor", rpm="int", temp="double", amps={"type": "array", "items": "double"})
    flow = _record("Flow", inlet="double", outlet="double", pressure="double")
    schema = _record("Pump", ts="long", device="string", status="string", running="boolean", motor=motor, flow=flow)
    parsed, lines = fastavro.parse_schema(schema), bench.workload().read_bytes().splitlines()

    def as_avro(line):
        fastavro.schemaless_writer(out := io.BytesIO(), parsed, json.loads(line))
        return b"\0\0\0\0\1" + out.getvalue()

    def runner(messages, decode, store):
        topic = broker.topic(PARTITIONS)
        topic.send_to_each({number: messages[number::PARTITIONS] for number in range(PARTITIONS)})

        def run():
            job = {"source": topic.source(), "process": script("walk.py") | {"decode": decode}}
            (folder / "job.yaml").write_text(json.dumps(job))
            return measure([*POINTSMITH, "run", folder, "--store", bench.fresh(store)])

        return run

    with web_server({"/schemas/ids/1": {"schema": json.dumps(schema)}}) as registry:
        return bench.race(
            "Avro from Kafka against JSON",
            0.6,
            runner(list(map(as_avro, lines)), {"type": "avro", "registry": registry.url}, "ours"),
            runner(lines, "json", "theirs"),
            lambda: fingerprint(bench.ours) == fingerprint(bench.theirs),
        )


def _latency(topic, project):
    producer, delays = topic.broker.client(Producer), []
    producer.list_topics(topic.name, timeout=60)  # Finding the broker is the sender's time, not ours.
    try:
        listener = Listener(project, project.job(source=topic.source(group=True, listen=True))).until_said()
        for number in range(PROBES):
            time.sleep(number % 5 * 0.2)  # So that messages come at every phase of the commit interval.
            sent = time.monotonic()
            producer.produce(topic.name, b'{"v":1}')
            listener.until_stored(number + 1)
            delays.append(time.monotonic() - sent)
    finally:
        project.stop_processes()
    measured = f"{max(delays):.2f} s at worst, {statistics.median(delays):.2f} s median"
    return Figure("From a Kafka send to a readable point", measured, "2 s", max(delays) <= 2)

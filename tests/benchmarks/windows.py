"""Transforms and timers: what they cost, against Quix Streams, and with many series."""

import json
import math
import os
import time
import uuid
from contextlib import ExitStack, closing
from functools import partial

import duckdb
from confluent_kafka import Producer

from tests.benchmarks.bench import HERE, SCRIPTS, Figure, script
from tests.benchmarks.measure import POINTSMITH, measure
from tests.support.kafka import JARS, RealBroker
from tests.support.listeners import Listener
from tests.support.mqtt import Mosquitto
from tests.support.project import Project

WINDOW = [{"type": "window", "every": "1m", "functions": ["mean"]}]
PARTITIONS, FEW, MANY = 4, 1_000, 100_000
_MEANS = "SELECT entity, name, epoch_ms(time), value FROM points WHERE name LIKE '%.mean_1m'"
_BUCKETS = """
    SELECT entity, name || '.mean_1m', epoch_ms(time_bucket(INTERVAL '1m', time)), avg(value) FROM points
    WHERE name NOT LIKE '%.mean_1m' AND value IS NOT NULL GROUP BY ALL
"""


def _means(store, sql=_MEANS):
    with duckdb.connect(store, read_only=True) as database:
        return {row[:3]: row[3] for row in database.execute(sql).fetchall()}


def _are_among(some, others):
    return bool(some) and all(math.isclose(value, others[key], abs_tol=1e-9) for key, value in some.items())


def _equal_sql(store):
    means, expected = _means(store), _means(store, _BUCKETS)
    return len(means) == len(expected) and _are_among(means, expected)


def walk_with_windows(bench):
    plain = partial(bench.pointsmith, bench.workload(), script("walk.py"))

    def with_windows():
        job = bench.job(bench.workload(), script("walk.py"), transforms=WINDOW)
        return measure([*POINTSMITH, "run", job, "--store", bench.fresh("theirs")])

    what = "`walk.py` with a one-minute window on every name, against without"
    yield bench.race(what, 0.7, with_windows, plain, partial(_equal_sql, bench.theirs))


def quix(bench):
    if not (JARS.is_dir() and (python := os.environ.get("QUIX_PYTHON"))):
        print("quix: skipped. It needs Apache Kafka, and QUIX_PYTHON to name a Python that has quixstreams")
        return
    (folder := bench.folder / "quix").mkdir()
    with closing(RealBroker(folder)) as broker:
        topic, producer = broker.topic(PARTITIONS), broker.client(Producer, **{"queue.buffering.max.messages": 0})
        for line in bench.workload().read_bytes().splitlines():
            producer.produce(topic.name, line, key=json.loads(line)["device"])
        assert producer.flush(120) == 0

        def ours():
            source = topic.source(group_id=uuid.uuid4().hex)
            job = bench.job("", script("walk.py"), source=source, transforms=WINDOW)
            return measure([*POINTSMITH, "run", job, "--store", bench.fresh("ours")])

        def same():
            """Quix never closes a device's last windows."""
            rows = map(json.loads, (folder / "means.jsonl").read_text().splitlines())
            means = {
                (row["entity"], f"{name}.mean_1m", row["start"]): row[name]
                for row in rows
                for name in row.keys() - {"entity", "start", "end"}
            }
            return _equal_sql(bench.ours) and _are_among(means, _means(bench.ours))

        arguments = broker.servers, topic.name, bench.count, folder / "state", folder / "means.jsonl"
        theirs = partial(measure, [python, "-P", HERE / "with_quix.py", *arguments])
        yield bench.race("Those windows from Kafka, against Quix Streams", 5, ours, theirs, same, rounds=1)


def many_series(bench):
    """Each device has ten messages a window, so both sides write as many results, and store only those.

    In small commits, as a listener makes, each message is of another series on both sides. In large ones, several
    messages of one of the few series share the work on it.
    """

    def run(devices, process, **settings):
        file = bench.folder / f"{devices}-devices.jsonl"
        if not file.exists():
            line = '{"device":"d%d","ts":%d,"v":1}\n'
            file.write_text("".join(line % (n % devices, 1_700_000_040 + n // devices * 6) for n in range(bench.count)))
        return bench.pointsmith(file, process, **settings)

    def has_stored(count):
        with duckdb.connect(bench.ours, read_only=True) as database:
            return database.execute("SELECT count(*) FROM points").fetchone() == (count,)

    windows = {"process": script("walk.py", schema=None), "transforms": [WINDOW[0] | {"keep_input": False}]}
    timers = {"process": script("timer.py", schema=None) | {"init": str(SCRIPTS / "timer_init.py")}}
    many = min(MANY, bench.count // 10)
    for what, job, stored in ("series in windows", windows, bench.count // 10), ("timers", timers, 0):
        for commits, settings in (f"commits of {FEW:,} messages", job | {"batch_size": FEW}), ("a bulk load", job):
            sides = partial(run, many, **settings), partial(run, FEW, **settings)
            name = f"{many:,} {what}, against {FEW:,}, in {commits}"
            yield bench.race(name, 0.9, *sides, partial(has_stored, stored))


def alarm_delay(bench):
    """From a timer's due time until its point can be read, on a silent stream. Every other run is killed meanwhile."""
    (folder := bench.folder / "alarms").mkdir()
    project, delays = Project(folder), []
    with closing(Mosquitto(folder / "mosquitto")) as broker, ExitStack() as held:
        held.callback(project.stop_processes)
        process = {"script": "parser.py", "init": str(SCRIPTS / "timer_init.py")}
        job = project.job('app.WritePoint("v", 1); app.SetTimer("a", 5)', source=broker.source(), process=process)
        listener = Listener(project, job).until_said()
        for number in range(2 * bench.rounds):
            broker.send({})
            listener.until_stored(2 * number + 1)
            if number % 2:
                listener.kill()
                listener = Listener(project, job)
            listener.until_stored(2 * number + 2)
            delays.append(time.time() - listener.query("SELECT epoch(max(time)) FROM points")[0][0])
    yield Figure(
        "From a timer's due time to a readable alarm", f"{max(delays):.2f} s at worst", "2 s", max(delays) <= 2
    )

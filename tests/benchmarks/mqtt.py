"""QoS 1 on Mosquitto: a backlog, a burst, and PostgreSQL's outage. A stock one drops what a client is slow to take."""

import json
import math
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import psutil

from tests.benchmarks.bench import Figure
from tests.support.mqtt import Mosquitto
from tests.support.postgres import running_postgres
from tests.support.project import Project
from tests.support.servers import wait_for
from tests.support.serving import Served

RATE, DEVICES, WARM_UP = 1000, 100, 10_000
SCRIPT = 'app.WritePoint("n", input.Json["n"], entity=input.Topic)'
BARE_CLIENT = """
import sys, time
from paho.mqtt.client import CallbackAPIVersion, Client
client, seen = Client(CallbackAPIVersion.VERSION2, protocol=int(sys.argv[2])), []
client.on_message = lambda *_: seen.append(time.monotonic())
client.on_subscribe = lambda *_: print(flush=True)
client.connect("127.0.0.1", int(sys.argv[1]))
client.subscribe("plant/#", 1)
while not seen or time.monotonic() - seen[-1] < 3:
    client.loop(0.1)
print(len(seen))
"""
COUNTING_CLIENT = """
import sys, time
from paho.mqtt.client import CallbackAPIVersion, Client, MQTTv5, PacketTypes, Properties
client, seen = Client(CallbackAPIVersion.VERSION2, "counts", protocol=MQTTv5), []
client.on_message = client.on_subscribe = lambda *_: seen.append(None)
properties = Properties(PacketTypes.CONNECT)
properties.SessionExpiryInterval, properties.ReceiveMaximum = 3600, 65_000
started = time.monotonic()
client.connect("127.0.0.1", int(sys.argv[1]), clean_start=False, properties=properties)
client.subscribe("plant/#", 1)
while len(seen) <= int(sys.argv[2]):
    client.loop(0.1)
print(time.monotonic() - started)
"""


def backlog(bench):
    """Each side finds the messages waiting in its session, and is timed from when it connects."""
    count, folder = bench.count // 5, bench.folder / "backlog"
    folder.mkdir()
    project = Project(folder)
    with closing(Mosquitto(folder / "broker")) as broker:
        project.job(SCRIPT, source=broker.source())
        bare = [sys.executable, "-c", COUNTING_CLIENT, str(broker.port)]
        try:
            subprocess.run([*bare, "0"], check=True, capture_output=True)
            _listening(project).stop()
            _publish(broker, range(count), math.inf)
            theirs = float(subprocess.check_output([*bare, str(count)]))
            served = Served(project)
            started = time.monotonic()
            while served.metric("pointsmith_records_total", name="job", kind="point") != count or any(_waiting(served)):
                time.sleep(0.2)
            ours = time.monotonic() - started
            served.stop()
        finally:
            project.stop_processes()
    assert project.query("SELECT count(*), count(DISTINCT value) FROM points") == [(count, count)]
    measured = f"{theirs / ours:.2f} times ({count / ours:,.0f} a second against {count / theirs:,.0f})"
    yield Figure(
        "MQTT to the store, against a bare client that only counts", measured, "0.7 times", ours * 0.7 <= theirs
    )


def bursts(bench):
    for protocol, level, count, seconds in ("5", 5, 50_000, 5), ("3.1.1", 4, 3_000, 5), ("3.1.1", 4, 3_000, 0.5):
        with _serving(bench.folder / f"burst {protocol} {seconds}", {"protocol": protocol}) as (
            broker,
            project,
            served,
        ):
            _publish(broker, range(count), count / seconds)
            ours = count - _settled(project, served)
        with closing(Mosquitto(project.folder / "bare", stock=True)) as broker:
            command = [sys.executable, "-c", BARE_CLIENT, str(broker.port), str(level)]
            with subprocess.Popen(command, stdout=subprocess.PIPE) as bare:
                bare.stdout.readline()
                _publish(broker, range(count), count / seconds)
                theirs = count - int(bare.stdout.readline())
        what = f"Lost of {count:,} messages in {seconds} s on MQTT {protocol}"
        yield Figure(what, f"{ours:,}", f"{theirs:,}, as by a bare client", ours <= theirs)


def outage(bench):
    """Ten minutes, or less with a `--count` under 600,000. The messages go on until PostgreSQL is back."""
    total, ages, sizes = WARM_UP + min(bench.count, 600 * RATE), [], []
    with running_postgres() as postgres, ThreadPoolExecutor(1) as sender:
        sinks = [{"type": "store"}, {"type": "postgres", "dsn": postgres.dsn}]
        with _serving(bench.folder / "outage", {}, sinks=sinks) as (broker, project, served):
            started = time.monotonic()
            sending = sender.submit(_publish, broker, range(total + 5 * RATE), RATE)
            time.sleep(WARM_UP / RATE)
            with postgres.down():
                while time.monotonic() < started + total / RATE:
                    time.sleep(2)
                    [(newest,)] = project.query("SELECT max(value) FROM points")
                    ages.append(time.monotonic() - started - newest / RATE)
                    sizes.append(_pss_mb(served))
            back = time.monotonic()
            sending.result()
            _settled(project, served)
            counted = "SELECT count(*), count(DISTINCT value) FROM points"
            catching_up, total = time.monotonic() - back, total + 5 * RATE
            counts = [*project.query(counted), *postgres.query(counted)]
    what = f"PostgreSQL down for {back - started - WARM_UP / RATE:.0f} s, at {RATE:,} MQTT messages a second"
    lost, doubled = max(total - distinct for _, distinct in counts), max(rows - distinct for rows, distinct in counts)
    measured = f"{lost:,} lost and {doubled:,} doubled of {total:,}; caught up within {catching_up:.0f} s"
    yield Figure(what, measured, "none", not lost and not doubled)
    early, late = max(sizes[: len(sizes) // 2]), max(sizes[len(sizes) // 2 :])
    measured = f"{late:.0f} MB against {early:.0f} MB"
    yield Figure("Memory in that outage's second half, against its first", measured, "1.2 times", late <= 1.2 * early)
    measured = f"{max(ages):.1f} s at worst, {sorted(ages)[len(ages) // 2]:.1f} s median"
    yield Figure("The age of the store's newest point, in that outage", measured, "5 s", max(ages) <= 5)


@contextmanager
def _serving(folder, source, **settings):
    folder.mkdir()
    project = Project(folder)
    with closing(Mosquitto(folder / "broker", stock=True)) as broker:
        project.job(SCRIPT, source=broker.source(**source), **settings)
        try:
            served = _listening(project)
            yield broker, project, served
            served.stop()
        finally:
            project.stop_processes()


def _listening(project):
    served = Served(project)
    wait_for(lambda: "Listening to" in json.dumps(served.events()), "the listener")
    return served


def _settled(project, served):
    """The number of points, once nothing waits in the journal and no more come."""
    counts = [-1]
    while counts[-3:] != counts[-1:] * 3 or any(_waiting(served)):
        time.sleep(1)
        counts += project.query("SELECT count(*) FROM points")[0]
    return counts[-1]


def _waiting(served):
    yield served.metric("pointsmith_inbox_messages", name="job") > 0
    for sink in "store", "postgres":
        yield served.metric("pointsmith_sink_lag_records", name="job", sink=sink)


def _pss_mb(served):
    host = psutil.Process(served.process.pid)
    return sum(each.memory_full_info().pss for each in (host, *host.children(recursive=True))) / 1e6


def _publish(broker, numbers, rate):
    """On a plain socket, since a client library would take the processor time that is being measured."""
    with socket.create_connection(("127.0.0.1", broker.port)) as connection, connection.makefile("rb") as answers:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.sendall(b"\x10\x0c\x00\x04MQTT\x04\x02\x00\x00\x00\x00")
        answers.read(4)
        acknowledged = threading.Thread(target=answers.read, args=[4 * len(numbers)])
        acknowledged.start()
        started = time.monotonic()
        for first in range(0, len(numbers), 10):
            time.sleep(max(0, started + first / rate - time.monotonic()))
            connection.sendall(b"".join(map(_packet, numbers[first : first + 10])))
        acknowledged.join()


def _packet(number):
    topic, payload = b"plant/%d" % (number % DEVICES), b'{"n":%d,"temperature":21.5,"state":"running"}' % number
    body = len(topic).to_bytes(2) + topic + (number % 65535 + 1).to_bytes(2) + payload
    return b"\x32%c" % len(body) + body

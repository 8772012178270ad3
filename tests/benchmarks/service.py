"""Listeners under `serve`, on a real Mosquitto: their memory, their writes and their delay. Linux only."""

import json
import random
import signal
import statistics
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
from paho.mqtt.client import CallbackAPIVersion, Client

from pointsmith import PointsmithError
from pointsmith.store.database import Store
from tests.benchmarks import workload
from tests.benchmarks.bench import Figure, script
from tests.benchmarks.measure import POINTSMITH
from tests.support.mqtt import Mosquitto
from tests.support.servers import wait_for

CLIENT = """
import duckdb, sys, time
longest, end = 0, time.monotonic() + float(sys.argv[2])
while (start := time.monotonic()) < end:
    while True:
        try:
            with duckdb.connect(sys.argv[1], read_only=True) as store:
                store.execute("SELECT max(time) FROM points").fetchall()
            break
        except duckdb.IOException:
            time.sleep(0.05)
    longest = max(longest, time.monotonic() - start)
    time.sleep(2)
print(longest)
"""


@dataclass
class Usage:
    """Of a process and all that it has started."""

    seconds: float
    written: int
    """Bytes sent to the device."""

    def __sub__(self, other):
        return Usage(self.seconds - other.seconds, self.written - other.written)


class Listeners:
    def __init__(self, process, store, broker, client, count):
        self._process, self._client, self._count = process, client, count
        self.store, self.broker = store, broker
        self._chance = random.Random(1)
        self.sent = []
        """When each message was published."""

    @property
    def processes(self):
        host = psutil.Process(self._process.pid)
        return [host, *host.children(recursive=True)]

    def usage(self):
        """A process's counts include those of the children that it has waited for."""
        processes = self.processes
        seconds = sum(sum(each.cpu_times()[:4]) for each in processes)
        return Usage(seconds, sum(each.io_counters().write_bytes for each in processes))

    def pss_mb(self):
        return sum(each.memory_full_info().pss for each in self.processes) / 1e6

    def sandboxes(self):
        """How many processes have a seccomp filter more than the host."""

        def filters(process):
            status = Path(f"/proc/{process.pid}/status").read_text()
            return int(status.partition("Seccomp_filters:")[2].split()[0])

        host, *others = map(filters, self.processes)
        return sum(count > host for count in others)

    def disk_mb(self):
        sizes = []
        for file in self.store.path.parent.rglob("*"):
            with suppress(FileNotFoundError):
                sizes.append(file.stat().st_size)
        return sum(sizes) / 1e6

    def publish(self, seconds, *, each_second=1, messages=1):
        """To each listener in turn, evenly spread. A message has ten values and the present time."""
        start, turns = time.monotonic(), each_second * self._count
        for turn in range(seconds * turns):
            time.sleep(max(0, start + turn / turns - time.monotonic()))
            for _ in range(messages):
                message = workload.message(0, self._chance) | {"ts": time.time_ns() // 10**6}
                message["motor"]["rpm"] = len(self.sent)
                self.sent.append(time.monotonic())
                self._client.publish(f"plant/{turn % self._count}", json.dumps(message), 1)

    def publish_and_read(self, seconds):
        """Returns each message's delay, until this process has read its point."""
        first, delays = len(self.sent), {}
        publisher = threading.Thread(target=self.publish, args=[seconds])
        publisher.start()
        deadline = time.monotonic() + seconds + 60
        while len(delays) < seconds * self._count:
            assert time.monotonic() < deadline, "Some messages never reached the store."
            time.sleep(0.25)
            _, found = self.store.query(
                "SELECT value::INT FROM points WHERE name = 'motor.rpm' AND value >= ?", [first]
            )
            now = time.monotonic()
            for (number,) in found:
                delays.setdefault(number, now - self.sent[number])
        publisher.join()
        return list(delays.values())

    def publish_beside_a_client(self, seconds):
        """Returns the longest wait of a plain DuckDB client, which does not stand in line for the store."""
        command = [sys.executable, "-c", CLIENT, self.store.path, str(seconds)]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as client:
            self.publish(seconds)
            return float(client.stdout.read())

    def wait_for_last(self):
        def is_stored():
            time.sleep(0.5)
            with suppress(PointsmithError):
                sql = "SELECT count(*) FROM points WHERE name = 'motor.rpm' AND value >= ?"
                return self.store.query(sql, [len(self.sent) - self._count])[1] == [(self._count,)]

        wait_for(is_stored, "the last messages", 120)


@contextmanager
def listening(bench, name, count, *, own=lambda number: {}, **settings):
    """Each listener has had a message. `own` gives one its own settings. All else is as `serve` has it by default."""
    folder = bench.folder / name
    (folder / "data").mkdir(parents=True)
    store, log = Store(folder / "data" / "store.duckdb"), folder / "log"
    with closing(Mosquitto(folder / "broker")) as broker, log.open("w") as errors:
        for number in range(count):
            job = {"source": broker.source(topic=f"plant/{number}"), "process": script("walk.py")} | settings
            (folder / "jobs" / f"listener{number}").mkdir(parents=True)
            (folder / "jobs" / f"listener{number}" / "job.yaml").write_text(json.dumps(job | own(number)))
        command = [*POINTSMITH, "serve", folder / "jobs", "--store", store.path, "--port", "0"]
        client = Client(CallbackAPIVersion.VERSION2)
        client.max_inflight_messages = 0
        with subprocess.Popen(command, stderr=errors) as process:
            try:
                wait_for(lambda: log.read_text().count("Listening to") >= count, f"the listeners in {log}", 180)
                client.connect("127.0.0.1", broker.port)
                client.loop_start()
                listeners = Listeners(process, store, broker, client, count)
                listeners.publish(1)
                listeners.wait_for_last()
                yield listeners
            finally:
                client.loop_stop()
                process.send_signal(signal.SIGTERM)


def _delay(what, delays):
    measured = f"{max(delays):.2f} s at worst, {statistics.median(delays):.2f} s median"
    return Figure(what, measured, "2 s", max(delays) <= 2)


def fifty_listeners(bench):
    with listening(bench, "fifty listeners", 50) as listeners:
        listeners.publish(15)
        before, seconds = listeners.usage(), 20
        delays = listeners.publish_and_read(seconds)
        busy, memory, sandboxes = listeners.usage() - before, listeners.pss_mb(), listeners.sandboxes()
        waited = listeners.publish_beside_a_client(10)
        time.sleep(10)
        before = listeners.usage()
        time.sleep(10)
        idle = listeners.usage() - before
    measured = f"{memory:.0f} MB, with {sandboxes} sandboxes, and {busy.seconds / seconds:.0%} of a core"
    yield Figure("Fifty listeners, each with a message a second", measured, "800 MB", memory <= 800 and sandboxes >= 50)
    yield _delay("From an MQTT send to a readable point, among those fifty", delays)
    yield Figure("Another DuckDB client's longest wait beside them", f"{waited:.2f} s", "2 s", waited <= 2)
    measured = f"{idle.seconds / 10:.1%} of a core, and {idle.written} bytes written"
    yield Figure("Fifty idle listeners", measured, "5% and none", idle.seconds / 10 <= 0.05 and not idle.written)


def one_listener(bench):
    """Long enough for a checkpoint of the store, and several of the journal."""
    with listening(bench, "one listener", 1) as listeners:
        before, seconds = listeners.usage(), 210
        delays = listeners.publish_and_read(seconds)
        each = (listeners.usage() - before).written / seconds / 1024
    assert each, f"{bench.folder} is not on a disk. Set TMPDIR."
    yield Figure("Written to disk for one small commit a second", f"{each:.0f} KiB each", "60 KiB", each <= 60)
    yield _delay("From an MQTT send to a readable point", delays)


def levelling_off(bench):
    kept, sizes = 8, []
    with listening(bench, "levelling off", 1, retention=f"{kept}s", history=f"{kept}s") as listeners:
        for _ in range(10 * kept):
            listeners.publish(1, each_second=10, messages=100)
            sizes.append(listeners.disk_mb())
        listeners.wait_for_last()
    early, late = max(sizes[: 5 * kept]), max(sizes[5 * kept :])
    what = "Store and journal in retention periods six to ten, against the first five"
    yield Figure(what, f"{late:.1f} MB against {early:.1f} MB", "1.2 times", late <= 1.2 * early)

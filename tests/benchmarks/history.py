"""What history costs a listener on a real Mosquitto, and how long `diff` takes."""

import json
import random
import statistics
import time
from contextlib import closing

import psutil
from paho.mqtt.client import CallbackAPIVersion, Client

from pointsmith.journal.database import journal_path
from pointsmith.journal.journal import Journal
from tests.benchmarks import workload
from tests.benchmarks.bench import SCRIPTS, Figure, script
from tests.benchmarks.measure import POINTSMITH, measure
from tests.support.listeners import Listener
from tests.support.mqtt import Mosquitto
from tests.support.project import Project

_RATE = 3000


def history_cost(bench):
    """A listener that uses its processors fully has the inverse of its processor time for a rate."""
    count = min(bench.count, 30_000)
    pairs = [
        [_listen(bench.folder / f"history {number} {age}", count, age) for age in (0, "7d")]
        for number in range(bench.rounds)
    ]
    cost = 1 - statistics.median(without[0] / kept[0] for without, kept in pairs)
    yield Figure("History's share of a listener's processor time", f"{cost:.1%}", "10%", cost <= 0.1)
    _, size, raw = pairs[0][1]
    measured = f"{size / raw:.1%} ({size / count:.0f} of {raw / count:.0f} bytes a message)"
    yield Figure("History against the raw payloads, with a topic for each device", measured, "25%", size <= raw / 4)


def _listen(folder, count, history):
    """The listener's processor time, the bytes of its journal that are in use, and those of the payloads."""
    folder.mkdir()
    project, chance, raw = Project(folder), random.Random(1), 0
    with closing(Mosquitto(folder / "broker")) as broker:
        job = project.job(source=broker.source(), process=script("walk.py"), history=history)
        client = Client(CallbackAPIVersion.VERSION2)
        client.max_inflight_messages = 0
        try:
            listener = Listener(project, job).until_said()
            client.connect("127.0.0.1", broker.port)
            client.loop_start()
            before, started = _processor_seconds(listener), time.monotonic()
            for number in range(count):
                time.sleep(max(0, started + number / _RATE - time.monotonic()) if not number % 30 else 0)
                raw += len(text := json.dumps(message := workload.message(number, chance)))
                client.publish(f"plant/{message['device']}", text, 1)
            listener.until(lambda: time.sleep(0.5) or listener.stored() >= 10 * count, "the points")
            seconds = _processor_seconds(listener) - before
            listener.stop()
        finally:
            client.loop_stop()
            project.stop_processes()
    with closing(Journal(journal_path(project.store, "job"), read_only=True)) as journal:
        return seconds, journal.size(), raw


def _processor_seconds(listener):
    host = psutil.Process(listener.process.pid)
    return sum(sum(each.cpu_times()[:4]) for each in (host, *host.children(recursive=True)))


def diff(bench):
    """The edit changes one value of each message."""
    walk, edited = (SCRIPTS / "walk.py").read_text(), bench.folder / "edited.py"
    process, costs = script("walk.py") | {"script": str(edited)}, []
    for count in bench.count // 5, bench.count:
        edited.write_text(walk + 'app.WritePoint("heat", input.Json["motor"]["temp"])\n')
        run = bench.pointsmith(bench.workload(count), process, memory=True)
        edited.write_text(walk + 'app.WritePoint("heat", input.Json["motor"]["temp"] + 273.15)\n')
        command = [*POINTSMITH, "diff", bench.folder / "job.yaml", "--store", bench.ours]
        costs.append(measure(command, status=1, memory=True))
    ratio = costs[1].seconds / run.seconds
    measured = f"{ratio:.2f} times ({costs[1].seconds:.1f} s against {run.seconds:.1f} s)"
    yield Figure(f"`diff` against the `run` of {bench.count:,} messages", measured, "2 times", ratio <= 2)
    ratio = costs[1].peak_mb / costs[0].peak_mb
    measured = f"{ratio:.2f} times; {costs[1].peak_mb:.0f} MB"
    yield Figure("`diff`'s memory on five times the messages", measured, "1.2 times", ratio <= 1.2)

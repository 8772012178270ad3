"""docs/how-to/real-traffic.md, as it is written, on Mosquitto with devices that keep on sending."""

import json
import re
import shlex
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from threading import Event

import pytest

from tests.support.listeners import Listener
from tests.support.mqtt import mqtt as mqtt
from tests.support.project import ROOT

pytestmark = pytest.mark.slow

FENCE = re.compile(r"^```(sh|text)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
VARIES = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+Z|\d{10}|[\d,]+(?= (messages|values))")


@contextmanager
def devices(mqtt):
    from paho.mqtt.client import CallbackAPIVersion, Client

    def send():
        client = Client(CallbackAPIVersion.VERSION2)
        client.connect("127.0.0.1", mqtt.port)
        for ts in count(int(time.time()) - 86_400):
            for number in 1, 2:
                client.publish(f"plant/boiler-{number}/data", json.dumps({"ts": ts, "temp": 212, "pressure": 1.5}))
                client.publish(f"plant/pump-{number}/data", json.dumps({"ts": ts, "rpm": 1450, "running": True}))
                client.publish(f"meters/m-0{number}", json.dumps({"kwh": 120.5}))
            client.loop(0)
            if stop.wait(0.25):
                break
        client.disconnect()

    for device in "boiler-1", "pump-1", "pump-2":
        mqtt.send(b"online", topic=f"plant/{device}/status", retain=True)
    stop = Event()
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(send)
        try:
            yield
        finally:
            stop.set()
        sending.result()


def test_the_loop_works_word_for_word(project, mqtt):
    page = (ROOT / "docs/how-to/real-traffic.md").read_text().replace("localhost", f"127.0.0.1:{mqtt.port}")

    def stored(condition):
        return project.query(f"SELECT count(*) FROM points WHERE {condition}")[0][0]

    result = None
    with devices(mqtt):
        for kind, text in FENCE.findall(page):
            if kind == "text":
                printed = VARIES.sub("#", result.stdout).splitlines()
                assert set(VARIES.sub("#", text).splitlines()) <= set(printed), result.stdout
            elif text == "pointsmith run plant\n":
                listener = Listener(project, "plant").until_said()
                mqtt.send({"rpm": "n/a"}, topic="plant/pump-2/data")
                mqtt.send({"ts": 1767225600, "temp": 212, "pressure": 1.5, "flame": True}, topic="plant/boiler-2/data")
                mqtt.send(b"offline", topic="plant/pump-3/status")
                listener.until(lambda: stored("entity = 'pump-3' AND name = 'status'"), "the last of them")
            else:
                for command in re.split(r"(?<!\\)\n", text.strip()):
                    if command.startswith("pointsmith "):
                        status = int(command[-1]) if "# exit status" in command else 0
                        result = project.cli(*shlex.split(command.partition("  #")[0])[1:], status=status)
                    else:
                        subprocess.run(["sh", "-c", command], check=True)
        before = stored("name = 'temp'")
        listener.until(lambda: stored("name = 'temp'") > before, "later readings")

    assert project.cli("test").stderr == "6 passed\n"
    assert stored("name = 'temp' AND value != 100") == 0
    sql = "SELECT count(*), epoch(max(time) - min(time)) + 1 FROM points WHERE entity = 'boiler-1' AND name = 'temp'"
    [(readings, seconds)] = project.query(sql)
    assert readings == seconds  # None is lost, and none is doubled.
    listener.stop(status=3)

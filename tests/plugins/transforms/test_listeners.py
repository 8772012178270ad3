"""Timers and silence on real brokers: an alarm comes once, on time, and never because of a backlog."""

import json
import re
import shutil
import threading
import time
from contextlib import contextmanager

import pytest

from tests.support.kafka import built_in_kafka as built_in_kafka
from tests.support.kafka import kafka as kafka
from tests.support.kafka import real_kafka as real_kafka
from tests.support.listeners import Listener
from tests.support.mqtt import mqtt as mqtt
from tests.support.project import ROOT
from tests.support.serving import Served

PARSER = """
app.WritePoint("v", input.Json["v"], entity=input.Json["d"])
app.SetTimer(input.Json["d"], app.Params["after"])
"""
INIT = 'app.TimerProcessor = lambda name, data: app.WritePoint("alarm", app.Params.get("is", 1), entity=name)'
ALARMS = "SELECT entity, name, value FROM points WHERE name <> 'v' ORDER BY ALL"


def watchdog(project, source, after, **params):
    """With a timer and the `silence` transform side by side."""
    project.write("job/init.py", INIT)
    silence = {"type": "silence", "after": after, "names": "v"}
    settings = {"process": {"init": "init.py"}, "transforms": silence, "params": {"after": after, **params}}
    return project.job(PARSER, source=source, **settings)


def alarms_of(*devices):
    return [(device, name, 1) for device in devices for name in ("alarm", "silent")]


@contextmanager
def chatter(mqtt, devices):
    """They take turns, each several times a second."""
    stop = threading.Event()

    def send():
        while not stop.wait(0.1):
            for device in devices:
                mqtt.send({"d": device, "v": 1})

    thread = threading.Thread(target=send)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def test_a_silent_stream_raises_one_alarm_also_across_a_restart(project, mqtt):
    job = watchdog(project, mqtt.source(), 2)
    listener = Listener(project, job).until_said()
    mqtt.send({"d": "a", "v": 1})
    listener.until_stored(1).kill()
    Listener(project, job).until_stored(3).stop()
    assert project.query(ALARMS) == alarms_of("a")
    assert project.query("SELECT epoch(max(time) - min(time)) FROM points") == [(2,)]


@pytest.mark.slow
def test_a_backlog_after_an_outage_raises_no_alarm_and_a_reprocess_gives_the_same(project, mqtt):
    job = watchdog(project, mqtt.source(), 4)
    listener = Listener(project, job).until_said()
    with chatter(mqtt, "abc"):
        mqtt.send({"d": "gone", "v": 1})
        listener.until(lambda: listener.query("SELECT count(DISTINCT entity) FROM points") == [(4,)], "all").kill()
        mqtt.send(*[{"d": "a", "v": 1}] * 3000)
        time.sleep(5)
        listener = Listener(project, job)
        listener.until(lambda: listener.query(ALARMS), "the alarm").until_stored(listener.stored() + 30).stop()
    assert project.query(ALARMS) == alarms_of("gone")
    before = project.query("SELECT entity, name, time, value FROM points ORDER BY ALL")
    project.cli("diff", job)
    project.cli("run", job, "--reprocess")
    assert project.query("SELECT entity, name, time, value FROM points ORDER BY ALL") == before


@pytest.mark.slow
def test_what_a_tick_wrote_is_compared_and_replaced_and_the_job_goes_on(project, mqtt):
    listener = Listener(project, watchdog(project, mqtt.source(), 1)).until_said()
    mqtt.send({"d": "a", "v": 1})
    listener.until_stored(3).stop()
    job = watchdog(project, mqtt.source(), 1, **{"is": 7})
    found = json.loads(project.cli("diff", job, "--format", "json", status=1).stdout)
    assert [found[name] for name in ("messages", "changed", "added", "removed")] == [1, 1, 0, 0]
    for _ in range(2):
        project.cli("run", job, "--reprocess")
        assert project.query(ALARMS) == [("a", "alarm", 7), ("a", "silent", 1)]
    mqtt.send({"d": "b", "v": 1})
    Listener(project, job).until_stored(6).stop()
    assert len(project.query(ALARMS)) == 4


def test_partitions_that_are_read_in_turns_raise_no_alarm(project, kafka):
    from confluent_kafka import Producer

    topic, producer = kafka.topic(3), kafka.client(Producer)
    start = round(time.time() * 1000) - 3_000_000
    for second in range(0, 3000, 5):
        for partition, device in enumerate("ab"):
            message = json.dumps({"d": device, "v": 1})
            producer.produce(topic.name, message, partition=partition, timestamp=start + 1000 * second)
    assert producer.flush(60) == 0
    job = watchdog(project, topic.source(batch_size=50), 600)
    for options in [], ["--reprocess", "--since", "1d"]:
        project.cli("run", job, *options)
        assert (project.query(ALARMS), project.query("SELECT count(*) FROM points")) == ([], [(1200,)])
    project.cli("diff", job)


@pytest.mark.slow
def test_a_kafka_listener_raises_its_alarm_on_a_silent_topic(project, kafka):
    topic = kafka.topic(2)
    listener = Listener(project, watchdog(project, topic.source(listen=True), 1)).until_said()
    topic.send({"d": "a", "v": 1})
    listener.until_stored(3).stop()
    assert project.query(ALARMS) == alarms_of("a")


@pytest.mark.slow
def test_the_shipped_alarm_job_publishes_under_serve(project, mqtt):
    shutil.copytree(ROOT / "user_scripts/alarms", job := project.folder / "user_scripts/alarms")
    text = (
        (job / "job.yaml").read_text().replace("host: localhost", "HOST").replace("silent_after: 5m", "silent_after: 2")
    )
    text = re.sub(r"( +)HOST", rf"\1host: 127.0.0.1\n\1port: {mqtt.port}", text)
    (job / "job.yaml").write_text(text)
    reader = project.job("app.WriteEvent(input.Json['state'])", name="reader", source=mqtt.source(topic="alarms/#"))
    listener = Listener(project, reader, store="reader.duckdb").until_said()
    served = Served(project, "user_scripts")
    listener.until(lambda: "Listening to" in str(served.events()), "the service")
    mqtt.send(*({"temp": temp} for temp in (-18, -14, -16, -14, -18)), topic="freezers/f1/temp")
    told = "SELECT text FROM events ORDER BY time"
    listener.until(lambda: len(listener.query(told)) >= 3, "three alarms").stop()
    assert listener.query(told) == [("warm",), ("ok",), ("silent",)]


def test_a_kafka_time_stamp_in_2099_neither_fires_nor_puts_off_a_silence(project, built_in_kafka):
    topic = built_in_kafka.topic(1)
    topic.send({"d": "a", "v": 1})
    topic.send({"d": "b", "v": 1}, timestamp=4_070_908_800_000)
    silence = {"type": "silence", "after": "1h"}
    job = project.job("app.WritePoint('v', 1, entity=input.Json['d'])", source=topic.source(), transforms=silence)
    project.cli("run", job)
    assert project.query(ALARMS) == []
    saved = json.loads(project.query("SELECT value FROM _pointsmith.memory WHERE key LIKE '0.%' ORDER BY key")[-1][0])
    assert saved["b"][0] <= time.time() * 1e6

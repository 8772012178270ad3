"""The connection through bursts, a full journal and a broker that vanishes."""

import os
import threading
import time
from contextlib import closing

import pytest

from pointsmith_plugins.mqtt_job.settings import Broker
from pointsmith_plugins.mqtt_job.subscriber import Subscriber
from tests.support.http import Reply, web_server
from tests.support.listeners import Listener
from tests.support.mqtt import Mosquitto
from tests.support.servers import wait_for
from tests.support.serving import Served


def subscribed(broker, protocol):
    connection = Subscriber(Broker(host="127.0.0.1", port=broker.port, protocol=protocol), "reader")
    connection.open()
    connection.subscribe({"plant/#": None}, 1, instead_of=[])
    while not connection.subscribed:
        connection.receive()
    return closing(connection)


@pytest.mark.parametrize("window", [1, 20])
def test_a_full_window_is_handed_over_without_a_wait(tmp_path, window):
    settings = [f"max_inflight_messages {window}"]
    with closing(Mosquitto(tmp_path / "broker", settings=settings)) as broker, subscribed(broker, "3.1.1") as reader:
        broker.send(*[b"1"] * 100 * window)
        turn, waits, count = reader.turn, [], 0

        def counting_waits(timeout, **options):
            if not (came := turn(timeout, **options)) and timeout and reader._in_flight == window:
                waits.append(timeout)
            return came

        reader.turn = counting_waits
        while count < 100 * window:
            reader.acknowledge(messages := reader.receive())
            count += len(messages)
    assert len(waits) < 30


def test_a_trickle_is_handed_over_in_groups(mqtt):
    def trickle():
        for _ in range(200):
            mqtt.send(b"1")
            time.sleep(0.01)

    with subscribed(mqtt, "3.1.1") as reader:
        sender, sizes, started = threading.Thread(target=trickle), [], time.monotonic()
        sender.start()
        while sum(sizes) < 200:
            reader.acknowledge(messages := reader.receive())
            sizes += [len(messages)] if messages else []
            ended = time.monotonic()
            if ended - started < 1.2:  # It takes a second to learn that the window is not 1.
                learning = len(sizes)
        sender.join()
    assert len(sizes) - learning <= 2 + 30 * max(0, ended - started - 1.2)


@pytest.mark.slow
def test_the_connection_outlasts_a_full_journal(project, mqtt):
    up = threading.Event()
    with web_server({"/write": lambda _: Reply(status=204 if up.is_set() else 503), "*": Reply(status=204)}) as sink:
        sinks = [{"type": "store"}, {"type": "influxdb", "url": sink.url, "database": "plant"}]
        script = "app.WritePoint('v', input.Json['v'])"
        job = project.job(script, source=mqtt.source(keepalive=5), sinks=sinks, journal={"size": "1MiB"})
        listener = Listener(project, job).until_said()
        mqtt.send(*({"v": number, "noise": os.urandom(5000).hex()} for number in range(600)))
        listener.until_said("The journal is full")
        time.sleep(14)  # Mosquitto hangs up after 7.5 s of silence, and looks every few seconds.
        assert listener.stored() < 600
        up.set()
        listener.until_stored(600).stop()
    assert listener.values() == list(range(600))
    assert listener.log.count("Listening to") == 1


@pytest.mark.slow
def test_health_follows_a_broker_that_stops_answering(project, mqtt):
    project.job(source=mqtt.source(keepalive=5, timeout=3))
    served = Served(project)
    wait_for(lambda: " as pointsmith" in mqtt.log and served.get("/health/job").status_code == 200, "a connection")
    with mqtt.frozen():
        wait_for(lambda: "has not answered" in served.get("/health/job").text, "the outage to show", 30)
        assert served.get("/health/job").status_code == 503
    wait_for(lambda: served.get("/health/job").status_code == 200, "the outage to end")

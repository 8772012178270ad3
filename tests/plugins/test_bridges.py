"""From one real broker to another, through kills."""

# ruff: noqa: F811

import json
import random
import time
from collections import defaultdict

import pytest

from tests.support.kafka import real_kafka  # noqa: F401
from tests.support.listeners import Listener
from tests.support.mqtt import mqtt  # noqa: F401

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

KILLS, SHARE = 20, 300
TOTAL = KILLS * SHARE


def through_kills(project, job, send, received):
    """Each kill comes soon after the next messages were sent, or after some of them have come through."""
    chance, caught_behind = random.Random(3), 0
    for first in range(0, TOTAL, SHARE):
        listener = Listener(project, job).until_said()
        send([{"n": number} for number in range(first, first + SHARE)])
        if chance.random() < 0.6:
            listener.until(lambda: max(received(), default=-1) >= first, "a first message")  # noqa: B023
        else:
            time.sleep(chance.uniform(0, 0.2))
        listener.kill()
        caught_behind += len(received()) < first + SHARE
    assert caught_behind >= KILLS // 4, "the kills came when there was nothing to do"
    listener = Listener(project, job).until_said()
    listener.until(lambda: len(received()) == TOTAL, "every message").stop()
    return received()


def ids_by_number(messages):
    found = defaultdict(set)
    for payload, headers in messages:
        found[json.loads(payload)["n"]].add(dict(headers)["pointsmith-id"])
    return found


def test_mqtt_to_kafka_loses_nothing_through_twenty_kills(project, mqtt, real_kafka):
    topic = real_kafka.topic()
    script = f"app.Publish({topic.name!r}, input.Json, key=input.Topic)"
    job = project.job(script, source=mqtt.source(), sinks=[topic.sink()], batch_size=20)

    def received():
        return ids_by_number((message.value(), message.headers()) for message in topic.read())

    ids = through_kills(project, job, lambda messages: mqtt.send(*messages), received)
    assert sorted(ids) == list(range(TOTAL))
    # A kill between the inbox's write and the acknowledgement gives a message a second id.
    assert len(set.union(*ids.values())) == sum(map(len, ids.values()))


def test_kafka_to_mqtt_loses_nothing_through_twenty_kills_and_a_repeat_has_its_id(project, mqtt, real_kafka):
    topic, read = real_kafka.topic(), mqtt.reader("out")
    job = project.job(
        'app.Publish("out", input.Json)', source=topic.source(listen=True, batch_size=20), sinks=[mqtt.sink()]
    )

    def received():
        return ids_by_number((message.payload, message.properties.UserProperty) for message in read())

    ids = through_kills(project, job, lambda messages: topic.send(*messages), received)
    assert list(ids) == list(range(TOTAL))
    assert len(set.union(*ids.values())) == sum(map(len, ids.values())) == TOTAL

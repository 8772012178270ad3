"""What a poll may bring around a rebalance, which no broker gives on demand."""

import math
from collections import Counter
from types import SimpleNamespace

import pytest
from confluent_kafka import Message

from pointsmith_plugins.kafka_job.cursor import Cursor, Fetched
from pointsmith_plugins.kafka_job.positions import Partition, Position
from pointsmith_plugins.kafka_job.settings import KafkaSettings

SETTINGS = KafkaSettings(servers="127.0.0.1:9092", topic="pumps")


def take(offsets, *, end=math.inf, log_end=0, tombstones=()):
    messages = [Message("pumps", 0, at, b"k%d" % at, None if at in tombstones else b"%d" % at) for at in offsets]
    skipped = Counter()
    run = SimpleNamespace(skip=lambda reason, count: skipped.update({reason: count}))
    cursor = Cursor(Partition("pumps", 0), Position("", 0, 10), end)
    batch = cursor.take(Fetched(messages, log_end), SETTINGS, run)
    assert [(b"k%d" % at, b"%d" % at) for at in batch.sequences] == list(zip(batch.keys, batch.payloads, strict=True))
    return list(batch.sequences), cursor.position.offset, skipped["tombstones"]


@pytest.mark.parametrize(
    ("offsets", "options", "expected"),
    [
        ([10, 11, 12], {}, ([10, 11, 12], 13, 0)),
        ([8, 9, 10], {}, ([10], 11, 0)),
        ([10, 11, 10, 11, 12], {}, ([10, 11, 12], 13, 0)),
        ([10, 12, 12], {}, ([10, 12], 13, 0)),
        ([10, 11, 12], {"end": 12}, ([10, 11], 12, 0)),
        ([10, 15], {"end": 13}, ([10], 13, 0)),
        ([10], {"log_end": 14}, ([10], 14, 0)),
        ([10], {"log_end": 14, "end": 12}, ([10], 12, 0)),
        ([10, 11, 12], {"log_end": 11}, ([10, 11, 12], 13, 0)),
        ([9, 10, 11, 12], {"tombstones": (9, 10, 12)}, ([11], 13, 2)),
    ],
)
def test_each_offset_up_to_the_end_is_taken_once(offsets, options, expected):
    assert take(offsets, **options) == expected

"""Finds where an unclean leader election has cut a partition back (KIP-320).

Every message carries the epoch of the leader that took it. One that lies before a position, and has a later epoch than
the position, was written over a message that is gone. librdkafka checks only positions that it has read up to itself.
"""

import time
from collections.abc import Generator, Mapping
from contextlib import closing
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from pointsmith_plugins.kafka_job.cluster import client
from pointsmith_plugins.kafka_job.positions import NO_EPOCH, Log, Partition, Position, known_epoch
from pointsmith_plugins.kafka_job.settings import KafkaSettings

Found = tuple[int, int] | None
"""The offset and epoch of the first message at or after some offset. None if there is no such message."""

_PROBING = {
    "group.id": "pointsmith",
    "enable.auto.commit": False,
    "enable.partition.eof": True,
    "auto.offset.reset": "error",
    "fetch.min.bytes": 1,
    "fetch.wait.max.ms": 10,
    "max.partition.fetch.bytes": 1024,  # A broker sends a larger first batch all the same.
    "queued.min.messages": 1,
    "fetch.queue.backoff.ms": 10,
}


def find_cuts(
    settings: KafkaSettings, positions: Mapping[Partition, Position], logs: Mapping[Partition, Log]
) -> dict[Partition, int]:
    """For each position that its log has been cut back behind: the first offset that differs."""
    searches = {
        partition: search(position, logs[partition])
        for partition, position in positions.items()
        if _has_new_leader(position, logs[partition])
    }
    if not searches:
        return {}
    cuts = {}
    answers: dict[Partition, Found] = dict.fromkeys(searches)
    with closing(client(Consumer, settings.connection() | _PROBING)) as consumer:
        while answers:
            questions = {}
            for partition, found in answers.items():
                try:
                    questions[partition] = searches[partition].send(found)
                except StopIteration as end:
                    if end.value < positions[partition].offset:
                        cuts[partition] = end.value
            answers = _first_messages(consumer, questions, settings.timeout)
    return cuts


def _has_new_leader(position: Position, log: Log) -> bool:
    return position.epoch != NO_EPOCH and (log.epoch > position.epoch or log.epoch == NO_EPOCH)


def search(position: Position, log: Log) -> Generator[int, Found, int]:
    """Yields offsets to look at. Returns the first of a later epoch than the position's, or else how far both reach.

    It steps back from the position by doubling strides, then halves: a log that is whole takes one look.
    """
    cut = high = min(position.offset, log.end)
    low, stride = log.start, 1
    while low < high:
        offset = max(high - stride, (low + high) // 2)
        found = yield offset
        if found and found[1] <= position.epoch:
            low = found[0] + 1
        else:
            high, stride = offset, 2 * stride
            cut = min(cut, found[0]) if found else cut
    return cut


def _first_messages(consumer: Consumer, offsets: dict[Partition, int], timeout: float) -> dict[Partition, Found]:
    consumer.assign([TopicPartition(*partition, offset) for partition, offset in offsets.items()])
    found: dict[Partition, Found] = {}
    deadline = time.monotonic() + timeout
    while len(found) < len(offsets):
        if time.monotonic() > deadline:
            raise KafkaException(KafkaError(KafkaError._TIMED_OUT, "no answer about a partition's leader epochs"))
        message: Any = consumer.poll(0.05)
        if message is None:
            continue
        error, partition = message.error(), Partition(message.topic(), message.partition())
        if error and error.code() == KafkaError._AUTO_OFFSET_RESET:
            raise KafkaException(error)
        if partition in found or (error and error.code() != KafkaError._PARTITION_EOF):
            continue
        found[partition] = None if error else (message.offset(), known_epoch(message.leader_epoch()))
        consumer.incremental_unassign([TopicPartition(*partition)])
        deadline = time.monotonic() + timeout
    return found

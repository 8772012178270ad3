"""Reads ranges of offsets again, outside any group."""

import time
from collections import defaultdict
from collections.abc import Generator, Mapping
from contextlib import closing

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from pointsmith import Batch, PointsmithError, Run
from pointsmith_plugins.kafka_job.cluster import Cluster, client, partitions_of
from pointsmith_plugins.kafka_job.cursor import Cursor, Fetched
from pointsmith_plugins.kafka_job.positions import Partition, Position
from pointsmith_plugins.kafka_job.reader import FETCHING, PASSING
from pointsmith_plugins.kafka_job.settings import KafkaSettings

_MESSAGES, _WAIT_SECONDS, _STALL_TIMEOUTS = 10_000, 0.1, 3


def read_offsets(settings: KafkaSettings, run: Run, wanted: Mapping[str, range]) -> Generator[Batch | None, None, None]:
    cursors = _cursors(settings, run, wanted)
    own = {"group.id": settings.group_id or "pointsmith", "enable.auto.commit": False, "enable.partition.eof": True}
    config = FETCHING | settings.connection() | own | {"auto.offset.reset": "earliest"}
    with closing(client(Consumer, config)) as consumer:
        consumer.assign([TopicPartition(*partition, cursor.position.offset) for partition, cursor in cursors.items()])
        answered = time.monotonic()
        while cursors:
            for partition, fetched in _fetch(consumer).items():
                if cursor := cursors.get(partition):
                    yield cursor.take(fetched, settings, run)
                    answered = time.monotonic()
                    if cursor.finished:
                        consumer.pause([TopicPartition(*cursors.pop(partition).partition)])
            if time.monotonic() - answered > _STALL_TIMEOUTS * settings.timeout:
                raise PointsmithError(f"Kafka has stopped sending {min(cursors)}. Check its brokers, and try again.")
            yield None


def _cursors(settings: KafkaSettings, run: Run, wanted: Mapping[str, range]) -> dict[Partition, Cursor]:
    """Only for the logs as they are now: one that was re-created or cut back has other messages at those offsets."""
    cluster, cursors = Cluster(settings), {}
    try:
        topics = cluster.connect()
        logs = cluster.logs(topics, [each for each in partitions_of(topics) if str(each) in run.positions])
    except KafkaException as error:
        raise cluster.failure(error) from None
    for partition, log in logs.items():
        position = Position(*run.positions[str(partition)])
        offsets = wanted.get(position.stream(partition), range(0))
        start, end = max(offsets.start, log.start), offsets.stop
        if position.belongs_to(log.topic_id) and start < end <= log.end:
            cursors[partition] = Cursor(partition, position._replace(offset=start), end, announced=True)
    return cursors


def _fetch(consumer: Consumer) -> dict[Partition, Fetched]:
    fetched: dict[Partition, Fetched] = defaultdict(Fetched)
    for message in consumer.consume(_MESSAGES, _WAIT_SECONDS):
        error, partition = message.error(), Partition(message.topic() or "", message.partition() or 0)
        if error is None:
            fetched[partition].messages.append(message)
        elif error.code() == KafkaError._PARTITION_EOF:
            fetched[partition].log_end = message.offset() or 0
        elif error.code() not in PASSING:
            raise PointsmithError(f"Kafka cannot give {partition} again: {error.str()}")
    return fetched

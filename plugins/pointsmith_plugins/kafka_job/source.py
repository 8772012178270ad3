"""The Kafka source. Offsets go to the journal with their records, and to the group when every sink has those."""

import secrets
import time
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from pointsmith import Batch, JobContext, JobError, PointsmithError, Progress, Run, Source, SourceUrl
from pointsmith.kit import shorten
from pointsmith.reading.framing import unpack_batch
from pointsmith_plugins.kafka_job.positions import STORE_ID, Partition, Position
from pointsmith_plugins.kafka_job.settings import KafkaSettings

if TYPE_CHECKING:
    from pointsmith_plugins.kafka_job.reader import Reader

_STALL_TIMEOUTS = 6  # Long enough for a broker to restart, or for a group to give up on a crashed member.
_SAMPLED_OFFSETS = 500


class KafkaSource(Source[KafkaSettings]):
    def __init__(self, settings: KafkaSettings, job: JobContext) -> None:
        super().__init__(settings, job)
        job.inputs.update((address, topic) for address in settings.addresses for topic in settings.topic)
        self.listens = settings.listen
        self.overlaps = settings.offset_reset == "last_n"
        self.batch_size = settings.batch_size
        self.max_rejects = None if settings.ignore_invalid else 0
        self._reader: Reader | None = None
        self._has_ended = False
        self._started = 0

    @classmethod
    def settings_from_url(cls, url: SourceUrl, *, sampling: bool) -> dict[str, Any] | None:
        """There is no group, so no offset is committed. The samples start with each partition's latest messages."""
        if url.scheme != "kafka":
            return None
        if not (topic := unquote(url.rest.removeprefix("/"))):
            raise JobError("The URL names no topic. Write kafka://HOST:PORT/TOPIC.")
        settings: dict[str, Any] = {"servers": url.address, "topic": topic, "listen": True}
        if url.username:
            settings["sasl"] = {"username": url.username, "password": url.password}
        return settings | ({"offset_reset": "last_n", "last_count": _SAMPLED_OFFSETS} if sampling else {})

    def read(self, run: Run) -> Iterator[Batch | None]:
        limit, stalled = _STALL_TIMEOUTS * self.settings.timeout, 0.0
        with closing(self._follow(run)) as batches:
            since = time.monotonic()
            for batch in batches:
                # Time that the host spends on a slow sink is not Kafka's.
                stalled = 0 if batch is not None else stalled + time.monotonic() - since
                if stalled > limit and not self.listens:
                    raise PointsmithError(
                        f"Kafka has sent nothing for {limit:g} s: a broker is down, or the group is waiting for a "
                        "member. Nothing is lost: the next run goes on from here."
                    )
                yield from [None] if batch is None else self._unpacked(run, batch)
                since = time.monotonic()

    def _unpacked(self, run: Run, batch: Batch) -> Iterator[Batch]:
        return unpack_batch(
            batch,
            self.settings,
            self.job.limits,
            reads_bytes=run.reads_bytes(batch.topic),
            receipt_of=lambda _, stop: _receipt_at(batch, stop),
        )

    def _follow(self, run: Run) -> Generator[Batch | None, None, None]:
        from confluent_kafka import KafkaException

        from pointsmith_plugins.kafka_job.cluster import Cluster, partitions_of
        from pointsmith_plugins.kafka_job.plan import ReadBounds
        from pointsmith_plugins.kafka_job.reader import Outdated, Reader

        cluster = Cluster(self.settings)
        try:
            topics = cluster.connect()
            plan = ReadBounds(self.settings, run, topics, cluster.readable_ends(partitions_of(topics)))
        except KafkaException as error:
            raise cluster.failure(error) from None
        run.connected()
        alone = self.job.stateful and not self.settings.state_per_host
        while True:
            try:
                with closing(Reader(self.settings, run, cluster, plan, alone=alone)) as self._reader:
                    yield from self._reader.batches()
                self._has_ended, self._started = True, plan.started
                return
            except KafkaException as error:
                run.disconnected(f"{cluster.failure(error)} Trying again.")
                time.sleep(1)
            except Outdated:
                time.sleep(0.1)
            finally:
                self._reader = None
            # A client that knew a topic before it was re-created may never find its new leaders.
            cluster = Cluster(self.settings)
            yield None

    def watermark(self, run: Run) -> int:
        return self._reader.watermarks.lowest if self._reader else self._started

    def advance(self, run: Run, done: Sequence[Progress]) -> None:
        if not self.overlaps:
            run.positions.update({str(partition): position for partition, position in _reached(done).items()})
            if done and self.settings.uses_group and STORE_ID not in run.positions:
                run.positions[STORE_ID] = secrets.token_hex(8)

    def acknowledge(self, run: Run, done: Sequence[Progress]) -> None:
        if self._reader:
            self._reader.acknowledge(_reached(done))
        elif (run.from_start or self._has_ended) and done and self.settings.uses_group and not run.dry:
            from pointsmith_plugins.kafka_job.reader import commit_from_outside

            # The reader has gone by the time that a full refresh is whole, or that a slow sink has the last commit.
            commit_from_outside(self.settings, run, _reached(done))

    def caught_up(self, run: Run) -> bool:
        return self.overlaps or (self._reader is not None and self._reader.caught_up)

    def check(self) -> str:
        from confluent_kafka import KafkaException

        from pointsmith_plugins.kafka_job.cluster import Cluster, partitions_of
        from pointsmith_plugins.kafka_job.reader import look_at_group

        cluster = Cluster(self.settings)
        try:
            topics = cluster.connect()
            logs = cluster.logs(topics, partitions_of(topics))
            if self.settings.uses_group and logs:
                look_at_group(self.settings, list(logs))
        except KafkaException as error:
            raise cluster.failure(error) from None
        if not topics:
            return "signed in, and no topic matches yet"
        messages = sum(log.end - log.start for log in logs.values())
        return f"found {shorten(', '.join(topics), 200)}. Partitions: {len(logs):,}. Offsets: {messages:,}"

    def read_past(self, run: Run, wanted: Mapping[str, range]) -> Iterator[Batch | None]:
        from pointsmith_plugins.kafka_job.past import read_offsets

        with closing(read_offsets(self.settings, run, wanted)) as batches:
            for batch in batches:
                yield from [None] if batch is None else self._unpacked(run, batch)

    def cannot_read_again(self, run: Run) -> str | None:
        from confluent_kafka import KafkaException

        from pointsmith_plugins.kafka_job.cluster import Cluster, partitions_of

        if self.overlaps:
            return "`offset_reset: last_n` reads only the last messages"
        cluster = Cluster(self.settings)
        try:
            topics = cluster.connect()
            logs = cluster.logs(topics, [each for each in partitions_of(topics) if str(each) in run.positions])
        except KafkaException as error:
            raise cluster.failure(error) from None
        for partition, log in logs.items():
            position = Position(*run.positions[str(partition)])
            if not position.belongs_to(log.topic_id) or position.generation or position.offset > log.end:
                return f"{partition} was re-created or cut back after the job had read from it"
            if log.start:
                return f"Kafka has deleted the first {log.start:,} offsets of {partition}"
        return None


def _receipt_at(batch: Batch, stop: int) -> tuple[Partition, Position]:
    """The position that follows the batch's first `stop` messages."""
    partition, position = batch.receipt
    return partition, position if stop == len(batch) else position._replace(offset=batch.sequences[stop])


def _reached(done: Sequence[Progress]) -> dict[Partition, Position]:
    return dict(_receipt_at(progress.batch, progress.stop) for progress in done)

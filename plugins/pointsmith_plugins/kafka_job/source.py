"""The Kafka source. Offsets go to the store with their records, and to the group after them."""

import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from typing import TYPE_CHECKING

from pointsmith import Batch, JobContext, PointsmithError, Progress, Run, Source
from pointsmith_plugins.kafka_job.positions import Partition, Position
from pointsmith_plugins.kafka_job.settings import KafkaSettings

if TYPE_CHECKING:
    from pointsmith_plugins.kafka_job.reader import Reader

_STALL_TIMEOUTS = 6  # Long enough for a broker to restart, or for a group to give up on a crashed member.


class KafkaSource(Source[KafkaSettings]):
    def __init__(self, settings: KafkaSettings, job: JobContext) -> None:
        super().__init__(settings, job)
        self.listens = settings.listen
        self.overlaps = settings.offset_reset == "last_n"
        self.batch_size = settings.batch_size
        self.max_rejects = None if settings.ignore_invalid else 0
        self._reader: Reader | None = None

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
                yield batch
                since = time.monotonic()

    def _follow(self, run: Run) -> Generator[Batch | None, None, None]:
        from confluent_kafka import KafkaException

        from pointsmith_plugins.kafka_job.cluster import Cluster, partitions_of
        from pointsmith_plugins.kafka_job.plan import Plan
        from pointsmith_plugins.kafka_job.reader import Outdated, Reader

        cluster = Cluster(self.settings)
        try:
            topics = cluster.connect()
            plan = Plan(self.settings, run, topics, cluster.readable_ends(partitions_of(topics)))
        except KafkaException as error:
            raise cluster.failure(error) from None
        while True:
            try:
                with closing(Reader(self.settings, run, cluster, plan)) as self._reader:
                    yield from self._reader.batches()
                return
            except KafkaException as error:
                run.notice(f"{cluster.failure(error)} Trying again.")
                time.sleep(1)
            except Outdated:
                time.sleep(0.1)
            finally:
                self._reader = None
            # A client that knew a topic before it was re-created may never find its new leaders.
            cluster = Cluster(self.settings)
            yield None

    def advance(self, run: Run, done: Sequence[Progress]) -> None:
        if not self.overlaps:
            run.positions.update({str(partition): position for partition, position in _reached(done).items()})

    def acknowledge(self, run: Run, done: Sequence[Progress]) -> None:
        if self._reader:
            self._reader.acknowledge(_reached(done))


def _reached(done: Sequence[Progress]) -> dict[Partition, Position]:
    reached = {}
    for progress in done:
        batch = progress.batch
        partition, position = batch.receipt
        whole = progress.stop == len(batch)
        reached[partition] = position if whole else position._replace(offset=batch.sequences[progress.stop])
    return reached

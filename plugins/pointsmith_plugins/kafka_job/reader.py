"""One consumer's life: it takes partitions, reads them, and gives them back with their offsets committed."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import filterfalse, groupby
from threading import Thread
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from pointsmith import Batch, PointsmithError, Run
from pointsmith.kit import shorten
from pointsmith_plugins.kafka_job.cluster import Cluster, Topic, client, partitions_of
from pointsmith_plugins.kafka_job.cursor import Cursor, Fetched, last_epoch
from pointsmith_plugins.kafka_job.cuts import find_cuts
from pointsmith_plugins.kafka_job.plan import ReadBounds
from pointsmith_plugins.kafka_job.positions import STORE_ID, Partition, Position
from pointsmith_plugins.kafka_job.settings import KafkaSettings
from pointsmith_plugins.kafka_job.watermarks import Watermarks

_MESSAGES, _WAIT_SECONDS, _SURVEY_SECONDS = 10_000, 0.1, 2.0
_SILENT_SECONDS = 15.0
_MEMBERSHIP = {
    # A crashed host's partitions stand still for this long.
    "session.timeout.ms": 10_000,
    "heartbeat.interval.ms": 1000,
}
FETCHING = {
    # What is fetched ahead bounds the memory. The stock pause of a second when that is full would starve the workers.
    "queued.max.messages.kbytes": 16_384,
    "fetch.queue.backoff.ms": 10,
    "fetch.wait.max.ms": 200,
}
# librdkafka gets over these by itself. After some others it skips messages, so any other ends the run.
PASSING = {
    KafkaError._MAX_POLL_EXCEEDED,
    KafkaError._TIMED_OUT,
    KafkaError._TRANSPORT,
    KafkaError._UNKNOWN_PARTITION,
    KafkaError._UNKNOWN_TOPIC,
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError.NOT_COORDINATOR,
    KafkaError.REQUEST_TIMED_OUT,
    KafkaError.UNKNOWN_TOPIC_ID,
    KafkaError.UNKNOWN_TOPIC_OR_PART,
}


class Outdated(Exception):
    """The topics or their logs are not as this reader took them to be. A new one looks again."""


def _as_offsets(run: Run, positions: dict[Partition, Position]) -> list[TopicPartition]:
    store_id = run.positions.get(STORE_ID, "")
    return [TopicPartition(*each, at.offset, at.metadata(store_id), at.epoch) for each, at in positions.items()]


def _outside_group(settings: KafkaSettings) -> closing[Consumer]:
    """A consumer that never joins."""
    return closing(
        client(Consumer, settings.connection() | {"group.id": settings.group_id, "enable.auto.commit": False})
    )


def look_at_group(settings: KafkaSettings, partitions: list[Partition]) -> None:
    """Raises an error if this user may not read the group's offsets."""
    with _outside_group(settings) as consumer:
        try:
            consumer.committed([TopicPartition(*each) for each in partitions], settings.timeout)
        except KafkaException as error:
            raise PointsmithError(
                f"Cannot read the offsets of the group {settings.group_id!r}: {error.args[0].str()}. "
                "Check `group_id`, and that this user has Read on that group."
            ) from None


def commit_from_outside(settings: KafkaSettings, run: Run, positions: dict[Partition, Position]) -> None:
    """Moves the group's offsets without joining it."""
    with _outside_group(settings) as consumer:
        try:
            consumer.commit(offsets=_as_offsets(run, positions), asynchronous=False)
        except KafkaException as error:
            run.notice(f"The group did not take the offsets ({error.args[0].str()}). They are safe in the journal.")


class Reader:
    def __init__(self, settings: KafkaSettings, run: Run, cluster: Cluster, plan: ReadBounds, *, alone: bool) -> None:
        """With `alone`, no other host may read any of the group's messages."""
        self._settings = settings
        self._run = run
        self._cluster = cluster
        self._plan = plan
        self._topics = cluster.topics(settings.timeout)
        self._surveyed = self._answered = time.monotonic()
        self._outage: str | None = None
        self._cursors: dict[Partition, Cursor] = {}
        self.watermarks = Watermarks(self._cursors, plan.started)
        self._starts: dict[Partition, Position] = {}
        """Where each partition was taken over. The group's offset was no further."""
        self._acknowledged: dict[Partition, Position] = {}
        self._assigned = False
        self._failure: BaseException | None = None
        self._troubles: set[int] = set()
        self._notices: list[str] = []
        self._closed = False

        self._uses_group = settings.uses_group
        self._commits = self._uses_group and not run.dry
        # A member gets only its share, and a full load needs every partition.
        self._member = self._commits and (settings.listen or not run.from_start)
        new_protocol = settings.properties.get("group.protocol") == "consumer"
        self._alone = alone and self._member
        self._sharing_since: float | None = None
        # Under the new protocol, this host's own crashed run stays a member beside it for most of a minute.
        self._sharing_limit = settings.timeout + (60 if new_protocol else 0)
        strategy = str(settings.properties.get("partition.assignment.strategy"))
        self._incremental = self._member and (new_protocol or "cooperative" in strategy)
        own = {
            "group.id": settings.group_id or "pointsmith",  # librdkafka wants one even where it is never joined.
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "auto.offset.reset": "error",
            "error_cb": self._on_error,
            "on_commit": self._on_commit,
        }
        self._consumer = client(
            Consumer, ({} if new_protocol else _MEMBERSHIP) | FETCHING | settings.connection() | own
        )

    def batches(self) -> Iterator[Batch | None]:
        """Raises `Outdated` or `KafkaException` where a new reader can do better."""
        if not self._member:
            self._take(partitions_of(self._topics))
        elif self._topics:
            self._refuse_other_hosts()  # Before joining, which would disturb them.
            revoke = self._callback(self._give_up)
            self._consumer.subscribe(list(self._topics), self._callback(self._take), revoke, revoke)
        count = min(_MESSAGES, self._settings.batch_size or _MESSAGES)
        while True:
            # A rebalance comes in here, when all that was consumed before has been yielded.
            messages = self._consumer.consume(count, _WAIT_SECONDS)
            self._pass_on_notices()
            if self._failure:
                raise self._failure
            self._survey()
            by_partition = self._sort(messages)
            if self._waits_to_be_alone():
                yield None
                continue
            yield from self._confirm(by_partition)
            for partition, cursor in self._cursors.items():
                if partition in by_partition or not cursor.announced:
                    batch = cursor.take(by_partition[partition], self._settings, self._run)
                    self.watermarks.taken(cursor, by_partition[partition], batch)
                    if cursor.finished:
                        self._consumer.pause([TopicPartition(*partition)])
                    if batch is not None:
                        yield batch
            if any(each.ends_at_cut and each.finished for each in self._cursors.values()):
                raise Outdated
            self._plan.report_progress()
            if not self._settings.listen and self._assigned and all(each.finished for each in self._cursors.values()):
                break
            if len(messages) < count:
                self.watermarks.drained()
                yield None
        if others := len(partitions_of(self._topics)) - len(self._cursors):
            self._run.notice(f"Other members of the group {self._settings.group_id!r} hold {others} of the partitions.")

    @property
    def caught_up(self) -> bool:
        return self._assigned and all(map(self._plan.has_stored_backlog, self._cursors))

    def acknowledge(self, positions: dict[Partition, Position]) -> None:
        """After a sink's outage these may be old, and another host may have moved the group past them meanwhile."""
        held = {
            partition: position
            for partition, position in positions.items()
            if partition in self._cursors and position.follows(self._starts[partition])
        }
        if self._commits and held:
            self._acknowledged |= held
            self._commit(held)

    def close(self) -> None:
        try:
            self._give_up(list(self._cursors))
        finally:
            self._closed = True
            # Closing waits for the commits, and so for as long as the broker is down. The run must be able to stop.
            closer = Thread(target=self._consumer.close, daemon=True)
            closer.start()
            closer.join(self._settings.timeout)
            if closer.is_alive():
                self._tell(KafkaError._TIMED_OUT, "The group has not answered. The offsets are safe in the journal.")
            self._pass_on_notices()

    def _take(self, partitions: list[Partition]) -> None:
        self._check_topics(self._cluster.topics(self._settings.timeout))
        self._refuse_other_hosts()
        taken = self._plan.cursors(self._cluster.logs(self._topics, partitions), self._committed(partitions))
        assign = self._consumer.incremental_assign if self._incremental else self._consumer.assign
        assign([TopicPartition(*partition, cursor.position.offset) for partition, cursor in taken.items()])
        self._cursors |= taken
        self._starts |= {partition: cursor.position for partition, cursor in taken.items()}
        self._assigned = True
        if self._settings.listen:
            self._run.notice(f"Listening to {shorten(', '.join(map(str, self._cursors)), 200) or 'no partition yet'}.")

    def _committed(self, partitions: list[Partition]) -> dict[Partition, TopicPartition]:
        if not (partitions and self._uses_group):
            return {}
        commits = self._consumer.committed([TopicPartition(*each) for each in partitions], self._settings.timeout)
        for commit in commits:
            if commit.error:
                raise KafkaException(commit.error)
        return {Partition(commit.topic, commit.partition): commit for commit in commits}

    def _refuse_other_hosts(self) -> None:
        if not self._alone:
            return
        for partition, commit in self._committed(partitions_of(self._topics)).items():
            if self._plan.read_elsewhere(partition, self._topics[partition.topic].id, commit):
                raise self._shared(f"another host or store has read {partition} for")

    def _waits_to_be_alone(self) -> bool:
        """Another host that joins is refused and leaves. Until then nothing is read, so no total is partial."""
        if not self._alone:
            return False
        if len(self._cursors) == len(partitions_of(self._topics)):
            if self._sharing_since is not None:
                raise Outdated  # What was fetched meanwhile was dropped.
            return False
        if self._assigned:
            self._sharing_since = self._sharing_since or time.monotonic()
            if time.monotonic() - self._sharing_since > self._sharing_limit:
                raise self._shared("other members hold partitions of")
        return self._assigned or self._sharing_since is not None

    def _shared(self, how: str) -> PointsmithError:
        return PointsmithError(
            f"This job keeps state, and {how} the group {self._settings.group_id!r}. State stays in one host's store, "
            "so it would cover only some of the messages. Run the job on one host: `run --full-refresh` builds its "
            "state from the topic again. If state for each host is what you want, set `state_per_host: true` on the "
            "source."
        )

    def _give_up(self, partitions: list[Partition]) -> None:
        try:
            self._run.commit()
        finally:
            for partition in partitions:
                self._cursors.pop(partition, None)
                self.watermarks.forget(partition)
            self._assigned = bool(self._cursors)
            if stored := {each: self._acknowledged.pop(each) for each in partitions if each in self._acknowledged}:
                # Again, in case the group refused them before.
                self._commit(stored)

    def _commit(self, positions: dict[Partition, Position]) -> None:
        """librdkafka lets go of no partition while a commit is unanswered, so there is no need to wait here."""
        self._consumer.commit(offsets=_as_offsets(self._run, positions), asynchronous=True)

    def _callback(self, action: Callable[[list[Partition]], None]) -> Callable[[Any, list[TopicPartition]], None]:
        """An error must not pass through librdkafka, which would be left in the middle of a rebalance."""

        def call(_: Any, partitions: list[TopicPartition]) -> None:
            try:
                if not self._closed:
                    action([Partition(each.topic, each.partition) for each in partitions])
            except BaseException as error:
                self._failure = self._failure or error

        return call

    def _confirm(self, by_partition: dict[tuple[str, int], Fetched]) -> Iterator[None]:
        """librdkafka may read on into a re-created topic or a cut log without a word, so each poll's messages wait."""
        topics = {name: self._topics[name] for (name, _), fetched in by_partition.items() if fetched.messages}
        newly_led = {
            partition: cursor.position
            for partition, cursor in self._cursors.items()
            if partition in by_partition and last_epoch(by_partition[partition].messages) > cursor.position.epoch
        }
        while True:
            try:
                if self._cluster.recreated(topics, self._settings.timeout):
                    raise Outdated
                if newly_led and find_cuts(self._settings, newly_led, self._cluster.logs(self._topics, newly_led)):
                    raise Outdated
                return
            except KafkaException as error:
                self._on_error(KafkaError(KafkaError._ALL_BROKERS_DOWN, error.args[0].str()))
                self._pass_on_notices()
            time.sleep(_WAIT_SECONDS)
            yield None

    def _survey(self) -> None:
        """Looks for new topics and partitions, and tells the host how the source stands."""
        if time.monotonic() - self._surveyed >= _SURVEY_SECONDS:
            try:
                self._check_topics(self._cluster.topics(_SURVEY_SECONDS))
                if self.watermarks.doubtful:
                    self.watermarks.confirm(self._cluster.readable_ends(list(self.watermarks.doubtful)))
            except KafkaException as error:
                self.watermarks.doubt()
                # The consumer gets over an outage by itself. It notices only a broker that hangs up, though.
                if time.monotonic() - self._answered >= min(self._settings.timeout, _SILENT_SECONDS):
                    self._outage = self._outage or f"{self._cluster.failure(error)} Trying again."
            else:
                self._troubles.clear()
                self._answered, self._outage = time.monotonic(), None
                self._run.connected()
                self._run.lag(sum(map(self._lag, self._cursors.values())))
            self._surveyed = time.monotonic()

    def _lag(self, cursor: Cursor) -> int:
        """As of the partition's last fetch."""
        _, end = self._consumer.get_watermark_offsets(TopicPartition(*cursor.partition), cached=True)
        return max(0, end - cursor.position.offset)

    def _check_topics(self, topics: dict[str, Topic]) -> None:
        if topics.items() - self._topics.items():
            raise Outdated

    def _sort(self, messages: list[Any]) -> dict[tuple[str, int], Fetched]:
        """They come in long runs from one partition, which `groupby` finds with no Python step for each message."""
        by_partition: dict[Any, Fetched] = defaultdict(Fetched)
        for topic, of_topic in groupby(filterfalse(Message.error, messages), Message.topic):
            for number, of_partition in groupby(of_topic, Message.partition):
                by_partition[topic, number].messages += of_partition
        for event in filter(Message.error, messages):
            error: Any = event.error()
            if error.code() == KafkaError._PARTITION_EOF:
                fetched = by_partition[event.topic(), event.partition()]
                fetched.log_end, fetched.at_end = event.offset(), True
            elif error.code() == KafkaError._AUTO_OFFSET_RESET:
                raise Outdated
            elif error.code() in PASSING:
                self._tell(error.code(), f"Kafka: {error.str()}. Trying again.")
            elif self._uses_group or error.code() != KafkaError.GROUP_AUTHORIZATION_FAILED:
                raise PointsmithError(f"Kafka: {error.str()}. Nothing is lost: the next run goes on from here.")
        return by_partition

    def _on_error(self, error: KafkaError) -> None:
        if error.fatal():
            self._failure = self._failure or PointsmithError(f"Kafka: {error.str()}.")
        elif error.code() in (KafkaError._ALL_BROKERS_DOWN, KafkaError._AUTHENTICATION, KafkaError._SSL):
            self.watermarks.doubt()
            self._outage = self._outage or f"Kafka is not available: {error.str()}. Trying again."

    def _on_commit(self, error: KafkaError | None, partitions: list[TopicPartition]) -> None:
        if error := error or next((each.error for each in partitions if each.error), None):
            self._tell(
                error.code(), f"The group did not take the offsets ({error.str()}). They are safe in the journal."
            )

    def _tell(self, code: int, text: str) -> None:
        """Once for each outage. The text waits for the run's thread, since the closing one calls back too."""
        if code not in self._troubles:
            self._troubles.add(code)
            self._notices.append(text)

    def _pass_on_notices(self) -> None:
        if self._outage and not self._closed:
            self._run.disconnected(self._outage)
        while self._notices:
            self._run.notice(self._notices.pop(0))

"""Asks the brokers about topics and offsets, and puts their failures into words."""

import time
from collections.abc import Callable, Collection
from typing import Any, NamedTuple, TypeVar

from confluent_kafka import IsolationLevel, KafkaError, KafkaException, TopicCollection, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]

from pointsmith import JobError, PointsmithError, Unavailable
from pointsmith.kit import did_you_mean
from pointsmith_plugins.kafka_job.positions import Log, Partition, known_epoch
from pointsmith_plugins.kafka_job.settings import Connection, KafkaSettings, selects

C = TypeVar("C")
T = TypeVar("T")

_NO_ID = "A" * 22


class Topic(NamedTuple):
    id: str
    partitions: int


def partitions_of(topics: dict[str, Topic]) -> list[Partition]:
    return [Partition(name, number) for name, topic in topics.items() for number in range(topic.partitions)]


def client(kind: Callable[[dict[str, Any]], C], config: dict[str, Any]) -> C:
    try:
        return kind(config)
    except KafkaException as error:
        raise JobError(f"The Kafka client refused its settings: {error.args[0].str()}") from None


class Brokers:
    def __init__(self, settings: Connection) -> None:
        self._connection = settings
        self._errors: dict[int, str] = {}
        errors = self._errors  # A callback that held `self` would keep the client's threads alive after the run.
        config = settings.connection() | {"error_cb": lambda error: errors.update({error.code(): error.str()})}
        self._admin = client(AdminClient, config)

    def greet(self) -> str:
        """Signs in, and says what it found."""
        found = self._patiently(lambda timeout: self._admin.list_topics(timeout=timeout))
        return f"signed in to Kafka at {self._servers}. Brokers: {len(found.brokers):,}. Topics: {len(found.topics):,}"

    def failure(self, error: KafkaException) -> PointsmithError:
        """A request only ever times out. Why it did comes apart from it, in what the connections report."""
        self._admin.poll(0)
        if reason := self._errors.get(KafkaError._AUTHENTICATION):
            return PointsmithError(f"Kafka at {self._servers} refused the sign-in: {reason}. Check `sasl`.")
        if reason := self._errors.get(KafkaError._SSL):
            return PointsmithError(f"TLS with Kafka at {self._servers} failed: {reason}. Check `tls`.")
        reason = self._errors.get(KafkaError._RESOLVE) or self._errors.get(KafkaError._TRANSPORT)
        return Unavailable(
            f"Cannot reach Kafka at {self._servers}: {reason or error.args[0].str()}. "
            "Check `servers`, the addresses that the brokers advertise, and whether they need `tls` or `sasl`."
        )

    @property
    def _servers(self) -> str:
        return ", ".join(self._connection.servers)

    def _patiently(self, ask: Callable[[float], T]) -> T:
        """In short tries, so that a refused password shows before the timeout."""
        deadline, patience = time.monotonic() + self._connection.timeout, 0.5
        while True:
            try:
                return ask(patience)
            except KafkaException as error:
                left = deadline - time.monotonic()
                failure = self.failure(error)
                if left <= 0 or KafkaError._AUTHENTICATION in self._errors:
                    raise failure from None
                time.sleep(0.05)
                patience = min(2 * patience, left)


class Cluster(Brokers):
    """As the source sees it. Its questions raise `KafkaException` when there is no answer."""

    def __init__(self, settings: KafkaSettings) -> None:
        super().__init__(settings)
        self._settings = settings

    def connect(self) -> dict[str, Topic]:
        """The topics to read. An unreachable cluster, a refused password or an unknown topic ends the run."""
        settings, topics = self._settings, self._patiently(self.topics)
        for wanted in settings.topic:
            # A listener may wait for a pattern's first topic.
            if not any(selects(wanted, name) for name in topics) and not (settings.listen and wanted[0] == "^"):
                hint = did_you_mean(wanted, self._admin.list_topics(timeout=settings.timeout).topics)
                raise PointsmithError(
                    f"Kafka at {self._servers} has no topic {'that matches ' if wanted[0] == '^' else ''}{wanted!r}."
                    + (hint or " Check `topic`, and that this user may read it.")
                )
        return topics

    def topics(self, timeout: float) -> dict[str, Topic]:
        """Those of the job's topics that exist now."""
        wanted = self._settings.topic
        self._admin.poll(0)
        questions: list[Any] = [None] if any(each[0] == "^" for each in wanted) else wanted
        answers = [self._admin.list_topics(name, timeout=timeout) for name in questions]
        self._errors.clear()
        sizes = {}
        for name, topic in sorted({name: each for answer in answers for name, each in answer.topics.items()}.items()):
            if topic.error and topic.error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
                raise PointsmithError(f"This user may not read the Kafka topic {name!r}. Ask for Read on it.")
            if topic.partitions and any(selects(each, name) for each in wanted):
                sizes[name] = len(topic.partitions)
        ids = {}
        # The ids come from the controller, which some stand-ins for Kafka do not have.
        if sizes and answers[0].controller_id in answers[0].brokers:
            futures = self._admin.describe_topics(TopicCollection(list(sizes)), request_timeout=timeout)
            ids = {name: str(future.result().topic_id).replace(_NO_ID, "") for name, future in futures.items()}
        return {name: Topic(ids.get(name, ""), size) for name, size in sizes.items()}

    def recreated(self, topics: dict[str, Topic], timeout: float) -> bool:
        """Whether one of these topics has another id by now. One that is only deleted has not."""
        names = [name for name, topic in topics.items() if topic.id]
        futures = self._admin.describe_topics(TopicCollection(names), request_timeout=timeout) if names else {}
        for name, future in futures.items():
            try:
                if str(future.result().topic_id) != topics[name].id:
                    return True
            except KafkaException as error:
                if error.args[0].code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
                    raise
        return False

    def logs(self, topics: dict[str, Topic], partitions: Collection[Partition]) -> dict[Partition, Log]:
        starts = self._offsets(partitions, "earliest", IsolationLevel.READ_UNCOMMITTED)
        ends = self._offsets(partitions, "latest", IsolationLevel.READ_UNCOMMITTED)
        return {
            each: Log(topics[each.topic].id, starts[each].offset, end.offset, known_epoch(end.leader_epoch))
            for each, end in ends.items()
        }

    def readable_ends(self, partitions: Collection[Partition]) -> dict[Partition, int]:
        """A reader cannot pass the start of a transaction that is still open."""
        level = str(self._settings.properties.get("isolation.level", "read_committed"))
        ends = self._offsets(partitions, "latest", IsolationLevel[level.upper()])
        return {partition: end.offset for partition, end in ends.items()}

    def _offsets(self, partitions: Collection[Partition], which: str, level: IsolationLevel) -> dict[Partition, Any]:
        if not partitions:
            return {}
        questions = {TopicPartition(*each): getattr(OffsetSpec, which)() for each in partitions}
        futures = self._admin.list_offsets(questions, isolation_level=level, request_timeout=self._settings.timeout)
        return {Partition(each.topic, each.partition): future.result() for each, future in futures.items()}

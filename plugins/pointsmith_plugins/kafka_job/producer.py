"""An idempotent producer that waits for each message's fate."""

from collections.abc import Sequence
from functools import partial

from confluent_kafka import KafkaError, KafkaException, Producer

from pointsmith import Unavailable
from pointsmith.kit.publishing import ID_HEADER, Outgoing
from pointsmith_plugins.kafka_job.cluster import Brokers, client
from pointsmith_plugins.kafka_job.settings import KafkaSinkSettings

_NO_TOPIC = "Kafka has no such topic. Create it"
_REFUSALS = {
    KafkaError._UNKNOWN_TOPIC: _NO_TOPIC,
    KafkaError.UNKNOWN_TOPIC_OR_PART: _NO_TOPIC,
    KafkaError.TOPIC_EXCEPTION: "Kafka takes no messages for a topic of that name",
    KafkaError.TOPIC_AUTHORIZATION_FAILED: "this user may not write to that topic",
}
_OF_A_REQUEST = {
    KafkaError.MSG_SIZE_TOO_LARGE: "the message is larger than the topic or the client's message.max.bytes allows",
    KafkaError.RECORD_LIST_TOO_LARGE: "the message is larger than the topic's segments",
    KafkaError.INVALID_RECORD: "Kafka found the message invalid. A compacted topic needs a key",
    KafkaError._INVALID_DIFFERENT_RECORD: "Kafka found the message invalid",
}
"""One message may cost all those that were sent with it."""


class Sender:
    def __init__(self, settings: KafkaSinkSettings) -> None:
        """Signs in first, since a producer tells of a refused password only by timing out."""
        Brokers(settings).greet()
        self._servers = ", ".join(settings.servers)
        milliseconds = round(settings.timeout * 1000)
        defaults = {
            "allow.auto.create.topics": True,  # If the brokers allow it too.
            "partitioner": "murmur2_random",  # A key goes where a Java producer would put it.
            "message.timeout.ms": max(2 * milliseconds, 100),
            "topic.metadata.propagation.max.ms": milliseconds,
            "topic.metadata.refresh.interval.ms": 30_000,
            "enable.idempotence": True,
        }
        self._producer = client(Producer, settings.connection() | defaults | settings.properties)

    def send(self, batch: Sequence[Outgoing]) -> dict[int, str]:
        """Returns why Kafka refused some, by their place."""
        refused = {}
        for place, error in sorted(self._errors(batch).items()):
            if error.code() in _OF_A_REQUEST and len(batch) > 1:
                if alone := self.send([batch[place]]):
                    refused[place] = alone[0]
            elif reason := (_REFUSALS | _OF_A_REQUEST).get(error.code()):
                refused[place] = reason
            else:
                raise Unavailable(f"Kafka at {self._servers} did not take a message: {error.str()}.")
        return refused

    def close(self) -> None:
        self._producer.purge()
        self._producer.flush(0)

    def _errors(self, batch: Sequence[Outgoing]) -> dict[int, KafkaError]:
        errors: dict[int, KafkaError] = {}

        def note(place: int, error: KafkaError | None, _: object) -> None:
            if error:
                errors[place] = error

        try:
            for place, message in enumerate(batch):
                if error := self._produce(message, partial(note, place)):
                    errors[place] = error
            self._producer.flush()  # message.timeout.ms bounds it.
        except KafkaException as error:
            raise Unavailable(f"The producer for Kafka at {self._servers} failed: {error.args[0].str()}.") from None
        return errors

    def _produce(self, message: Outgoing, on_delivery: partial[None]) -> KafkaError | None:
        headers: dict[str, str | bytes | None] = {**message.headers, ID_HEADER: message.id}
        if any("\0" in name for name in headers):
            return KafkaError(KafkaError._INVALID_DIFFERENT_RECORD)
        while True:
            try:
                self._producer.produce(
                    message.to, message.payload, message.key, headers=headers, on_delivery=on_delivery
                )
            except BufferError:
                if not len(self._producer):
                    return KafkaError(KafkaError.MSG_SIZE_TOO_LARGE)
                self._producer.flush()
            except KafkaException as error:
                failure: KafkaError = error.args[0]
                return failure
            else:
                return None

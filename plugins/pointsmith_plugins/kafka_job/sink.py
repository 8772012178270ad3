"""The Kafka sink. A commit leaves the journal once all in-sync replicas have each of its messages."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from pointsmith.kit import shorten
from pointsmith.kit.publishing import BrokerSink, Failure, Outgoing
from pointsmith_plugins.kafka_job.settings import TOPIC_NAME, KafkaSinkSettings, selects

if TYPE_CHECKING:
    from pointsmith_plugins.kafka_job.producer import Sender

_LONGEST_NAME = 249


class KafkaSink(BrokerSink[KafkaSinkSettings]):
    _sender: "Sender | None" = None

    def feeds_source(self, topic: str) -> bool:
        return any(selects(wanted, topic) for wanted in self._sources_topics)

    def check_topic(self, topic: str) -> None:
        if not TOPIC_NAME.fullmatch(topic) or len(topic) > _LONGEST_NAME or topic in (".", ".."):
            raise ValueError(
                f"{shorten(repr(topic))} cannot name a Kafka topic, which has up to {_LONGEST_NAME} letters, digits, "
                "dots, hyphens and underscores"
            )
        super().check_topic(topic)

    def check(self) -> str:
        """Only a message would show whether this user may write."""
        from pointsmith_plugins.kafka_job.cluster import Brokers

        return Brokers(self.settings).greet()

    def begin(self) -> None:
        self._connected()

    def send(self, batch: Sequence[Outgoing]) -> Failure | None:
        try:
            refused = self._connected().send(batch)
        except BaseException:
            self.close()  # A producer that has lost a message cannot keep the order of the next ones.
            raise
        return Failure(items=refused) if refused else None

    def close(self) -> None:
        sender, self._sender = self._sender, None
        if sender:
            sender.close()

    @cached_property
    def _sources_topics(self) -> list[str]:
        return [wanted for address, wanted in self.job.inputs if address in self.settings.addresses]

    def _connected(self) -> "Sender":
        from pointsmith_plugins.kafka_job.producer import Sender

        self._sender = self._sender or Sender(self.settings)
        return self._sender

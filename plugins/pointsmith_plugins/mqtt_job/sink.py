"""The MQTT sink. A commit leaves the journal once the broker has acknowledged each of its messages."""

from collections.abc import Sequence
from contextlib import closing
from typing import TYPE_CHECKING

from pointsmith import JobContext, JobError
from pointsmith.kit.publishing import BrokerSink, Failure, Outgoing
from pointsmith_plugins.mqtt_job.filters import overlap
from pointsmith_plugins.mqtt_job.settings import MqttSinkSettings, new_client_id

if TYPE_CHECKING:
    from pointsmith_plugins.mqtt_job.publisher import Publisher

_MOST_LEVELS = 200  # Mosquitto hangs up at more.


class MqttSink(BrokerSink[MqttSinkSettings]):
    _connection: "Publisher | None" = None

    def __init__(self, settings: MqttSinkSettings, job: JobContext) -> None:
        super().__init__(settings, job)
        self._refused: dict[str, str] = {}
        """It outlasts a connection, since a broker may hang up right after a refusal."""
        if settings.client_id and settings.session(settings.client_id) in job.inputs:
            raise JobError("the source has this `client_id` too, and they would disconnect each other. Set another.")

    def feeds_source(self, topic: str) -> bool:
        server = self.settings.server
        return any(address == server and overlap(wanted, topic) for address, wanted in self.job.inputs)

    def check_topic(self, topic: str) -> None:
        super().check_topic(topic)
        if topic.count("/") >= _MOST_LEVELS:
            raise ValueError(f"the topic has more than {_MOST_LEVELS} levels")

    def check(self) -> str:
        """With a client id of its own. Only a message would show whether this user may publish."""
        with closing(self._connect(new_client_id())) as connection:
            return f"signed in to the {connection.broker}"

    def begin(self) -> None:
        self._connected()

    def send(self, batch: Sequence[Outgoing]) -> Failure | None:
        try:
            self._connected().publish(batch, self._refused, retain=self.settings.retain)
        except BaseException:
            self.close()
            raise
        refused = {place: self._refused[each.id] for place, each in enumerate(batch) if each.id in self._refused}
        self._refused = {}
        return Failure(items=refused) if refused else None

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()

    def _connected(self) -> "Publisher":
        if not (self._connection and self._connection.is_usable):
            self.close()
            self._connection = self._connect(self.settings.client_id or new_client_id())
        return self._connection

    def _connect(self, client_id: str) -> "Publisher":
        from pointsmith_plugins.mqtt_job.publisher import Publisher

        connection = Publisher(self.settings, client_id)
        try:
            connection.open()
        except BaseException:
            connection.close()
            raise
        return connection

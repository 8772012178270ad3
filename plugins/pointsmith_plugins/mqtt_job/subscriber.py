"""A connection that receives messages. A message can be acknowledged only through the one that delivered it."""

import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

from paho.mqtt.client import Client
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from pointsmith import PointsmithError, Presence
from pointsmith.kit import clock
from pointsmith_plugins.mqtt_job.connection import TURN_SECONDS, Connection, Disconnected
from pointsmith_plugins.mqtt_job.packets import PUBLISH, Received, read_publish
from pointsmith_plugins.mqtt_job.settings import Broker

_MOST_MESSAGES, _MOST_BYTES = 5_000, 2**20
_SMALL_WINDOW = 10
_IDLE_SECONDS, _IDLE_TURN_SECONDS = 0.2, 0.5
"""After a silence, it waits longer for a first message, which saves an idle listener's processor time."""

_ANNOUNCE_SECONDS = 1.0
"""Two hosts with one name would otherwise correct each other as fast as they can."""


class Subscriber(Connection):
    _OWN_PACKET = PUBLISH

    def __init__(
        self, settings: Broker, client_id: str, session_expiry: float | None = None, presence: Presence | None = None
    ) -> None:
        super().__init__(settings, client_id, session_expiry)
        self._messages: list[Received] = []
        self._bytes = 0
        self._last_message = time.monotonic()
        self._asked: dict[int | None, str] = {}
        """The filters that await an answer, by their request."""
        self._granted: dict[str, ReasonCode] = {}
        self._in_flight = self._most_in_flight = 0
        self._client.on_subscribe = self._on_subscribe
        self._presence, self._opened = presence, clock()
        self._announced: float | None = None
        self._is_contradicted = self._hides_presence = False
        if presence:
            self._client.will_set(presence.topic, presence.payload(False, self._opened), qos=1, retain=True)

    @property
    def has_identifiers(self) -> bool:
        """Whether the broker says which subscriptions a message is for."""
        return self.is_version_5 and bool(self.offered("SubscriptionIdentifierAvailable", 1))

    def subscribe(self, filters: Mapping[str, int | None], qos: int, *, instead_of: list[str]) -> None:
        """To each filter, with its identifier.

        Go on to `receive` until `subscribed`: a broker may send a session's whole backlog before it answers.
        """
        for topic, identifier in filters.items():
            properties = None
            if identifier and self.has_identifiers:
                properties = Properties(PacketTypes.SUBSCRIBE)  # type: ignore[no-untyped-call]
                properties.SubscriptionIdentifier = identifier
            self._asked[self._client.subscribe(topic, qos, properties=properties)[1]] = topic
        if instead_of:  # Afterwards, so that a topic which both take is never without a subscription.
            self._client.unsubscribe(instead_of)

    @property
    def subscribed(self) -> bool:
        return not self._asked

    def granted_less_than(self, qos: int) -> list[str]:
        """The filters with a lower QoS. One that was refused is an error."""
        for topic, answer in self._granted.items():
            if answer.is_failure:
                raise PointsmithError(
                    f"The {self.broker} refused the subscription to {topic!r}: {answer}. Check this user's rights."
                )
        return [topic for topic, answer in self._granted.items() if answer.value < qos]

    def announce(self, is_subscribed: Callable[[str], object]) -> None:
        """Says that the job is online, if it has a presence. It watches that topic, to correct what others say."""
        if self._presence:
            if not is_subscribed(self._presence.topic):
                self._hides_presence = True
                self._client.subscribe(self._presence.topic, 0)
            self._say(online=True)

    def send(self, topic: str, payload: bytes) -> None:
        with suppress(ValueError):  # A topic that MQTT does not allow.
            self._client.publish(topic, payload)

    def close(self) -> None:
        if self._announced is not None:  # The broker drops the will at a clean end.
            self._say(online=False)
        super().close()

    def receive(self) -> list[Received]:
        """The messages of a tenth of a second, or of less if the broker may be waiting for their acknowledgement."""
        if self._is_contradicted and self._announced and time.monotonic() - self._announced >= _ANNOUNCE_SECONDS:
            self._say(online=True)
        is_idle = time.monotonic() - self._last_message > _IDLE_SECONDS
        deadline = time.monotonic() + (_IDLE_TURN_SECONDS if is_idle else TURN_SECONDS)
        while len(self._messages) < _MOST_MESSAGES and self._bytes < _MOST_BYTES:
            if (left := deadline - time.monotonic()) <= 0 and not self._client.buffer.has_packet:
                break
            is_urgent, had_messages = self._may_be_waiting(), bool(self._messages)
            try:
                if not self.turn(0 if is_urgent else left, awaits_answer=not self.subscribed) and is_urgent:
                    break
            except Disconnected:
                # What came with QoS 0 will not come again. The next call finds the connection closed.
                if not self._messages:
                    raise
                break
            if self._messages and not had_messages:
                self._last_message = time.monotonic()
                deadline = self._last_message + TURN_SECONDS
        messages, self._messages, self._bytes = self._messages, [], 0
        return messages

    def acknowledge(self, messages: Iterable[Received]) -> None:
        """With the next `keep_alive` or `receive`. If the connection is lost, the broker sends them again."""
        for message in messages:
            if message.acknowledgement:
                self._client.buffer.send(message.acknowledgement)
                self._in_flight -= 1

    def _say(self, *, online: bool) -> None:
        assert self._presence
        self._client.publish(self._presence.topic, self._presence.payload(online, self._opened), qos=1, retain=True)
        self._announced, self._is_contradicted = time.monotonic(), False

    def _may_be_waiting(self) -> bool:
        """A broker whose window is full sends no more, and does not say so.

        The window is at least the most that it has had in flight, so with fewer it is not full. While that figure is
        small, it may only show how promptly a trickle was acknowledged: a tenth of the time goes to finding out.
        """
        if not self._messages or not self._in_flight or self._in_flight < self._most_in_flight:
            return False
        return self._in_flight >= _SMALL_WINDOW or time.monotonic() % 1 >= TURN_SECONDS

    def _on_subscribe(self, _client: Client, _data: Any, request: int, reasons: list[ReasonCode], _: Any) -> None:
        if topic := self._asked.pop(request, None):
            self._granted[topic] = reasons[0]

    def _take(self, flags: int, body: bytes) -> None:
        message = read_publish(flags, body, is_version_5=self.is_version_5)
        if self._presence and message.topic == self._presence.topic:
            self._is_contradicted = message.payload != self._presence.payload(True, self._opened)
            if self._hides_presence and not message.acknowledgement:
                return
        self._messages.append(message)
        self._bytes += len(body)
        self._in_flight += bool(message.acknowledgement)
        self._most_in_flight = max(self._most_in_flight, self._in_flight)

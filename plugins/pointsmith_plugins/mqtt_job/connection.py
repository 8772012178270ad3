"""One connection to the broker. A message can be acknowledged only through the one that delivered it."""

import socket
import ssl
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from paho.mqtt.client import Client, ConnectFlags, MQTTMessage, error_string
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from pointsmith import PointsmithError
from pointsmith_plugins.mqtt_job.properties import make_paho_tolerant
from pointsmith_plugins.mqtt_job.settings import MqttSettings

_WINDOW = 10_000  # The unacknowledged messages that an MQTT 5 broker may send.
_MOST_MESSAGES, _MOST_BYTES, _MOST_SECONDS = 5_000, 2**20, 0.1
_QUIET_SECONDS = 0.005
_REFUSALS = {
    "Not authorized": "Check `username` and `password`.",
    "Bad user name or password": "Check `username` and `password`.",
    "Client identifier not valid": "Set another `client_id`.",
    "Unsupported protocol version": "Set `protocol` to the other of 3.1.1 and 5.",
}

make_paho_tolerant()


class Disconnected(PointsmithError):
    """Another try may do better."""


class Connection:
    def __init__(self, settings: MqttSettings, client_id: str, *, persistent: bool) -> None:
        self._settings = settings
        self._persistent = persistent
        self._broker = "MQTT broker at {}:{}".format(*settings.address)
        self._inbox: list[MQTTMessage] = []
        self._inbox_bytes = 0
        self._greeting: ReasonCode | None = None
        self._topics: list[str] = []
        self._granted: list[ReasonCode] | None = None
        self._silence = 0.0
        """The seconds spent waiting since the last message."""
        self._farewell = ""
        self.resumed = False
        """Whether the broker still had the session."""
        self.unacknowledged = 0

        self._version_5 = settings.protocol == "5"
        self._client = client = Client(
            CallbackAPIVersion.VERSION2,
            client_id,
            clean_session=None if self._version_5 else not persistent,
            protocol=MQTTProtocolVersion.MQTTv5 if self._version_5 else MQTTProtocolVersion.MQTTv311,
            reconnect_on_failure=False,
            manual_ack=True,
        )
        client.connect_timeout = settings.timeout
        if settings.username:
            client.username_pw_set(
                settings.username, settings.password.get_secret_value() if settings.password else None
            )
        if settings.tls:
            client.tls_set_context(settings.tls.context())
        client.on_socket_open = _send_at_once
        client.on_connect = self._on_connect
        client.on_subscribe = self._on_subscribe
        client.on_message = self._on_message
        client.on_disconnect = self._on_disconnect

    def open(self) -> None:
        options: dict[str, Any] = {}
        if self._version_5:
            properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
            properties.SessionExpiryInterval = int(self._settings.session_expiry) if self._persistent else 0
            properties.ReceiveMaximum = _WINDOW
            options = {"clean_start": not self._persistent, "properties": properties}
        try:
            self._client.connect(*self._settings.address, keepalive=int(self._settings.keepalive), **options)
        except ssl.SSLError as error:
            raise Disconnected(f"TLS with the {self._broker} failed: {error}. Check `tls` and `port`.") from None
        except (OSError, UnicodeError) as error:
            raise Disconnected(f"Cannot reach the {self._broker}: {error}. Check `host`, `port` and `tls`.") from None
        try:
            while self._greeting is None:
                self._turn(_MOST_SECONDS)
        except Disconnected as error:
            if self._greeting is None:
                raise Disconnected(f"{error} Check `port`, `protocol`, and whether it needs `tls`.") from None
        if self._greeting is not None and self._greeting.is_failure:
            text = f"The {self._broker} refused the connection: {self._greeting}."
            if advice := _REFUSALS.get(str(self._greeting)):
                raise PointsmithError(f"{text} {advice}")
            raise Disconnected(text)

    def subscribe(self, topics: list[str], qos: int, *, instead_of: list[str]) -> None:
        """Go on to `receive` until `subscribed`: a broker may send a session's whole backlog before it answers."""
        self._topics, self._silence = topics, 0.0
        self._client.subscribe([(topic, qos) for topic in topics])
        if instead_of:  # Afterwards, so that a topic which both take is never without a subscription.
            self._client.unsubscribe(instead_of)

    @property
    def subscribed(self) -> bool:
        return self._granted is not None

    def granted_less_than(self, qos: int) -> list[str]:
        """The filters with a lower QoS. One that was refused is an error."""
        answers = dict(zip(self._topics, self._granted or (), strict=False))
        for topic, answer in answers.items():
            if answer.is_failure:
                raise PointsmithError(
                    f"The {self._broker} refused the subscription to {topic!r}: {answer}. Check this user's rights."
                )
        return [topic for topic, answer in answers.items() if answer.value < qos]

    def receive(self) -> tuple[list[MQTTMessage], bool]:
        """The messages of a moment, and whether the broker has fallen silent after them."""
        deadline, quiet = time.monotonic() + _MOST_SECONDS, False
        while not quiet and len(self._inbox) < _MOST_MESSAGES and self._inbox_bytes < _MOST_BYTES:
            if time.monotonic() > deadline:
                break
            patience = _QUIET_SECONDS if self.unacknowledged else _MOST_SECONDS
            try:
                self._turn(patience)
            except Disconnected:
                # What came with QoS 0 will not come again. The next call finds the connection closed.
                if not self._inbox:
                    raise
                break
            quiet = self._silence >= patience
        messages, self._inbox, self._inbox_bytes = self._inbox, [], 0
        return messages, quiet

    def acknowledge(self, messages: Iterable[MQTTMessage]) -> None:
        """Does nothing once the connection is lost: the broker will send them again."""
        for message in messages:
            if message.qos and self._client.socket():
                self._client.ack(message.mid, message.qos)
                self.unacknowledged -= 1

    def close(self) -> None:
        self._client.on_socket_close = _drain
        self._client.disconnect()

    def _turn(self, timeout: float) -> None:
        if self._silence > self._settings.timeout and not self.subscribed:
            raise Disconnected(f"The {self._broker} has not answered for {self._settings.timeout:g} s.")
        before, started = len(self._inbox), time.monotonic()
        if failure := self._client.loop(timeout):
            reason = self._farewell or error_string(failure).rstrip(".")
            raise Disconnected(f"The connection to the {self._broker} ended: {reason}.")
        self._silence = 0 if len(self._inbox) > before else self._silence + time.monotonic() - started

    def _on_connect(self, _client: Client, _data: Any, flags: ConnectFlags, reason: ReasonCode, _: Any) -> None:
        self._greeting, self.resumed = reason, flags.session_present

    def _on_subscribe(self, _client: Client, _data: Any, _mid: int, reasons: list[ReasonCode], _: Any) -> None:
        self._granted = reasons

    def _on_message(self, _client: Client, _data: Any, message: MQTTMessage) -> None:
        # `message.topic` would raise for bytes that are not UTF-8.
        message.topic = message._topic.decode(errors="backslashreplace").encode()
        self._inbox.append(message)
        self._inbox_bytes += len(message.payload)
        self.unacknowledged += message.qos > 0

    def _on_disconnect(self, _client: Client, _data: Any, flags: Any, reason: ReasonCode, _: Any) -> None:
        if flags.is_disconnect_packet_from_server:
            self._farewell = str(reason)


def _send_at_once(_client: Client, _data: Any, connection: Any) -> None:
    """The broker waits for the acknowledgements, which are too small for TCP to send without delay."""
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def _drain(_client: Client, _data: Any, connection: Any) -> None:
    """Closing with unread data resets the connection, and the broker may then miss the last acknowledgements."""
    with suppress(OSError):
        connection.settimeout(1)
        deadline = time.monotonic() + 2
        while connection.recv(2**16) and time.monotonic() < deadline:
            pass

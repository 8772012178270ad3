"""One connection to a broker, for the source or the sink: signing in, keeping alive, and why it ended."""

import ssl
import sys
import time
from abc import ABC, abstractmethod
from collections import deque
from contextlib import suppress
from typing import Any, ClassVar

from paho.mqtt.client import Client, ConnectFlags, error_string
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from pointsmith import PointsmithError, Unavailable
from pointsmith_plugins.mqtt_job.buffered import BufferedClient
from pointsmith_plugins.mqtt_job.settings import Broker

TURN_SECONDS = 0.1
"""The longest that one wait for the broker takes."""

_TURN_BYTES = 2**16
_PINGREQ = b"\xc0\x00"
_PING_SECONDS = 15.0
"""With the default `timeout`, a broker that vanishes without a word is noticed in under half a minute."""
_WINDOW = 65_000
"""The unacknowledged messages that an MQTT 5 broker may send. What is in flight does not count against its queue."""
_REFUSALS = {
    "Not authorized": "Check `username` and `password`.",
    "Bad user name or password": "Check `username` and `password`.",
    "Client identifier not valid": "Set another `client_id`.",
    "Unsupported protocol version": "Set `protocol` to the other of 3.1.1 and 5.",
}


class Disconnected(Unavailable):
    """Another try may do better."""


class Connection(ABC):
    _OWN_PACKET: ClassVar[int]
    """The type of those that go to `_take`, and not to paho."""

    def __init__(self, settings: Broker, client_id: str, session_expiry: float | None = None) -> None:
        """Without `session_expiry`, the session ends with the connection."""
        self._settings = settings
        self._session_expiry = session_expiry
        self.broker = "MQTT broker at {}:{}".format(*settings.address)
        self._greeting: ReasonCode | None = None
        self._offer: Any = None
        self._farewell = ""
        self._silence = 0.0
        """The seconds spent waiting since the broker last sent anything."""
        self._pinged_at: float | None = None
        """How long the silence had been by then."""
        self._ping_seconds = min(settings.keepalive / 2, _PING_SECONDS)
        self.resumed = False
        """Whether the broker still had the session."""

        self.is_version_5 = settings.protocol == "5"
        self._client = client = BufferedClient(
            CallbackAPIVersion.VERSION2,
            client_id,
            clean_session=None if self.is_version_5 else session_expiry is None,
            protocol=MQTTProtocolVersion.MQTTv5 if self.is_version_5 else MQTTProtocolVersion.MQTTv311,
            transport="websockets" if settings.websocket else "tcp",
            reconnect_on_failure=False,
        )
        client.connect_timeout = settings.timeout
        if settings.websocket:
            client.ws_set_options(settings.websocket)
        if settings.username:
            client.username_pw_set(
                settings.username, settings.password.get_secret_value() if settings.password else None
            )
        if settings.tls:
            client.tls_set_context(settings.tls.context())
        client.on_connect = self._on_connect
        client.on_disconnect = self._on_disconnect

    def open(self) -> None:
        options: dict[str, Any] = {}
        if self.is_version_5:
            properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
            properties.SessionExpiryInterval = int(self._session_expiry or 0)
            properties.ReceiveMaximum = _WINDOW
            options = {"clean_start": self._session_expiry is None, "properties": properties}
        try:
            self._client.connect(*self._settings.address, keepalive=int(self._settings.keepalive), **options)
        except ssl.SSLError as error:
            raise Disconnected(f"TLS with the {self.broker} failed: {error}. Check `tls` and `port`.") from None
        except (OSError, UnicodeError) as error:
            names = "`host`, `port`, `tls` and `websocket`" if self._settings.websocket else "`host`, `port` and `tls`"
            raise Disconnected(f"Cannot reach the {self.broker}: {error}. Check {names}.") from None
        try:
            while self._greeting is None:
                self.turn(TURN_SECONDS, awaits_answer=True)
        except Disconnected as error:
            if self._greeting is None:
                advice = "Check `port`, `protocol`, and whether it needs `tls` or `websocket`."
                raise Disconnected(f"{error} {advice}") from None
        if self._greeting is not None and self._greeting.is_failure:
            text = f"The {self.broker} refused the connection: {self._greeting}."
            if remedy := _REFUSALS.get(str(self._greeting)):
                raise PointsmithError(f"{text} {remedy}")
            raise Disconnected(text)
        self._ping_seconds = min(self._ping_seconds, self.offered("ServerKeepAlive", 0) / 2 or _PING_SECONDS)

    def offered(self, name: str, default: int) -> int:
        """A limit or an ability that an MQTT 5 broker stated in its greeting."""
        return getattr(self._offer, name, default)

    def turn(self, timeout: float, *, awaits_answer: bool = False) -> bool:
        """Sends, receives for up to `timeout`, and calls back for each packet. Returns whether anything came."""
        if not self._client.socket():
            raise self._ended("The connection was lost")
        buffer, started = self._client.buffer, time.monotonic()
        self._check_silence(awaits_answer)
        self._ping_if_due()
        try:
            if not buffer.exchange(timeout):
                self._silence += time.monotonic() - started
                return False
            self._silence, self._pinged_at = 0.0, None
            for header, body in buffer.packets(_TURN_BYTES):
                if header[0] >> 4 == self._OWN_PACKET:
                    self._take(header[0], body)
                    continue
                buffer.offer(header + body)
                if failure := self._client.loop_read():
                    raise self._ended(error_string(failure))
        except OSError as error:
            raise self._ended(error.strerror or str(error)) from None
        except ValueError as error:
            raise self._ended(f"It broke the protocol, as {error}") from None
        return True

    def keep_alive(self) -> None:
        """Sends what is waiting, and a ping if one is due, without reading. A failure shows in the next `turn`."""
        if self._client.socket():
            self._ping_if_due()
            with suppress(OSError):
                self._client.buffer.flush()

    def close(self) -> None:
        self._client.on_socket_close = self._drain
        self._client.disconnect()

    def _check_silence(self, awaits_answer: bool) -> None:
        asked_at = 0 if awaits_answer else self._pinged_at
        if asked_at is not None and self._silence - asked_at > self._settings.timeout:
            raise Disconnected(f"The {self.broker} has not answered for {self._settings.timeout:g} s.")

    def _ping_if_due(self) -> None:
        """paho's own pings wait for their answer, which a backlog may be ahead of. Here, any packet will do."""
        buffer = self._client.buffer
        is_quiet = self._pinged_at is None and self._silence >= self._ping_seconds
        if self._greeting and (is_quiet or time.monotonic() - buffer.last_sent >= self._ping_seconds):
            buffer.send(_PINGREQ)
            buffer.last_sent = time.monotonic()
            self._pinged_at = self._silence if self._pinged_at is None else self._pinged_at

    def _ended(self, reason: str) -> Disconnected:
        return Disconnected(f"The connection to the {self.broker} ended: {self._farewell or reason.rstrip('.')}.")

    def _drain(self, *_: object) -> None:
        """Closing with unread data resets the connection, and the broker may then miss the last acknowledgements."""
        deadline = time.monotonic() + 2
        with suppress(OSError, ValueError):
            while time.monotonic() < deadline:
                self._client.buffer.exchange(TURN_SECONDS)
                deque(self._client.buffer.packets(sys.maxsize), maxlen=0)

    @abstractmethod
    def _take(self, flags: int, body: bytes) -> None:
        """Raises ValueError for a packet that is malformed."""

    def _on_connect(self, _client: Client, _data: Any, flags: ConnectFlags, reason: ReasonCode, offer: Any) -> None:
        self._greeting, self.resumed, self._offer = reason, flags.session_present, offer

    def _on_disconnect(self, _client: Client, _data: Any, flags: Any, reason: ReasonCode, _: Any) -> None:
        if flags.is_disconnect_packet_from_server:
            self._farewell = str(reason)

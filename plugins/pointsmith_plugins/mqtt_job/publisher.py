"""A connection that sends messages with QoS 1, and waits until the broker has each."""

import time
from collections.abc import Sequence
from itertools import cycle

from pointsmith import PointsmithError
from pointsmith.kit.publishing import ID_HEADER, Outgoing
from pointsmith_plugins.mqtt_job.connection import TURN_SECONDS, Connection, Disconnected
from pointsmith_plugins.mqtt_job.packets import PUBACK, read_puback, write_publish
from pointsmith_plugins.mqtt_job.settings import Broker

_STOCK_WINDOW, _MOST_IN_FLIGHT = 20, 1000
"""An MQTT 3.1.1 broker does not say how many it takes at once. Mosquitto's figure is safe with others too."""
_FIRST_FAILURE = 0x80
_REFUSALS = {
    0x87: "this user may not publish to that topic",
    0x90: "the topic's name is not valid",
    0x95: "the message is too large",
    0x99: "the payload's format is not valid",
}


class Publisher(Connection):
    _OWN_PACKET = PUBACK

    def __init__(self, settings: Broker, client_id: str) -> None:
        super().__init__(settings, client_id)
        self._numbers = cycle(range(1, 2**16))
        self._in_flight: dict[int, str] = {}
        """Each message's id, by its number."""
        self._refused: dict[str, str] = {}

    def open(self) -> None:
        super().open()
        if not self.offered("MaximumQoS", 1):
            raise PointsmithError(f"The {self.broker} takes only QoS 0, which does not tell whether a message arrived.")

    @property
    def is_usable(self) -> bool:
        """Nothing pings between commits, so the broker may have hung up on an idle connection, or be about to."""
        keepalive = self.offered("ServerKeepAlive", int(self._settings.keepalive))
        if time.monotonic() - self._client.buffer.last_sent > keepalive:
            return False
        try:
            while self.turn(0):
                pass
        except Disconnected:
            return False
        return True

    def publish(self, batch: Sequence[Outgoing], refused: dict[str, str], *, retain: bool) -> None:
        """Passes over the messages in `refused`, and adds to it: reasons, by id."""
        window = min(self.offered("ReceiveMaximum", _MOST_IN_FLIGHT), _MOST_IN_FLIGHT)
        self._refused = refused
        for message in batch:
            if message.id in refused:
                continue
            number = next(self._numbers)
            try:
                packet = self._packet(number, message, message.retain or (retain and message.record.kind != "message"))
            except ValueError as error:
                refused[message.id] = str(error)
                continue
            self._wait_until_in_flight((window if self.is_version_5 else _STOCK_WINDOW) - 1)
            self._in_flight[number] = message.id
            self._client.buffer.send(packet)
        self._wait_until_in_flight(0)

    def _packet(self, number: int, message: Outgoing, retain: bool) -> bytes:
        """The broker would hang up at what passes its limits, and so hold up every later message."""
        headers = {**message.headers, ID_HEADER: message.id} if self.is_version_5 else None
        packet = write_publish(number, message.to, message.payload, retain, headers)
        if len(packet) > (largest := self.offered("MaximumPacketSize", len(packet))):
            raise ValueError(f"the message has {len(packet):,} bytes, and the broker takes at most {largest:,}")
        if retain and not self.offered("RetainAvailable", 1):
            raise ValueError("the broker does not retain messages")
        return packet

    def _wait_until_in_flight(self, most: int) -> None:
        while (count := len(self._in_flight)) > most:
            deadline = time.monotonic() + self._settings.timeout
            while len(self._in_flight) == count:
                if not self.turn(TURN_SECONDS) and time.monotonic() > deadline:
                    raise Disconnected(f"The {self.broker} has not answered for {self._settings.timeout:g} s.")

    def _take(self, flags: int, body: bytes) -> None:
        number, code = read_puback(body)
        if (message := self._in_flight.pop(number, None)) is None or code < _FIRST_FAILURE:
            return
        if code not in _REFUSALS:  # Such as a quota, which passes.
            raise Disconnected(f"The {self.broker} did not take a message, for the MQTT reason 0x{code:02X}.")
        self._refused[message] = f"the broker answered that {_REFUSALS[code]}"

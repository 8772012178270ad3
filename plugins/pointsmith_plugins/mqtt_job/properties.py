"""Reads the properties of an MQTT 5 message, whatever its sender put there.

paho hangs up at a value that it dislikes, and brokers pass such values on. The broker would then send that message
first on every connection.
"""

from typing import Any

from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

_USER_PROPERTY, _SUBSCRIPTION_IDENTIFIER = 38, 11
_NUMBER_SIZES = {1: 1, 2: 4, 35: 2}  # Payload Format Indicator, Message Expiry Interval, Topic Alias.
_SIZED = (3, 8, 9)  # Content Type, Response Topic, Correlation Data.


class _Reader:
    def __init__(self, data: bytes) -> None:
        self._data = data
        self.at = 0

    def take(self, count: int) -> bytes:
        if self.at + count > len(self._data):
            raise ValueError("one is cut short")
        self.at += count
        return self._data[self.at - count : self.at]

    def variable_integer(self) -> int:
        value = 0
        for shift in range(0, 28, 7):
            (byte,) = self.take(1)
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
        raise ValueError("a length or identifier is longer than four bytes")

    def text(self) -> str:
        return self.take(int.from_bytes(self.take(2))).decode(errors="backslashreplace")


def _used_properties(block: bytes) -> dict[str, list[Any]]:
    """By paho's names. The others are passed over."""
    reader, headers, subscriptions = _Reader(block), [], []
    while reader.at < len(block):
        identifier = reader.variable_integer()
        if identifier == _USER_PROPERTY:
            headers.append((reader.text(), reader.text()))
        elif identifier == _SUBSCRIPTION_IDENTIFIER:
            subscriptions.append(reader.variable_integer())
        elif identifier in _NUMBER_SIZES:
            reader.take(_NUMBER_SIZES[identifier])
        elif identifier in _SIZED:
            reader.text()
        else:
            raise ValueError(f"a message has no property {identifier}")
    return {"UserProperty": headers, "SubscriptionIdentifier": subscriptions}


def _unpack(properties: Any, buffer: bytes) -> tuple[Any, int]:
    """What paho cannot read leaves only the properties that are used, or else a `fault`."""
    try:
        return _paho_unpack(properties, buffer)  # type: ignore[no-any-return,no-untyped-call]
    except Exception:  # It raises its own errors, KeyError, IndexError, struct.error and more.
        if properties.packetType != PacketTypes.PUBLISH:
            raise
    reader = _Reader(buffer)
    try:
        vars(properties).update(_used_properties(reader.take(reader.variable_integer())))
    except ValueError as error:
        vars(properties)["fault"] = f"its MQTT 5 properties are malformed: {error}. Mend the sender"
    return properties, reader.at


_paho_unpack = Properties.unpack


def make_paho_tolerant() -> None:
    Properties.unpack = _unpack  # type: ignore[method-assign]

"""Reads and writes the packets that carry messages. paho handles all the others.

paho takes ten times as long over a message, and hangs up at a property that it dislikes. Brokers pass such properties
on, and would then send that message first on every connection.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from pointsmith.kit import headers_by_name

PUBLISH, PUBACK = 3, 4
_ACKNOWLEDGEMENTS = {1: b"\x40\x02", 2: b"\x50\x02"}  # PUBACK and PUBREC, by QoS.
_USER_PROPERTY, _SUBSCRIPTION_IDENTIFIER = 38, 11
_NUMBER_SIZES = {1: 1, 2: 4, 35: 2}  # Payload Format Indicator, Message Expiry Interval, Topic Alias.
_SIZED = (3, 8, 9)  # Content Type, Response Topic, Correlation Data.
_PLANE_ENDS = "".join(chr(plane << 16 | end) for plane in range(17) for end in (0xFFFE, 0xFFFF))
_FORBIDDEN = re.compile(f"[\x00-\x1f\x7f-\x9f\ufdd0-\ufdef{_PLANE_ENDS}]")
"""Control characters and non-characters, at which a broker may hang up."""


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


@dataclass(slots=True)
class Received:
    topic: str
    retained: bool
    acknowledgement: bytes
    """The packet that the broker waits for. Empty with QoS 0."""
    payload: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)
    subscriptions: list[int] = field(default_factory=list)
    """The identifiers of those that it was sent for."""
    fault: str = ""


def packet_bounds(data: bytearray, start: int) -> tuple[int, int] | None:
    """Where the body of the packet at `start` begins and ends, if all of it is there. It raises ValueError."""
    length = 0
    for count, byte in enumerate(data[start + 1 : start + 5], 1):
        length |= (byte & 0x7F) << 7 * (count - 1)
        if byte < 0x80:
            body = start + 1 + count
            return (body, body + length) if body + length <= len(data) else None
    if len(data) >= start + 5:
        raise ValueError("a packet's length is malformed")
    return None


def read_publish(flags: int, body: bytes, *, is_version_5: bool) -> Received:
    """It raises ValueError for what the broker itself must have got wrong."""
    reader, qos = _Reader(body), flags >> 1 & 3
    if qos == 3:
        raise ValueError("a message has QoS 3")
    message = Received(reader.text(), bool(flags & 1), _ACKNOWLEDGEMENTS[qos] + reader.take(2) if qos else b"")
    try:
        if is_version_5 and (size := reader.variable_integer()):
            _read_properties(reader.take(size), message)
    except ValueError as error:
        message.fault = f"its MQTT 5 properties are malformed: {error}. Mend the sender"
    message.payload = body[reader.at :]
    return message


def _read_properties(block: bytes, message: Received) -> None:
    """Those that nothing uses are passed over, whatever their values."""
    reader, pairs = _Reader(block), []
    while reader.at < len(block):
        identifier = reader.variable_integer()
        if identifier == _USER_PROPERTY:
            pairs.append((reader.text(), reader.text()))
        elif identifier == _SUBSCRIPTION_IDENTIFIER:
            message.subscriptions.append(reader.variable_integer())
        elif identifier in _NUMBER_SIZES:
            reader.take(_NUMBER_SIZES[identifier])
        elif identifier in _SIZED:
            reader.text()
        else:
            raise ValueError(f"a message has no property {identifier}")
    message.headers = headers_by_name(pairs)


def write_publish(number: int, topic: str, payload: bytes, retain: bool, headers: Mapping[str, str] | None) -> bytes:
    """With QoS 1. `headers` is None for MQTT 3.1.1. It raises ValueError for what a packet cannot hold."""
    head = _text(topic) + number.to_bytes(2)
    if headers is not None:
        properties = b"".join(bytes([_USER_PROPERTY]) + _text(name) + _text(value) for name, value in headers.items())
        head += _variable_integer(len(properties)) + properties
    return bytes([PUBLISH << 4 | 2 | retain]) + _variable_integer(len(head) + len(payload)) + head + payload


def read_puback(body: bytes) -> tuple[int, int]:
    """The message's number, and the reason code."""
    return int.from_bytes(_Reader(body).take(2)), body[2] if len(body) > 2 else 0


def _text(text: str) -> bytes:
    if found := _FORBIDDEN.search(text):
        raise ValueError(f"an MQTT topic or header cannot have the character {found[0]!a}")
    if len(data := text.encode()) > 0xFFFF:
        raise ValueError("an MQTT topic or header cannot be longer than 65,535 bytes")
    return len(data).to_bytes(2) + data


def _variable_integer(value: int) -> bytes:
    if value >= 2**28:
        raise ValueError("an MQTT message cannot be larger than 256 MiB")
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _variable_integer(value >> 7)

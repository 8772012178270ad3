"""How a message names its schema: in a prefix, or in a Kafka header."""

from uuid import UUID

from pointsmith.api.message import Message
from pointsmith.base.errors import Reject

HEADER = "__value_schema_id"
"""Its value is the prefix, in hexadecimal."""

_PREFIX_SIZES = {b"\0": 5, b"\1": 17}
_FIXED_SIZES = {1: 8, 5: 4}
_MOST_LEVELS = 100


def split(message: Message) -> tuple[bytes, bytes]:
    """The prefix that names the schema, and what follows it. For Protobuf, that starts with the `message_path`."""
    data = message.payload
    if message.headers and HEADER in message.headers:
        try:
            named = bytes.fromhex(message.headers[HEADER])
        except ValueError:
            named = b""
        if len(named) < _PREFIX_SIZES.get(named[:1], len(named) + 1):
            raise Reject(f"the header {HEADER} holds no schema's id")
        data = named + data
    if not (size := _PREFIX_SIZES.get(data[:1])):
        raise Reject(
            f"the message names no schema: it has no Schema Registry prefix, and no header {HEADER}. "
            "If the source has `schema_registry: true`, which removes the prefix, take that out"
        )
    if len(data) < size:
        raise Reject("the message is cut short inside its Schema Registry prefix")
    return data[:size], data[size:]


def key_of(prefix: bytes) -> str:
    """The schema's path at a registry, below /schemas/."""
    return f"guids/{UUID(bytes=prefix[1:])}" if prefix[0] else f"ids/{int.from_bytes(prefix[1:])}"


def message_path(data: bytes) -> tuple[tuple[int, ...], bytes]:
    """For Protobuf: the indexes of the message's type, in its file and in the types around it, and the message."""
    if data[:1] == b"\0":
        return (0,), data[1:]
    try:
        count, at = _varint(data, 0)
        path = []
        for _ in range(min(count >> 1, _MOST_LEVELS)):
            index, at = _varint(data, at)
            path.append(index)
    except IndexError:
        raise Reject("the message is cut short inside its Schema Registry prefix") from None
    if any(number & 1 for number in (count, *path)) or not 0 < count >> 1 <= _MOST_LEVELS:  # They are zigzag.
        raise Reject("the message's Schema Registry prefix names no Protobuf message type")
    return tuple(index >> 1 for index in path), data[at:]


def guess_type(message: Message) -> str | None:
    """The `schemaType` that a message's bytes suggest, if it names a schema."""
    try:
        prefix, data = split(message)
    except Reject:
        return None
    if prefix[1] and not (message.headers and HEADER in message.headers):  # No registry has 16 million schemas.
        return None
    if data[:1] + data.rstrip()[-1:] in (b"{}", b"[]"):
        return "JSON"
    try:
        return "PROTOBUF" if _is_protobuf(message_path(data)[1]) else "AVRO"
    except (Reject, IndexError):
        return "AVRO"


def _is_protobuf(data: bytes) -> bool:
    at = 0
    while at < len(data):
        tag, at = _varint(data, at)
        if tag < 8 or (kind := tag & 7) not in (0, 2, *_FIXED_SIZES):
            return False
        number, at = (_FIXED_SIZES[kind], at) if kind in _FIXED_SIZES else _varint(data, at)
        at += number if kind else 0
    return at == len(data) > 0


def _varint(data: bytes, at: int) -> tuple[int, int]:
    number = 0
    for shift in range(0, 70, 7):
        number |= (data[at] & 0x7F) << shift
        at += 1
        if data[at - 1] < 0x80:
            break
    return number, at

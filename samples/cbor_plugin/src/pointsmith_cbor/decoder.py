"""From CBOR (RFC 8949) to the values that JSON has, which are all that schemas and scripts expect."""

import json
from base64 import b64encode
from collections.abc import Mapping
from datetime import date
from decimal import Decimal
from fractions import Fraction
from io import BytesIO
from typing import Any

import cbor2

from pointsmith import Reject


def decode(payload: bytes) -> Any:
    stream = BytesIO(payload)
    try:
        item = cbor2.CBORDecoder(stream, allow_duplicate_keys=False).decode()
    except cbor2.CBORDecodeError as error:
        raise Reject(f"this is not CBOR: {error}") from None
    if stream.tell() < len(payload):
        raise Reject(f"this is not one CBOR item: the first ends at byte {stream.tell()} of {len(payload)}")
    return _plain(item)


def _plain(item: Any) -> Any:
    match item:
        case None | bool() | int() | float() | str():
            return item
        case bytes():
            return b64encode(item).decode()
        case date():
            return item.isoformat()
        case Decimal() | Fraction():
            return float(item)
        case cbor2.CBORTag():
            return _plain(item.value)
        case cbor2.CBORSimpleValue() | cbor2.undefined:
            return None
        case Mapping():
            members = {_key(key): _plain(value) for key, value in item.items()}
            if len(members) < len(item):
                raise Reject(f"two keys of a map are the same as text: {list(item)}")
            return members
        case list() | tuple():
            return [_plain(each) for each in item]
        case set() | frozenset():
            return sorted(map(_plain, item), key=json.dumps)
        case _ if type(item).__module__ in ("uuid", "ipaddress"):
            return str(item)
    raise Reject(f"CBOR's {type(item).__name__} has no counterpart in JSON")


def _key(key: Any) -> str:
    plain = _plain(key)
    return plain if isinstance(plain, str) else json.dumps(plain)

"""For CBOR that comes inside a JSON message, as a LoRaWAN uplink's payload does."""

from base64 import b64decode
from typing import Any

from pointsmith_cbor.decoder import decode


def from_base64(text: object) -> Any:
    # A script may pass a token. `str` gives its text.
    return decode(b64decode(str(text), validate=True))


def from_hex(text: object) -> Any:
    return decode(bytes.fromhex(str(text)))


HELPERS = {"loads": decode, "from_base64": from_base64, "from_hex": from_hex}

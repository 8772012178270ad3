"""`input`: the message that a script is running for."""

from datetime import datetime
from typing import Any

from pointsmith.api.message import Message
from pointsmith.base.numerals import plain
from pointsmith.base.times import to_datetime
from pointsmith.scripting.tokens import token_for
from pointsmith.scripting.values import to_data


class Input:
    """The current message. It is one object for all messages, so init's functions see each in turn."""

    __slots__ = ("Json", "_envelope", "_message")

    Json: Any
    """The root token: a JObject, a JArray, or a JValue for a bare scalar and for `decode: text` or `bytes`."""
    _message: Message
    _envelope: Any

    @property
    def Text(self) -> str:
        """The raw message, as UTF-8 text."""
        try:
            return self._message.payload.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            raise ValueError(f"the message is not UTF-8 text (at byte {error.start}). Use input.Bytes.") from None

    @property
    def Bytes(self) -> bytes:
        """The raw message."""
        return bytes(self._message.payload)

    @property
    def Topic(self) -> str:
        """The topic that it came on, or empty text."""
        return self._message.topic

    @property
    def Origin(self) -> str:
        """The file, URL or partition that it came from."""
        return self._message.origin

    @property
    def Key(self) -> Any:
        """The broker's key: text, bytes if it is not UTF-8, or None."""
        key = self._message.key
        try:
            return None if key is None else key.decode()
        except UnicodeDecodeError:
            return key

    @property
    def Headers(self) -> dict[str, str]:
        """The broker's headers."""
        return dict(self._message.headers or {})

    @property
    def Retained(self) -> bool:
        """Whether an MQTT broker kept it from before the subscription."""
        return self._message.retained

    @property
    def Time(self) -> datetime:
        """The broker's time stamp, else when it was read."""
        return to_datetime(self._message.time)

    @property
    def Envelope(self) -> Any:
        """A token for the parts of the document that the source's `keep` names, or None."""
        if self._envelope is None and self._message.envelope is not None:
            self._envelope = token_for(plain(self._message.envelope))  # A copy, as a batch shares it.
        return self._envelope

    @property
    def Params(self) -> dict[str, Any]:
        """What the source says of the message, such as the list item that it was fetched for."""
        params: dict[str, Any] = plain(to_data(self._message.params))
        return params


input: Input = Input()
"""The current message."""

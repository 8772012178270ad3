"""`--redact`: replaces values in messages by others of the same type, so that the messages keep their shapes."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from decimal import Decimal
from typing import Any

from pointsmith.api.message import Batch
from pointsmith.base.errors import JobError, Reject, encodable
from pointsmith.base.exact_json import to_json
from pointsmith.reading.decoding import parse_json
from pointsmith.reading.framing.settings import steps

_SHORTEST_INSIDE = 4
"""A shorter value would be found by chance inside other text. It is replaced only where it is a whole topic level."""
_WORD = re.compile(rb"\s*[A-Za-z_-]{1,20}\s*")


class Redactor:
    def __init__(self, pointers: Sequence[str]) -> None:
        for pointer in pointers:
            if not pointer.startswith("/"):
                raise JobError(f"--redact takes a JSON Pointer, such as /user/email or /meters/*/id, not {pointer!r}.")
        self._pointers = {pointer: steps(pointer) for pointer in pointers}
        self._stand_ins: dict[str, str] = {}
        """By their texts, case-folded. Equal texts stay equal, so that a device is still one device."""
        self._spellings: set[str] = set()
        self._inside: re.Pattern[str] | None = None
        self.unmatched = list(self._pointers)

    def learn(self, message: Batch) -> None:
        """For every message, before any is redacted: a value may also show in another one."""
        for raw in message.payloads[0], message.envelope:
            if raw and (data := _parsed(raw)):
                self._replace_pointed(data[0])

    def learn_names(self, message: Batch, address: str | None = None) -> None:
        """For one that is not saved: only its values that are in `address`, by default its own topic and key."""
        own = Redactor(list(self._pointers))
        own.learn(message)
        self.unmatched = [pointer for pointer in self.unmatched if pointer in own.unmatched]
        address = (address_of(message) if address is None else address).casefold()
        for text in sorted(own._spellings):
            if text.casefold() in address:
                self._text_for(text)

    def refuse_unmatched(self) -> None:
        if self.unmatched:
            raise JobError(f"No message has {self.unmatched[0]}, so it cannot be redacted. Nothing was written.")

    def redacted(self, message: Batch) -> Batch | None:
        """None if it is neither JSON nor a plain word, since it may then hold the values anywhere."""
        if not self._pointers:
            return message
        if (payload := self._document(message.payloads[0])) is None:
            return None
        return replace(
            message,
            payloads=[payload],
            envelope=message.envelope and self._document(message.envelope),
            topic=self.name(message.topic),
            origin=self.name(message.origin),
            keys=[
                key and self.name(key.decode(errors="surrogateescape")).encode(errors="surrogateescape")
                for key in message.keys
            ],
            headers=[each and self._everywhere(dict(each), self.name) for each in message.headers],
            params=self._everywhere(dict(message.params), self.name),
        )

    def _document(self, raw: bytes) -> bytes | None:
        if not (data := _parsed(raw)):
            return self._text(raw.decode()).encode() if _WORD.fullmatch(raw) else None
        self._replace_pointed(data[0])
        return encodable(to_json(self._everywhere(data[0], self._text))).encode()

    def _replace_pointed(self, data: Any) -> None:
        for pointer, keys in self._pointers.items():
            if self._replace_at(data, keys) and pointer in self.unmatched:
                self.unmatched.remove(pointer)

    def _replace_at(self, holder: Any, keys: Sequence[str]) -> bool:
        """In place. Whether there was anything."""
        found = False
        for key in list(holder) if isinstance(holder, dict) else range(len(holder)) if isinstance(holder, list) else ():
            if keys[0] in ("*", str(key)):
                if len(keys) > 1:
                    found |= self._replace_at(holder[key], keys[1:])
                else:
                    holder[key], found = self._stand_in(holder[key]), True
        return found

    def _stand_in(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._stand_in(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self._stand_in, value))
        if isinstance(value, str):
            return value and self._text_for(value)
        if isinstance(value, bool) or value is None:
            return value and False
        self._text_for(str(value))  # An id may be a number here, and text in the topic.
        return 0.0 if isinstance(value, Decimal | float) else 0

    def _text_for(self, text: str) -> str:
        if text not in self._spellings:
            self._spellings.add(text)
            self._inside = None
        return self._stand_ins.setdefault(text.casefold(), f"redacted-{len(self._stand_ins) + 1}")

    def _everywhere(self, value: Any, change: Callable[[str], str]) -> Any:
        """Of the texts in it, and of the keys and numbers."""
        if isinstance(value, dict):
            return {self._key(key): self._everywhere(item, change) for key, item in value.items()}
        if isinstance(value, list):
            return [self._everywhere(item, change) for item in value]
        if type(value) in (int, float, Decimal) and self._key(str(value)) != str(value):
            return self._stand_in(value)
        return change(value) if isinstance(value, str) else value

    def _key(self, key: str) -> str:
        return self._stand_ins.get(key.casefold(), key) if len(key) >= _SHORTEST_INSIDE else key

    def name(self, text: str) -> str:
        """A topic, key or the like, without the values that were learnt."""
        return "/".join(self._stand_ins.get(level.casefold(), level) for level in self._text(text).split("/"))

    def _text(self, text: str) -> str:
        if self._inside is None:
            texts = sorted((each for each in self._spellings if len(each) >= _SHORTEST_INSIDE), key=len, reverse=True)
            self._inside = re.compile("|".join([r"(redacted-\d+)", *map(re.escape, texts)]), re.IGNORECASE)
        return self._inside.sub(lambda match: match[1] or self._stand_ins.get(match[0].casefold(), "redacted-0"), text)


def address_of(message: Batch) -> str:
    return " ".join([message.topic, *(key.decode(errors="replace") for key in message.keys if key)])


def _parsed(raw: bytes) -> tuple[Any] | None:
    try:
        return (parse_json(raw, exact=True),)
    except Reject:
        return None

"""Recognises what a sampled payload is, and so which decoder its block needs."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import Any

from pointsmith.api.message import Batch
from pointsmith.authoring.reading import decode_json
from pointsmith.base.errors import Reject

WORD = r"^\s*[A-Za-z][A-Za-z0-9_ .-]{0,39}\s*$"


class Form(IntEnum):
    """In the order of their blocks."""

    DOCUMENT = auto()
    """An object or an array."""
    VALUE = auto()
    """One number, boolean or quoted text."""
    WORD = auto()
    """Such as `online`."""
    TEXT = auto()
    BINARY = auto()


@dataclass(frozen=True)
class Payload:
    message: Batch
    form: Form
    data: Any = None
    decode: Any = None
    """The `decode` of its block, unless that is JSON."""


def _as_json(message: Batch) -> Payload | None:
    try:
        data = decode_json(message.payloads[0])
    except Reject:
        return None
    return Payload(message, Form.DOCUMENT if isinstance(data, dict | list) else Form.VALUE, data)


def _as_text(message: Batch) -> Payload | None:
    try:
        text = message.payloads[0].decode("utf-8-sig")
    except UnicodeDecodeError:
        return None
    if not "".join(text.split()).isprintable():
        return None
    return Payload(message, Form.WORD if re.match(WORD, text) else Form.TEXT, text, "text")


_RECOGNISERS: list[Callable[[Batch], Payload | None]] = [_as_json, _as_text]
"""The first that knows a message has it."""


def recognise(message: Batch) -> Payload:
    found = (recogniser(message) for recogniser in _RECOGNISERS)
    return next(filter(None, found), None) or Payload(message, Form.BINARY)

"""A message's shape: its fields and their types, and the blocks that its topic leads to."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

from pointsmith.api.message import Batch
from pointsmith.base.errors import Reject
from pointsmith.jobs.job import Processing
from pointsmith.reading.decoding import parse_json

Fields = frozenset[tuple[str, str]]
"""JSON Pointers, with `*` for any element of an array and for a key that is data, each with its type."""

_TYPES = {str: "text", int: "number", float: "number", bool: "boolean", type(None): "null"}
_MOST_KEYS = 250
"""An object with more has data for keys."""
_DATA_KEY = re.compile(r"[\d\W_T]*\d[\d\W_TZ]*|.*\d{5}.*|(0x)?(?=.*\d)[\da-fA-F:-]{8,}")
"""A number, a time or an id."""


class MessageShape(NamedTuple):
    blocks: tuple[int, ...]
    fields: Fields


def shape_reader(job: Processing) -> Callable[[Batch, int, str | None], MessageShape]:
    """A function from a batch, a message's index in it, and what a binary one was decoded to."""

    @lru_cache(maxsize=4096)
    def blocks(topic: str) -> tuple[int, ...]:
        return tuple(number for number, block in enumerate(job.blocks) if block.takes(topic))

    def shape(batch: Batch, index: int, decoded: str | None) -> MessageShape:
        payload = decoded.partition("\n")[0].encode() if decoded else batch.payloads[index]
        return MessageShape(blocks(batch.topic), fields_of(payload))

    return shape


def fields_of(payload: bytes) -> Fields:
    """All that is not JSON has one shape."""
    try:
        return fields_in(parse_json(payload))
    except (Reject, RecursionError):
        return frozenset({("", "not JSON")})


def fields_in(data: Any) -> Fields:
    fields: set[tuple[str, str]] = set()
    _collect(data, "", fields)
    return frozenset(fields)


def _collect(value: Any, pointer: str, fields: set[tuple[str, str]]) -> None:
    if type(value) not in (dict, list):
        fields.add((pointer, _TYPES.get(type(value), "other")))
    elif not value:
        fields.add((pointer, "empty object" if type(value) is dict else "empty array"))
    elif type(value) is dict and len(value) <= _MOST_KEYS:
        for key, item in value.items():
            _collect(item, pointer + _step(key), fields)
    else:
        for item in value.values() if type(value) is dict else value:
            _collect(item, pointer + "/*", fields)


@lru_cache(maxsize=4096)
def _step(key: str) -> str:
    is_data = len(key) > 100 or _DATA_KEY.fullmatch(key)
    return "/*" if is_data else "/" + key.replace("~", "~0").replace("/", "~1")

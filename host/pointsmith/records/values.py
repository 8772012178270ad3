"""What may go into a record, and its stored text. Each function raises TypeError or ValueError for what may not."""

import re
from collections.abc import Mapping
from datetime import date, datetime
from typing import Any

import ujson

from pointsmith.base.errors import shorten
from pointsmith.base.exact_json import as_text as as_text
from pointsmith.base.exact_json import to_json as to_json

Scalar = bool | int | float | str | None

NO_TAGS = "{}"
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_LONGEST_TOPIC = 65_535
_COLUMN_TYPES = {datetime: "timestamp", date: "date"}


def tags_json(tags: Mapping[Any, Any] | None, noun: str = "tag") -> str:
    """Tags as canonical JSON, so that equal tags are equal text. Scalars become text, and nulls are dropped."""
    if not tags:
        return NO_TAGS
    texts = {
        as_text(name, f"a {noun}'s name"): as_text(value, f"the {noun} {name!r}")
        for name, value in tags.items()
        if value is not None
    }
    return ujson.dumps(texts, ensure_ascii=False, escape_forward_slashes=False, sort_keys=True)


def check_topic(topic: Any) -> str:
    """What no broker takes. A sink may refuse more."""
    if not isinstance(topic, str) or not topic:
        raise TypeError(f"a topic must be text that is not empty, not {shorten(repr(topic))}")
    if "+" in topic or "#" in topic:
        raise ValueError(f"the topic {shorten(repr(topic))} has a wildcard, + or #. Publish to one topic")
    if _CONTROL.search(topic):
        raise ValueError(f"the topic {shorten(repr(topic))} has a control character")
    if len(topic.encode()) > _LONGEST_TOPIC:
        raise ValueError(f"the topic {shorten(repr(topic))} is longer than {_LONGEST_TOPIC:,} bytes")
    return str(topic)


def types_json(row: dict[Any, Any], given: Mapping[str, str] | None) -> str | None:
    """The column types that a row's JSON text cannot show, by key. None if there are none."""
    if not given and _COLUMN_TYPES.keys().isdisjoint(map(type, row.values())):
        return None
    found = {key: _COLUMN_TYPES[type(value)] for key, value in row.items() if type(value) in _COLUMN_TYPES}
    return to_json({**found, **given} if given else found)

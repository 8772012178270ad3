"""What may go into a record, and its stored text. Each function raises TypeError or ValueError for what may not."""

from collections.abc import Mapping
from datetime import date, datetime
from typing import Any

import ujson

from pointsmith.base.exact_json import as_text as as_text
from pointsmith.base.exact_json import to_json as to_json

Scalar = bool | int | float | str | None

NO_TAGS = "{}"
_COLUMN_TYPES = {datetime: "timestamp", date: "date"}


def tags_json(tags: Mapping[Any, Any] | None) -> str:
    """Tags as canonical JSON, so that equal tags are equal text. Scalars become text, and nulls are dropped."""
    if not tags:
        return NO_TAGS
    texts = {
        as_text(name, "a tag's name"): as_text(value, f"the tag {name!r}")
        for name, value in tags.items()
        if value is not None
    }
    return ujson.dumps(texts, ensure_ascii=False, escape_forward_slashes=False, sort_keys=True)


def types_json(row: dict[Any, Any], given: Mapping[str, str] | None) -> str | None:
    """The column types that a row's JSON text cannot show, by key. None if there are none."""
    if not given and _COLUMN_TYPES.keys().isdisjoint(map(type, row.values())):
        return None
    found = {key: _COLUMN_TYPES[type(value)] for key, value in row.items() if type(value) in _COLUMN_TYPES}
    return to_json({**found, **given} if given else found)

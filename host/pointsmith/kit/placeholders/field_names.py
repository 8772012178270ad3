"""The dotted names of an object's fields: `items.0.count`, `x.['a.b'].[2]`."""

import re
from collections.abc import Iterable
from typing import Any

from pointsmith.base.json_path.filters import unescape

FieldPath = tuple[str, ...]
"""Keys from an object to one of its fields. An index is its digits."""

_PLAIN = re.compile(r"[\w-]+")
_QUOTED = r"""\['(?P<single>(?:[^'\\]|\\.)*)'\]|\["(?P<double>(?:[^"\\]|\\.)*)"\]|\[(?P<index>\d+|\*)\]"""
_IN_PLACEHOLDER = re.compile(rf"\.?(?:{_QUOTED})|(?P<dot>\.?)(?P<bare>[\w-]+)", re.DOTALL)
_IN_SETTING = re.compile(rf"\.?(?:{_QUOTED})|(?P<dot>\.?)(?P<bare>[^.\[\]]+)", re.DOTALL)


class Bare(str):
    """A key that was written without quotes, so that a `*` in it may be a wildcard."""


def read_name(text: str, start: int = 0, *, in_placeholder: bool = False) -> tuple[FieldPath, int]:
    """The longest name at `start`, and where it ends."""
    segment, keys, position = _IN_PLACEHOLDER if in_placeholder else _IN_SETTING, list[str](), start
    while (match := segment.match(text, position)) and (not match["bare"] or bool(match["dot"]) == bool(keys)):
        bare = match["bare"] or match["index"]
        keys.append(Bare(bare) if bare else unescape(match["single"] or match["double"] or ""))
        position = match.end()
    return tuple(keys), position


def parse_name(text: str) -> FieldPath:
    """The keys in a dotted name such as `items.0.['a.b']`. Raises ValueError."""
    keys, end = read_name(text)
    if not keys or end < len(text):
        raise ValueError(
            f"{text!r} is not a field's name, from character {end + 1}. Join keys with dots, and write a key that "
            "holds a dot or a bracket as ['a.b']"
        )
    return keys


def spell_name(path: Iterable[str | int]) -> str:
    """A field's name in records. Indexes are bare until a key needs brackets."""
    parts, bracketed = [], False
    for key in path:
        if isinstance(key, int):
            parts.append(f"[{key}]" if bracketed else str(key))
        elif _PLAIN.fullmatch(key):
            parts.append(key)
        else:
            bracketed = True
            parts.append("['" + key.replace("\\", "\\\\").replace("'", "\\'") + "']")
    return ".".join(parts)


def value_at(value: Any, path: FieldPath) -> Any:
    """The field's value, or None if it is null or absent."""
    for key in path:
        if type(value) is dict:
            value = value.get(key)
        elif type(value) is list and key.isdecimal() and int(key) < len(value):
            value = value[int(key)]
        else:
            return None
    return value

"""Default point names, and the rules of `app.ExcludePaths`."""

import re
from collections.abc import Iterable
from typing import Any

from pointsmith.base.errors import shorten
from pointsmith.records.shapes.readers import Rules
from pointsmith.scripting.tokens.paths import segments
from pointsmith.scripting.values import unwrap

_NEEDS_BRACKETS = re.compile(r"[.\[\]]")


def point_name(parent: str, key: str | int) -> str:
    """`a.b[0].c`. A key that is empty or holds `.`, `[` or `]` is written `['pm2.5']`, so names never collide."""
    if not isinstance(key, str):
        return f"{parent}[{key}]"
    if not key or _NEEDS_BRACKETS.search(key):
        escaped = key.replace("\\", "\\\\").replace("'", "\\'")
        return f"{parent}['{escaped}']"
    return f"{parent}.{key}" if parent else key


def parse_rules(pointers: Any) -> Rules:
    if isinstance(pointers, str) or not isinstance(pointers, Iterable | None):
        raise TypeError(f'app.ExcludePaths must be a list, such as ["/ts"], not {shorten(repr(pointers))}')
    try:
        return tuple(segments(unwrap(pointer)) for pointer in pointers or ())
    except ValueError as error:
        raise ValueError(f"in app.ExcludePaths, {error}") from None

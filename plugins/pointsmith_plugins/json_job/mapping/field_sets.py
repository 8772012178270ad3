"""Settings that list fields: `included_fields` and their like."""

import fnmatch
import glob
import re
from collections.abc import Iterable

from pointsmith.kit.placeholders import Bare, FieldPath

_END = "\x1f"
"""Ends each key, so that a dot inside a key is not taken for the dot between two."""


class FieldSet:
    """An entry covers all that is below it. An unquoted `*` stands for any text, dots included."""

    def __init__(self, entries: Iterable[FieldPath]) -> None:
        patterns = ["".join(_pattern(key) + _END for key in entry) + "*" for entry in entries]
        self._regex = re.compile("|".join(map(fnmatch.translate, patterns))) if patterns else None

    def __contains__(self, path: FieldPath) -> bool:
        return bool(self._regex and self._regex.match(_END.join(path) + _END))

    def __bool__(self) -> bool:
        return self._regex is not None


def _pattern(key: str) -> str:
    return "*".join(map(glob.escape, key.split("*"))) if isinstance(key, Bare) else glob.escape(key)

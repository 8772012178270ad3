"""Flattens nested objects into columns.

A column's name depends on its keys and the job file alone, never on what else was read. So it is the same on every
worker and in every run, and no two paths may share one. A target that ignores case tells apart
names that differ only in that.
"""

import re
from collections.abc import Collection, Iterable
from hashlib import blake2b
from typing import Any

from pointsmith import Reject

Keys = tuple[str, ...]

LONGEST_NAME = 63
"""In bytes. PostgreSQL silently cuts a longer one."""
POSTGRES_OWN = frozenset({"cmax", "cmin", "ctid", "tableoid", "xmax", "xmin"})

_WORDS = re.compile(r"_?[^\W_]+(_[^\W_]+)*")
_HASHED = re.compile(r"_x[0-9a-f]{8}$")
_MOST_CACHED = 20_000


def column_name(keys: Keys, taken: frozenset[str] = frozenset()) -> str:
    """`taken` are the table's other columns, case-folded."""
    name = "__".join(keys)
    # The keys can be read back from such a name, which is what makes it unique.
    is_readable = all(map(_WORDS.fullmatch, keys)) and not _HASHED.search(name)
    if is_readable and len(name.encode()) <= LONGEST_NAME and name.casefold() not in taken | POSTGRES_OWN:
        return name
    suffix = "_x" + blake2b(ascii(keys).encode(), digest_size=4).hexdigest()
    stem = "__".join(re.sub(r"\W+", "_", key).rstrip("_") for key in keys)
    return stem.encode()[: LONGEST_NAME - len(suffix)].decode(errors="ignore") + suffix


class _Object:
    """What was worked out for the keys of the objects at one path."""

    __slots__ = ("names", "objects", "path")

    def __init__(self, path: Keys) -> None:
        self.path = path
        self.names: dict[str, str] = {}
        """An omitted key's is empty."""
        self.objects: dict[str, _Object | None] = {}


class Flattener:
    def __init__(self, omitted: Iterable[Keys], declared: Collection[str], mentioned: Iterable[str] = ()) -> None:
        """A top-level key that the job file has `mentioned`, say as a merge key, keeps its spelling."""
        self._omitted = frozenset(omitted)
        self._mentioned = set(mentioned) - set(declared)
        self._spelt: dict[Keys, str] = {(name,): name for name in self._mentioned if not re.fullmatch(r"\w+", name)}
        self._taken = frozenset(name.casefold() for name in (*declared, *self._spelt.values()))
        self._forget()

    def add_columns(self, value: Any, row: dict[str, Any]) -> None:
        """An array stays whole, in one column. What is not an object at all goes into the column `value`."""
        if type(value) is dict:
            self._walk(value, self._root, row)
        elif () not in self._omitted:
            self._walk({"value": value}, self._root, row)

    def _walk(self, values: dict[str, Any], known: _Object, row: dict[str, Any]) -> None:
        names = known.names
        for key, value in values.items():
            if type(value) is dict:
                if inner := known.objects[key] if key in known.objects else self._learn_object(known, key):
                    self._walk(value, inner, row)
                continue
            try:
                name = names[key]
            except KeyError:
                name = self._learn_name(known, key)
            if name:
                row[name] = value

    def _learn_object(self, known: _Object, key: str) -> _Object | None:
        path = self._new_path(known, key)
        self._refuse_if_mentioned(path)
        known.objects[key] = None if path in self._omitted else _Object(path)
        return known.objects[key]

    def _learn_name(self, known: _Object, key: str) -> str:
        path = self._new_path(known, key)
        if len(path) > 1:
            self._refuse_if_mentioned(path)
        known.names[key] = "" if path in self._omitted else self._spelt.get(path) or column_name(path, self._taken)
        return known.names[key]

    def _refuse_if_mentioned(self, path: Keys) -> None:
        """The target would find no such column, and for `delete_when` that would silently mean no deletion."""
        if (name := ".".join(path)) in self._mentioned:
            example = "__".join(path if len(path) > 1 else (*path, "KEY"))
            raise Reject(f"`targets` names {name!r}, but objects are flattened. Name the column, as in {example}")

    def _new_path(self, known: _Object, key: str) -> Keys:
        self._cached += 1
        if self._cached > _MOST_CACHED:
            self._forget()
        return (*known.path, key)

    def _forget(self) -> None:
        self._root = _Object(())
        self._cached = 0

"""Finds the parts of an object that may be rows of readings, and shows every kind of row as an object."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from pointsmith.authoring.guesses.model import RowsKind
from pointsmith.authoring.guesses.times import is_time_name
from pointsmith.authoring.guesses.values import Keys, pointer_to

_LONGEST_ARRAY_ROW = 16
_LIKE_A_TIME = re.compile(r"\d{4}-\d\d-\d\d.*|1\d{9}(\d{3})?")


def find_rows(objects: Sequence[Any]) -> dict[Keys, RowsKind]:
    """The places that have one kind of rows in each object that has anything there."""
    kinds: dict[Keys, set[RowsKind | None]] = {}
    for each in objects:
        for keys, kind in _parts(each, ()):
            kinds.setdefault(keys, set()).add(kind)
    agreed = {keys: kind for keys, (kind, *others) in kinds.items() if kind and not others}
    return dict(sorted(agreed.items(), key=lambda item: pointer_to(item[0])))


def _parts(value: Any, keys: Keys) -> Iterator[tuple[Keys, RowsKind | None]]:
    if value in (None, [], {}):
        return
    kind = _kind(value)
    yield keys, kind
    if isinstance(value, dict) and kind is not RowsKind.KEYED:
        for key, item in value.items():
            yield from _parts(item, (*keys, key))


def _kind(value: Any) -> RowsKind | None:
    if isinstance(value, list):
        if all(isinstance(item, dict) for item in value):
            return RowsKind.OBJECTS
        if all(_is_column(item) and 2 <= len(item) <= _LONGEST_ARRAY_ROW for item in value):
            return RowsKind.ARRAYS
    elif isinstance(value, dict):
        if all(isinstance(key, str) and _LIKE_A_TIME.fullmatch(key) for key in value):
            return RowsKind.KEYED
        if len(parallel_columns(value)) > 1:
            return RowsKind.COLUMNS
        if len(timed_members(value)) > 1:
            return RowsKind.NAMED
    return None


def _is_column(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and not any(isinstance(item, dict | list) for item in value)


def parallel_columns(holder: Any) -> dict[str, list[Any]]:
    """The arrays of scalars that are as long as the longest one with a name such as `time`."""
    columns = {key: item for key, item in holder.items() if _is_column(item)} if isinstance(holder, dict) else {}
    length = max((len(column) for key, column in columns.items() if is_time_name(key)), default=0)
    return {key: column for key, column in columns.items() if len(column) == length}


def timed_members(holder: Any) -> dict[str, dict[str, Any]]:
    """The largest set of member objects that have the same keys, among them one such as `time`."""
    alike = defaultdict[frozenset[str], dict[str, Any]](dict)
    for key, item in holder.items() if isinstance(holder, dict) else ():
        if isinstance(item, dict) and len(item) > 1 and any(map(is_time_name, item)):
            alike[frozenset(item)][key] = item
    return max(alike.values(), key=len, default={})


def covered(keys: Keys, kind: RowsKind, parts: Sequence[Any]) -> list[Keys]:
    """What the rows stand for: all that is at `keys`, or some of its members."""
    if kind not in (RowsKind.COLUMNS, RowsKind.NAMED):
        return [keys]
    members = parallel_columns if kind is RowsKind.COLUMNS else timed_members
    names = dict.fromkeys(name for part in parts for name in members(part))
    is_whole = all(name in names for part in parts for name in part or ())
    return [keys] if is_whole else [(*keys, name) for name in names]


def rows_in(value: Any, kind: RowsKind) -> list[Any]:
    if not isinstance(value, dict | list):
        return []
    match kind:
        case RowsKind.OBJECTS:
            return list(value)
        case RowsKind.ARRAYS:
            return [dict(enumerate(row)) for row in value]
        case RowsKind.COLUMNS:
            columns = parallel_columns(value)
            return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        case RowsKind.NAMED:
            return list(timed_members(value).values())
        case RowsKind.KEYED:
            return [{"time": time, "value": row} for time, row in dict(value).items()]

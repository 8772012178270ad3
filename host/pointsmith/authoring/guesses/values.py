"""Ways to look at decoded messages."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from jsonpointer import JsonPointer

from pointsmith.api.settings import Limits
from pointsmith.base.errors import Reject
from pointsmith.reading.decoding import parse_json

Keys = tuple[Any, ...]
"""The steps to a value: keys, indexes, or EACH."""
Columns = dict[Keys, list[Any]]
"""For each field, its text or number in each object, or None."""

EACH = None
"""The step to every element of an array."""

_MOST_ENCODINGS = 3


def pointer_to(keys: Keys) -> str:
    return str(JsonPointer.from_parts(["*" if key is EACH else key for key in keys]).path)


def members(value: Any, keys: Keys = ()) -> Iterator[tuple[Keys, Any]]:
    """The scalars and arrays that are inside no array."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from members(item, (*keys, key))
    else:
        yield keys, value


def leaves(value: Any, keys: Keys = (), *, indexed: bool = False) -> Iterator[tuple[Keys, Any]]:
    """Every scalar. A place in an array is EACH, unless `indexed`."""
    for below, member in members(value, keys):
        if isinstance(member, list):
            for index, item in enumerate(member):
                yield from leaves(item, (*below, index if indexed else EACH), indexed=indexed)
        else:
            yield below, member


def size(values: Sequence[Any]) -> int:
    return sum(1 for _ in leaves(list(values)))


def at(value: Any, keys: Keys) -> Any:
    """None if it is not there."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def columns_of(objects: Sequence[Any], least_share: float) -> Columns:
    """The fields that this share of the objects have, in an order that does not depend on that of their keys."""
    found: dict[Keys, dict[int, Any]] = defaultdict(dict)
    for index, each in enumerate(objects):
        for keys, value in members(each):
            if keys and type(value) in (str, int, float) and value != "":
                found[keys][index] = value
    common = (keys for keys, values in found.items() if len(values) >= least_share * len(objects))
    return {keys: list(map(found[keys].get, range(len(objects)))) for keys in sorted(common, key=pointer_to)}


def present(column: Sequence[Any]) -> list[Any]:
    return [value for value in column if value is not None]


@lru_cache(maxsize=4096)
def words(*keys: Any) -> str:
    """`deviceInfo`, `devEUI` gives `device_info_dev_eui`."""
    text = "_".join(key for key in keys if isinstance(key, str))
    return "_".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", text)).lower()


def score(name: str, scores: Mapping[str, int]) -> int:
    """That of the first pattern which matches."""
    return next((points for pattern, points in scores.items() if re.fullmatch(pattern, name)), 0)


def unpack(messages: Sequence[Any]) -> tuple[list[Any], list[Keys]]:
    """The messages with each text that holds JSON replaced by its value, and those places, outer ones first."""
    unpacked, places = list(messages), list[Keys]()
    for _ in range(_MOST_ENCODINGS):
        holds_json: dict[Keys, bool] = {}
        for message in unpacked:
            for keys, value in leaves(message):
                if isinstance(value, str) and value and holds_json.get(keys, True):
                    holds_json[keys] = _inner(value) is not None
        found = [keys for keys, always in holds_json.items() if always]
        if not found:
            break
        for keys in found:
            unpacked = [_unpacked(message, keys) for message in unpacked]
        places += found
    return unpacked, places


def _inner(text: str) -> Any:
    """The object or array that the text holds, or a text that in turn holds one. Otherwise None."""
    if text.lstrip().startswith(("{", "[", '"')):
        with suppress(Reject, RecursionError):
            value = parse_json(text.encode(errors="replace"))
            if isinstance(value, str):
                return value if _inner(value) is not None else None
            return value if all(len(keys) < Limits.depth for keys, _ in leaves(value)) else None
    return None


def _unpacked(value: Any, keys: Keys) -> Any:
    if not keys:
        return _inner(value) if isinstance(value, str) and value else value
    if keys[0] is EACH and isinstance(value, list):
        return [_unpacked(item, keys[1:]) for item in value]
    if isinstance(value, dict) and keys[0] in value:
        return value | {keys[0]: _unpacked(value[keys[0]], keys[1:])}
    return value

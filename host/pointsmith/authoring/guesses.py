"""Guesses where messages keep their time and their device's name, and whether a document is a list of messages."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from jsonpointer import JsonPointer

from pointsmith.scripting.dates import DateFromIsoString, ParseDate
from pointsmith.scripting.values import DECIMAL

Keys = tuple[str, ...]

_ENOUGH = 0.7
"""The share of the messages in which a field has to be usable."""
_EPOCH_SECONDS = (946_684_800, 4_102_444_800)  # The years 2000 to 2099.
_UNITS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
# Only forms that have one meaning: 01/02/2024 is left to the user.
_TIME_FORMATS = ("%Y/%m/%d %H:%M:%S", "%d.%m.%Y %H:%M:%S", "%a, %d %b %Y %H:%M:%S %Z", "%a, %d %b %Y %H:%M:%S %z")

# A key's words in lower case, joined by "_", and how well each speaks for the field.
_TIME_NAMES = {
    r"time_?stamp(_\w+)?|ts|time|date_?time|(event|unix|utc)_?time|epoch|dt|t": 10,
    r"(measured|observed|recorded|sampled|reported|received)(_at|_on|_time)?|date|when": 8,
    r"(.*_)?(timestamp|ts|time|date|stamp|tstamp|updated|created|generated|reported|seen|at|utc|epoch)(_.*)?": 5,
}
_NOT_NOW = re.compile(r"expir|boot|sunrise|sunset|next|install|birth|until|manufact|build|calibrat|reset")
_TIME_OF_DAY = re.compile(r"\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:?\d\d)?")
_DEVICE_NAMES = {
    r"(device|dev)_?(id|eui)|device|entity": 10,
    r"(sensor|station|meter|machine|asset|node|host|vehicle|equipment|thing)_?(id|name)?|device_?name": 9,
    r"(device_)?serial(_?(number|no))?|sn|mac(_?addr(ess)?)?|imei|vin|client_?id": 8,
    r"id|uid|uuid": 6,
    r"name|site|source": 4,
}
_LEAST_SCORE = 3


@dataclass(frozen=True)
class Field:
    keys: Keys
    example: Any
    reader: str = ""
    """For a time: "iso", a unit of `DateFromEpoch`, or a format of `ParseDate`."""
    in_envelope: bool = False
    """Whether it is outside the array whose elements are the messages."""
    time_of_day: "Field | None" = None
    """For a date alone: the field beside it that has the rest."""

    @property
    def pointer(self) -> str:
        return pointer_to(self.keys)


@dataclass(frozen=True)
class Guess:
    time: Field | None
    device: Field | None
    quoted_numbers: bool = False
    """Whether all the numbers come as text."""

    @property
    def fields(self) -> list[Field]:
        return [field for field in (self.time, self.time and self.time.time_of_day, self.device) if field]

    @property
    def required(self) -> list[str]:
        """The JSON Pointers that a parser needs in each message."""
        return [field.pointer for field in self.fields if not field.in_envelope]

    @property
    def keep(self) -> list[str]:
        """Those that it needs from around the messages."""
        return [field.pointer for field in self.fields if field.in_envelope]


def pointer_to(keys: Sequence[str]) -> str:
    return str(JsonPointer.from_parts(keys).path)


def guess_fields(messages: Sequence[Any], documents: Sequence[Any] = ()) -> Guess:
    """From decoded messages. What they lack is looked for in `documents`, if they are those documents' elements."""
    time = _best_time(messages) or _best_time(documents, in_envelope=True)
    device = _best_device(messages, time) or _best_device(documents, time, in_envelope=True)
    used = {field.keys for field in (time, device) if field}
    values = [value for message in messages for keys, value in leaves(message) if keys not in used]
    quoted = any(isinstance(value, str) and DECIMAL.fullmatch(value) for value in values)
    return Guess(time, device, quoted and not any(type(value) in (int, float) for value in values))


def guess_each(documents: Sequence[Any]) -> str | None:
    """The JSON Pointer of the array whose elements are the real messages, if these documents have one."""
    arrays: dict[Keys, list[Any]] = defaultdict(list)
    holders: dict[Keys, int] = defaultdict(int)
    for document in documents:
        for keys, value in _members(document):
            if isinstance(value, list) and all(isinstance(item, dict) for item in value):
                arrays[keys] += value
                holders[keys] += 1
    sizes = {keys: _size(items) for keys, items in arrays.items() if holders[keys] == len(documents) and items}
    if not sizes:
        return None
    keys = max(sizes, key=sizes.__getitem__)
    if not keys:
        return ""
    # Splitting drops what is around the array, so that must be little, and the elements must gain by it.
    outer, inner = guess_fields(documents), guess_fields(arrays[keys])
    gains = (inner.time and not outer.time) or (inner.device and not outer.device)
    others = sum(size for other, size in sizes.items() if other != keys)
    is_bulk = len(arrays[keys]) > len(documents) and not others and sizes[keys] >= 0.6 * _size(documents)
    return pointer_to(keys) if gains and is_bulk else None


def leaves(value: Any, keys: Keys = ()) -> Iterator[tuple[Keys, Any]]:
    """Every scalar, with "*" for a place in an array."""
    for below, member in _members(value, keys):
        if isinstance(member, list):
            for item in member:
                yield from leaves(item, (*below, "*"))
        else:
            yield below, member


def _members(value: Any, keys: Keys = ()) -> Iterator[tuple[Keys, Any]]:
    """The scalars and arrays that are inside no array."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _members(item, (*keys, key))
    else:
        yield keys, value


def _size(value: Any) -> int:
    return sum(1 for _ in leaves(list(value)))


def _columns(messages: Sequence[Any]) -> dict[Keys, list[Any]]:
    """The text and numbers of each field that enough of the messages have."""
    columns = defaultdict(list)
    for message in messages:
        for keys, value in _members(message):
            if keys and type(value) in (str, int, float) and value != "":
                columns[keys].append(value)
    return {keys: values for keys, values in columns.items() if len(values) >= _ENOUGH * len(messages)}


def _words(key: str) -> str:
    return "_".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", key)).lower()


def _score(words: str, names: dict[str, int]) -> int:
    return next((score for pattern, score in names.items() if re.fullmatch(pattern, words)), 0)


def _best_time(messages: Sequence[Any], in_envelope: bool = False) -> Field | None:
    ranked, columns = {}, _columns(messages)
    for keys, values in columns.items():
        words = _words(keys[-1])
        named = _score(words, _TIME_NAMES)
        if _NOT_NOW.search(words) or not (named or _time_reader(values[0]) == "iso"):
            continue
        readers = [_time_reader(value) for value in values]
        reader = max(dict.fromkeys(readers), key=readers.count)
        share = readers.count(reader) / len(messages)
        if reader and share >= _ENOUGH:
            field = Field(keys, values[readers.index(reader)], reader, in_envelope)
            field = replace(field, time_of_day=_time_of_day(field, columns))
            ranked[field] = (share > 0.99, named - len(keys), share)
    return max(ranked, key=ranked.__getitem__, default=None)


def _time_of_day(date: Field, columns: dict[Keys, list[Any]]) -> Field | None:
    if not re.fullmatch(r"\d{4}-\d\d-\d\d", str(date.example)):
        return None
    for keys, values in columns.items():
        is_beside = keys[:-1] == date.keys[:-1] and _score(_words(keys[-1]), _TIME_NAMES)
        if is_beside and all(_TIME_OF_DAY.fullmatch(str(value)) for value in values):
            return Field(keys, values[0], in_envelope=date.in_envelope)
    return None


def _time_reader(value: str | float) -> str:
    if not isinstance(value, str) or (len(value) < 30 and DECIMAL.fullmatch(value)):
        number = float(value) if isinstance(value, str) else value
        earliest, latest = _EPOCH_SECONDS
        return next((unit for unit, size in _UNITS.items() if earliest * size <= number < latest * size), "")
    with suppress(ValueError):
        DateFromIsoString(value)
        return "iso"
    for format in _TIME_FORMATS:
        with suppress(ValueError):
            ParseDate(value, format, "UTC")
            return format
    return ""


def _best_device(messages: Sequence[Any], time: Field | None, in_envelope: bool = False) -> Field | None:
    ranked = {}
    for keys, values in _columns(messages).items():
        if (time and keys == time.keys) or any(type(value) is float for value in values):
            continue
        own = _score(_words(keys[-1]), _DEVICE_NAMES)
        # {"device": {"id": 7}} says as much as {"device_id": 7}, and {"wifi": {"id": 7}} says little.
        joined = _score(_words("_".join(keys[-2:])), _DEVICE_NAMES)
        score = max(joined, own - (len(keys) - 1) * (1 if own > 6 else 4))
        if score >= _LEAST_SCORE:
            ranked[Field(keys, values[0], in_envelope=in_envelope)] = (len(values) / len(messages) > 0.99, score)
    return max(ranked, key=ranked.__getitem__, default=None)

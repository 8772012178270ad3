"""Reads network commands into records that keep their text."""

import math
import re
from collections import defaultdict
from collections.abc import Callable
from itertools import groupby
from typing import TYPE_CHECKING, Any

from pointsmith import GOOD, Message, Processor, Reject, Settings
from pointsmith.kit import parse_iso, shorten, to_micros
from pointsmith_plugins.atsd.limits import check_severity, check_tag_count, check_time
from pointsmith_plugins.atsd.syntax import CommandField, Invalid, Parsed, split_commands

if TYPE_CHECKING:
    from pointsmith import Output

BAD = 0
"""The quality of a NaN, which is a point with no value."""

_INTEGER = re.compile(r"[-+]?[0-9]+")
_NUMBER = re.compile(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
_DATE = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d{1,9})?(Z|[-+]\d\d:?\d\d)", re.ASCII)


class CommandsProcessor(Processor[Settings]):
    decode = "text"

    def process(self, message: Message, output: "Output") -> None:
        text = message.data
        if not isinstance(text, str):
            raise Reject("network commands are text: remove `decode` from this block")
        if not text.strip():
            output.skip("blank messages")
            return
        try:
            for command in split_commands(text):
                _write(command, message.time, output)
        except Invalid as fault:
            line, column = text.count("\n", 0, fault.offset) + 1, fault.offset - text.rfind("\n", 0, fault.offset)
            raise Reject(f"invalid network command: {fault}", line=line, column=column) from None


def _write(command: Parsed, now: int, output: "Output") -> None:
    singles, pairs = _read_fields(command)
    time = singles.get("time", now)
    try:
        if "e" not in singles:
            raise ValueError("it needs an entity, e:name")
        check_tag_count(len(pairs["t"]) + len(pairs["k"]) + len(pairs["v"]))
        if command.verb == "series":
            _write_series(singles["e"], time, pairs, command.text, output)
        elif command.verb == "property":
            if "t" not in singles or not any(value for _, value in pairs["v"]):
                raise ValueError("a property needs a type, t:type, and a value that is not empty, v:name=value")
            values, key = dict(pairs["v"]), dict(pairs["k"])
            output.property(singles["e"], singles["t"], time, values, key=key, command=command.text)
        else:
            if not singles.get("m") and not pairs["t"]:
                raise ValueError("a message needs text, m:text, or a tag, t:name=value")
            output.event(singles["e"], time, singles.get("m", ""), tags=dict(pairs["t"]), command=command.text)
    except ValueError as fault:
        raise Invalid(str(fault), command.offset) from None


def _write_series(entity: str, time: int, pairs: dict[str, list[Any]], text: str, output: "Output") -> None:
    if not (metrics := pairs["m"] + pairs["x"]):
        raise ValueError("a series needs a number, m:name=1, or text, x:name=text")
    for quality, alike in groupby(metrics, lambda metric: BAD if metric[1] is None else GOOD):
        names, values = zip(*alike, strict=True)
        output.points(entity, time, names, values, quality=quality, tags=dict(pairs["t"]), command=text)
        text = ""


def _read_fields(command: Parsed) -> tuple[dict[str, Any], dict[str, list[tuple[str, Any]]]]:
    """The fields that hold one value, and those that hold a name and a value, by prefix."""
    singles: dict[str, Any] = {}
    pairs: dict[str, list[tuple[str, Any]]] = defaultdict(list)
    for field in command.fields:
        try:
            if field.second is None:
                slot = "time" if field.prefix in _TIMES else field.prefix
                if slot in singles:
                    raise ValueError("there is a second time" if slot == "time" else f"there is a second {slot}:")
                singles[slot] = _reader(command.verb, field)(field.first)
            else:
                value = _reader(command.verb, field)(field.second)
                if (command.verb, field.first.lower()) == ("message", "severity"):
                    check_severity(value)
                pairs[field.prefix].append((_name(field.first), value))
        except ValueError as fault:
            raise Invalid(str(fault), field.offset) from None
    return singles, pairs


def _reader(verb: str, field: CommandField) -> Callable[[str], Any]:
    singles, pairs = _SINGLES[verb], _PAIRS[verb]
    if read := (singles if field.second is None else pairs).get(field.prefix):
        return read
    if field.prefix in pairs:
        raise ValueError(f"{field.prefix}: needs a name and a value, {field.prefix}:name=value")
    if field.prefix in singles:
        raise ValueError(f"{field.prefix}: takes one value, which needs double quotes if it holds =")
    known = " ".join(f"{prefix}:" for prefix in singles | pairs)
    raise ValueError(f"a {verb} command has no field {shorten(field.prefix, 20)}:, only {known}")


def _name(text: str) -> str:
    if not text or " " in text:
        raise ValueError(f"a name cannot be empty or hold a space, as {shorten(text)!r} does")
    return text


def _number(text: str) -> int | float | None:
    if text == "NaN":
        return None
    if not _NUMBER.fullmatch(text):
        raise ValueError(f"{shorten(text)!r} is not a number or NaN. Text goes in x:name=text")
    if math.isinf(number := float(text)):
        raise ValueError(f"the number {shorten(text)} is too large")
    return int(text) if _INTEGER.fullmatch(text) else number


def _flag(text: str) -> bool:
    if text not in ("true", "false"):
        raise ValueError(f"{shorten(text)!r} is not true or false")
    return text == "true"


def _date(text: str) -> int:
    if not _DATE.fullmatch(text):
        raise ValueError(f"{shorten(text)!r} is not a time with a zone, such as 2024-05-01T12:00:00Z")
    try:
        moment = parse_iso(text)
    except ValueError:
        raise ValueError(f"there is no time {text}") from None
    return check_time(to_micros(moment))


def _epoch(micros_each: int) -> Callable[[str], int]:
    def read(text: str) -> int:
        if not _INTEGER.fullmatch(text):
            raise ValueError(f"{shorten(text)!r} is not a Unix time, which is a whole number")
        return check_time(int(text) * micros_each)

    return read


_Readers = dict[str, Callable[[str], Any]]
_TIMES: _Readers = {"d": _date, "ms": _epoch(1000), "s": _epoch(1_000_000)}
_SINGLES: dict[str, _Readers] = {
    "series": {"e": _name, **_TIMES, "a": _flag},
    "property": {"e": _name, **_TIMES, "t": _name, "p": _flag},
    "message": {"e": _name, **_TIMES, "m": str, "p": _flag},
}
_PAIRS: dict[str, _Readers] = {
    "series": {"m": _number, "x": str, "t": str},
    "property": {"k": str, "v": str},
    "message": {"t": str},
}

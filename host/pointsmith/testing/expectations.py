"""The lines of a NAME.expected.jsonl: records as `--format jsonl` prints them, and rejects."""

import re
from collections.abc import Iterable, Iterator, Sequence
from heapq import merge
from json import JSONDecodeError
from operator import itemgetter
from pathlib import Path
from typing import Any

from pointsmith.base.errors import JobError, did_you_mean
from pointsmith.base.times import iso, read_iso
from pointsmith.engine.tasks import Outcome
from pointsmith.journal.rejects import Rejected
from pointsmith.reading.settings_file import read_text
from pointsmith.records.kinds import CLASSES, GOOD, parse_values
from pointsmith.records.values import to_json

Line = dict[str, Any]

_FIELDS = {kind: each.FIELDS for kind, each in CLASSES.items()} | {"reject": ("message", "stage", "reason")}
_DEFAULTS: Line = {"quality": GOOD, "tags": {}, "key": {}}
_TYPES: dict[str, tuple[type, str]] = {
    **dict.fromkeys(("tags", "key", "values"), (dict, "an object")),
    **dict.fromkeys(("quality", "message"), (int, "a whole number")),
    **dict.fromkeys(("entity", "name", "type", "text", "table", "time", "stage", "reason"), (str, "text")),
}
_SCRIPT_PLACE = re.compile(r"^.*?, line \d+: ")


def lines_of(outcome: Outcome) -> Iterator[Line]:
    """Its records and rejects, in the order of their messages."""
    records = ((record.message, record.as_json()) for record in outcome.records)
    rejects = ((reject.message, _reject_line(reject)) for reject in outcome.rejects)
    return map(itemgetter(1), merge(records, rejects, key=itemgetter(0)))


def _reject_line(reject: Rejected) -> Line:
    # Without the script's line, or every edit above it would fail the case.
    reason = reject.reason.partition("\n")[0]
    reason = _SCRIPT_PLACE.sub("", reason) if reject.file else reason
    return {"kind": "reject", "message": reject.message + 1, "stage": reject.stage, "reason": reason}


def expected_text(lines: Iterable[Line]) -> bytes:
    return "".join(to_json(line) + "\n" for line in lines).encode(errors="backslashreplace")


def read_expected(path: Path) -> list[Line]:
    """A line may leave out `kind` for a point, a default, and any field of a reject."""
    lines = []
    for number, text in enumerate(read_text(path, "expectation").split("\n"), 1):
        try:
            if text.strip():
                lines.append(_complete(parse_values(text)))
        except JSONDecodeError as error:
            advice = "Write one record a line, or rewrite the file with `pointsmith test --update`."
            raise JobError(f"{path}:{number}:{error.colno}: not JSON: {error.msg}. {advice}") from None
        except (ValueError, OverflowError, RecursionError) as error:
            raise JobError(f"{path}:{number}: {error}") from None
    return lines


def _complete(given: Any) -> Line:
    if not isinstance(given, dict):
        raise ValueError("a line should be one record, as a JSON object.")
    kind = str(given.get("kind", "point"))
    if kind not in _FIELDS:
        raise ValueError(f"there is no kind {kind!r}. The kinds are: {', '.join(_FIELDS)}.")
    if kind == "message":
        return _message(given)
    return _checked(kind, given, _FIELDS[kind], _DEFAULTS, _TYPES)


def _message(given: Line) -> Line:
    """A payload that is not text stands for its JSON, as in `app.Publish`."""
    if not isinstance(given.get("payload", ""), str):
        given = given | {"payload": to_json(given["payload"])}
    defaults: Line = {"key": None, "retain": False, "headers": {}, "base64": False}
    types = {"topic": (str, "text"), "headers": (dict, "an object"), "retain": (bool, "true or false")}
    types |= {} if given.get("key") is None else {"key": (str, "text")}
    line = _checked("message", given, (*_FIELDS["message"], "base64"), defaults, types)
    return {name: value for name, value in line.items() if name != "base64" or value}


def _checked(kind: str, given: Line, fields: Sequence[str], defaults: Line, types: dict[str, Any]) -> Line:
    for name in given.keys() - {"kind", *fields}:
        hint = did_you_mean(name, fields) or f" Its fields are: {', '.join(fields)}."
        raise ValueError(f"a {kind} has no field {name!r}.{hint}")
    line: Line = {"kind": kind}
    for name in fields:
        if name in given or name in defaults:
            line[name] = given.get(name, defaults.get(name))
            if name in types and type(line[name]) is not types[name][0]:
                raise ValueError(f"{name!r} should be {types[name][1]}.")
        elif kind != "reject":
            raise ValueError(f"a {kind} needs the field {name!r}.")
    if "time" in line:
        line["time"] = _in_utc(line["time"])
    return line


def _in_utc(text: str) -> str:
    try:
        return iso(read_iso(text))
    except ValueError:
        raise ValueError(f"{text!r} is not an ISO 8601 time, such as 2024-05-01T12:00:00Z.") from None

"""Compares what a case gave with what it should, record by record."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from pointsmith.base.errors import shorten
from pointsmith.records.kinds import GOOD
from pointsmith.records.values import to_json
from pointsmith.testing.expectations import Line

_IDENTITY = ("kind", "table", "topic", "entity", "name", "type", "time", "tags", "key")
_ABSENT: Any = object()


@dataclass(frozen=True)
class Difference:
    """A record that is missing (no `actual`), unexpected (no `expected`), or changed."""

    expected: Line | None
    actual: Line | None

    @property
    def change(self) -> str:
        return "unexpected" if self.expected is None else "missing" if self.actual is None else "changed"

    @property
    def fields(self) -> dict[str, tuple[str, str]]:
        """For a changed record: the expected and the actual value of each field that differs, as JSON text."""
        if self.expected is None or self.actual is None:
            return {}
        before, after = _flat(self.expected), _flat(self.actual)
        pairs = {name: (before.get(name, _ABSENT), after.get(name, _ABSENT)) for name in before | after}
        return {name: _apart(*map(_spell, pair)) for name, pair in pairs.items() if _exact(pair[0]) != _exact(pair[1])}

    def __str__(self) -> str:
        if fields := self.fields:
            changes = "; ".join(f"{name} {before} -> {after}" for name, (before, after) in fields.items())
            return f"~ {_title(self.expected or {})}: {changes}"
        line = self.expected or self.actual or {}
        return f"{'-' if self.actual is None else '+'} {_title(line)}{_content(line)}"


def compare(expected: Sequence[Line], actual: Sequence[Line]) -> list[Difference]:
    """Order counts only among records of one identity, where the last may win: a series at one time, or a table."""
    expected = stated_rejects(expected, actual, as_actual=True)
    if len(expected) == len(actual) and list(map(repr, expected)) == list(map(repr, actual)):
        return []
    wanted, got = _grouped(expected), _grouped(actual)
    missing: list[Line] = []
    unexpected: list[Line] = []
    for identity in wanted | got:
        before, after = wanted.get(identity, []), got.get(identity, [])
        if list(map(_exact, before)) != list(map(_exact, after)):
            left, right = _unpaired(before, after, _exact)[1:]
            if not left and not right:  # The same records in another order.
                moved = [pair for pair in zip(before, after, strict=True) if _exact(pair[0]) != _exact(pair[1])]
                left, right = [pair[0] for pair in moved], [pair[1] for pair in moved]
            missing += left
            unexpected += right
    changed: list[tuple[Line, Line]] = []
    for alike in _identity, _series:
        pairs, missing, unexpected = _unpaired(missing, unexpected, alike)
        changed += pairs
    differences = [Difference(*pair) for pair in changed]
    differences += [Difference(line, None) for line in missing] + [Difference(None, line) for line in unexpected]
    # A new reject explains the records that are missing, so it comes first.
    return sorted(differences, key=lambda each: (each.actual or {}).get("kind") != "reject")


def stated_rejects(expected: Sequence[Line], actual: Sequence[Line], *, as_actual: bool) -> list[Line]:
    """Swaps each stated reject for the one that it describes: in `expected` if `as_actual`, else in `actual`."""
    free = [line for line in actual if line["kind"] == "reject"]
    swaps = {}
    # The most exact choose first, so that a vague one does not take theirs.
    for stated in sorted((line for line in expected if line["kind"] == "reject"), key=_vagueness):
        if match := next((line for line in free if _describes(stated, line)), None):
            free.remove(match)
            swaps[id(stated)], swaps[id(match)] = match, stated
    return [swaps.get(id(line), line) for line in (expected if as_actual else actual)]


def _vagueness(stated: Line) -> tuple[bool, int, int]:
    return "message" not in stated, -len(stated), -len(stated.get("reason", ""))


def _describes(stated: Line, reject: Line) -> bool:
    return all(value in reject[name] if name == "reason" else value == reject[name] for name, value in stated.items())


def _grouped(lines: Sequence[Line]) -> dict[Hashable, list[Line]]:
    groups = defaultdict(list)
    for line in lines:
        groups[_identity(line)].append(line)
    return groups


def _unpaired(
    left: list[Line], right: list[Line], key: Callable[[Line], Hashable]
) -> tuple[list[tuple[Line, Line]], list[Line], list[Line]]:
    """The pairs with an equal key, and what is left of each side."""
    waiting: dict[Hashable, deque[Line]] = defaultdict(deque)
    for line in right:
        waiting[key(line)].append(line)
    pairs = [(line, queue.popleft()) for line in left if (queue := waiting[key(line)])]
    paired = {id(line) for pair in pairs for line in pair}
    return pairs, [line for line in left if id(line) not in paired], [line for line in right if id(line) not in paired]


def _identity(line: Line) -> Hashable:
    return line.get("message"), *(_exact(line.get(name)) for name in _IDENTITY)


def _series(line: Line) -> Hashable:
    return tuple(line.get(name) for name in ("kind", "table", "topic", "name", "type", "message"))


def _exact(value: Any) -> Hashable:
    """Equal only for equal JSON: 1, 1.0 and true are three values, and 1.5 and 1.50 are one."""
    if isinstance(value, dict):
        return frozenset((key, _exact(item)) for key, item in value.items())
    if isinstance(value, list):
        return "list", *map(_exact, value)
    if isinstance(value, float | Decimal):
        return "fraction", Decimal(str(value))
    return type(value).__name__, value


def _flat(line: Line) -> Line:
    nested = [name for name in ("values", "tags", "key", "headers") if isinstance(line.get(name), dict)]
    inner = {f"{name}.{key}": item for name in nested for key, item in line[name].items()}
    return {name: value for name, value in line.items() if name not in nested} | inner


def _spell(value: Any) -> str:
    return "(none)" if value is _ABSENT else to_json(value)


def _apart(before: str, after: str) -> tuple[str, str]:
    """Both cut short, around the first place where they differ."""
    same = next((at for at, pair in enumerate(zip(before, after, strict=False)) if pair[0] != pair[1]), None)
    same = min(len(before), len(after)) if same is None else same
    if same > 60:
        before, after = "..." + before[same - 20 :], "..." + after[same - 20 :]
    return shorten(before, 120), shorten(after, 120)


def _title(line: Line) -> str:
    kind = line["kind"]
    if kind == "reject":
        return f"reject of message {line['message']}" if "message" in line else "reject"
    if kind == "row":
        return f"row of {line['table']}"
    if kind == "message":
        return f"message to {line['topic']}"
    tags = "".join(f" {name}={value}" for name, value in (line.get("tags") or line.get("key") or {}).items())
    name = line["name"] if kind == "point" else f"{kind} {line.get('type', '')}".rstrip()
    return f"{line['entity']} {name}{tags} at {line['time']}"


def _content(line: Line) -> str:
    if line["kind"] == "reject":
        return (f" ({line['stage']})" if "stage" in line else "") + (f": {line['reason']}" if "reason" in line else "")
    value = next(line[name] for name in ("value", "values", "text", "payload") if name in line)
    quality = f" (quality {line['quality']})" if line.get("quality", GOOD) != GOOD else ""
    return f" = {shorten(to_json(value), 160)}{quality}"

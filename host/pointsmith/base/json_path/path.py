"""A path is split into steps once. A placeholder's value goes into its step afterwards, so it can never add syntax."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from pointsmith.base.json_path.filters import FIRST_MARK, MARK, QUOTED, REGEX, Filter, unescape

Path = tuple[str | int, ...]
Match = tuple[Path, Any]

_STEP = re.compile(
    rf"(?P<dots>\.{{0,2}})\[(?P<inside>(?:{REGEX}|{QUOTED}|\[(?:{QUOTED}|[^]['\"])*\]|[^]['\"])*)\]"
    r"|(?P<lead>\.\.?)(?P<name>[^.\[]+)"
)
_MEMBER = re.compile(
    rf"\s*(?:(?P<quoted>{QUOTED})|(?P<start>-?\d+)?\s*:\s*(?P<stop>-?\d+)?(?:\s*:\s*(?P<step>-?[1-9]\d*)?)?"
    rf"|(?P<index>-?\d+|{MARK}))\s*(?:[,|](?=.)|$)"
)
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)", re.DOTALL)
_CONTROLS = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t"}
_INDEX = re.compile(r"-?\d{1,18}", re.ASCII)


@dataclass
class _Step:
    descend: bool
    members: list[str | slice] = field(default_factory=list)
    """Keys, indexes and slices. A step with no members or filter is a wildcard."""
    test: Filter | None = None


@dataclass(slots=True)
class Found:
    matches: list[Match]
    met_empty: bool
    """Whether it ended at an array or object with no members to go through."""


class JsonPath:
    """A JSON Path, such as `$.halls.*.pumps[?(@.on)]`. The `$` may be left out. A bad one raises ValueError.

    `find(root)` gives its `matches`, each a path of keys and the value there. A filter tests the members of an array
    or an object. With `jayway`, it tests an object itself, and a backslash in a name escapes only quotes, n and t.
    """

    def __init__(self, *parts: Any, jayway: bool = False) -> None:
        """It takes a `Template`'s parts too. `find` then takes each placeholder's text: one key, index or literal."""
        self._jayway = jayway
        slots = [part.source for part in parts if not isinstance(part, str)]
        marks = map(chr, range(FIRST_MARK, FIRST_MARK + len(slots)))
        written = "".join(part if isinstance(part, str) else next(marks) for part in parts)
        rest = re.sub(r"^\$(?=$|[.\[])", "", written)
        rest = rest if rest[:1] in ".[" else "." + rest
        self._steps: list[_Step] = []
        while rest:
            try:
                if not (match := _STEP.match(rest)):
                    raise ValueError("expected .name, ..name, .* or [...]")
                self._steps.append(self._step(match))
            except ValueError as error:
                place = len(_fill(written[: -len(rest)], slots)) + 1
                raise ValueError(f"in the JSON Path {_fill(written, slots)!r}, at character {place}: {error}") from None
            rest = rest[match.end() :]

    def fixed_keys(self) -> tuple[str, ...] | None:
        """Its keys, if it can only ever name one place."""
        single = [step.members[0] for step in self._steps if len(step.members) == 1 and not step.descend]
        keys = tuple(key for key in single if isinstance(key, str) and not re.search(MARK, key))
        return keys if len(keys) == len(self._steps) else None

    def find(self, root: Any, values: Sequence[str] = ()) -> Found:
        matches: list[Match] = [((), root)]
        met_empty = False
        for step in self._steps:
            if step.descend:
                matches = list({at: node for match in matches for at, node in _containers(*match)}.items())
            holders, matches = matches, self._apply(step, matches, values, root)
            if not (matches or step.descend or any(type(member) is str for member in step.members)):
                met_empty |= any(node in ([], {}) for _, node in holders)
        return Found(matches, met_empty)

    @staticmethod
    def elements(path: Path, node: Any) -> list[Match]:
        """For a match: an array stands for its elements, and anything else for itself."""
        return _children(path, node) if type(node) is list else [(path, node)]

    def _apply(self, step: _Step, matches: list[Match], values: Sequence[str], root: Any) -> list[Match]:
        if members := step.members:
            if values:
                members = [_fill(member, values) if isinstance(member, str) else member for member in members]
            return [((*path, key), node[key]) for path, node in matches for key in _present(node, members)]
        if step.test:
            accepts, tested = step.test.bound(values, root), self.elements if self._jayway else _children
            # By path, because `..` reaches an element both by itself and through its array.
            candidates = {path: node for match in matches for path, node in tested(*match)}
            return [(path, node) for path, node in candidates.items() if accepts(node)]
        return [child for match in matches for child in _children(*match)]

    def _step(self, match: re.Match[str]) -> _Step:
        step = _Step(descend=(match["dots"] or match["lead"]) == "..")
        name, inside = match["name"], (match["inside"] or "").strip()
        if "*" in (name, inside):
            return step
        if name:
            if self._jayway and not set(name).isdisjoint("]()"):
                raise ValueError("there are no functions, and a key with brackets is written as ['a(b)']")
            step.members = [name]
        elif inside.startswith("?"):
            step.test = Filter(inside)
        else:
            while inside or not step.members:
                if not (member := _MEMBER.match(inside)):
                    raise ValueError(
                        "brackets hold *, 'names', indexes, slices such as 0:2, or a filter such as ?(@.on)"
                    )
                if quoted := member["quoted"]:
                    step.members.append((unescape if self._jayway else _unescape_json)(quoted[1:-1]))
                else:
                    bounds = (int(bound) if bound else None for bound in member.group("start", "stop", "step"))
                    step.members.append(member["index"] or slice(*bounds))
                inside = inside[member.end() :]
        return step


def _fill(marked: str, values: Sequence[str]) -> str:
    return marked.translate(dict(enumerate(values, FIRST_MARK)))


def _unescape_json(quoted: str) -> str:
    text = _ESCAPE.sub(lambda m: chr(int(m[1][1:], 16)) if m[1][1:] else _CONTROLS.get(m[1], m[1]), quoted)
    return text.encode("utf-16", "surrogatepass").decode("utf-16")  # Joins surrogate pairs.


def _present(node: Any, members: list[str | slice]) -> list[Any]:
    if type(node) is dict:
        return [member for member in members if type(member) is str and member in node]
    indexes: list[int] = []
    for member in members if type(node) is list else ():
        if isinstance(member, slice):
            indexes += range(len(node))[member]
        elif _INDEX.fullmatch(member) and -len(node) <= int(member) < len(node):
            indexes.append(int(member) % len(node))
    return indexes


def _children(path: Path, node: Any) -> list[Match]:
    members = node.items() if type(node) is dict else enumerate(node) if type(node) is list else ()
    return [((*path, key), child) for key, child in members]


def _containers(path: Path, node: Any) -> Iterator[Match]:
    """A node, and every object and array below it, in document order."""
    pending = [(path, node)]
    while pending:
        yield (match := pending.pop())
        pending += reversed([child for child in _children(*match) if type(child[1]) in (dict, list)])

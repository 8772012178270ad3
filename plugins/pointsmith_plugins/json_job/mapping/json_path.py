"""JSON Paths in Jayway's dialect, with placeholders.

A path is split into steps once. A placeholder's value goes into its step afterwards, so it can never add syntax.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from pointsmith.kit.placeholders import FieldPath, Scope, Template, unescape
from pointsmith_plugins.json_job.mapping.filters import FIRST_MARK, MARK, QUOTED, REGEX, Filter

Path = tuple[str | int, ...]
Match = tuple[Path, Any]

_BARE_PARENT = re.compile(r"(?<!\$)\{PARENT(?:\(\d+\))?\}")
_STEP = re.compile(
    rf"(?P<dots>\.{{0,2}})\[(?P<inside>(?:{REGEX}|{QUOTED}|\[(?:{QUOTED}|[^]['\"])*\]|[^]['\"])*)\]"
    r"|(?P<lead>\.\.?)(?P<name>[^.\[\]()]+)"
)
_MEMBER = re.compile(rf"\s*(?:(?P<quoted>{QUOTED})|(?P<index>-?\d+|{MARK}))\s*(?:[,|](?=.)|$)")
_SLICE = re.compile(r"(-?\d+)?\s*:\s*(-?\d+)?(?:\s*:\s*(-?[1-9]\d*))?")
_INDEX = re.compile(r"-?\d{1,18}", re.ASCII)


@dataclass
class _Step:
    descend: bool
    names: list[str] | None = None
    """Keys or indexes. A step with no names, slice or filter is a wildcard."""
    part: slice | None = None
    test: Filter | None = None


@dataclass
class Found:
    matches: list[Match] = field(default_factory=list)
    met_empty: bool = False
    """Whether it ended at an array or object with no members to go through."""


class JsonPath:
    def __init__(self, text: str, allowed: Collection[str]) -> None:
        self.text = text
        self.template = Template(_BARE_PARENT.sub(r"$\g<0>", text), allowed)
        self._slots = [part for part in self.template.parts if not isinstance(part, str)]
        marks = map(chr, range(FIRST_MARK, FIRST_MARK + len(self._slots)))
        marked = "".join(part if isinstance(part, str) else next(marks) for part in self.template.parts)
        if not marked.startswith("$"):
            raise ValueError(f"{text!r} is not a JSON Path, which starts with $, as in $.items[*]")
        self._steps: list[_Step] = []
        position = 1
        while position < len(marked):
            try:
                if not (match := _STEP.match(marked, position)):
                    raise ValueError("expected .name, ..name, .* or [...]")
                self._steps.append(_step(match))
            except ValueError as error:
                place = len(self._fill(marked[:position], [slot.source for slot in self._slots])) + 1
                raise ValueError(f"in the JSON Path {text!r}, at character {place}: {error}") from None
            position = match.end()

    def fixed_keys(self) -> FieldPath | None:
        """Its keys, if it can only ever name one place."""
        keys = [step.names[0] for step in self._steps if step.names and len(step.names) == 1 and not step.descend]
        return tuple(keys) if len(keys) == len(self._steps) and not self._slots else None

    def find(self, root: Any, scope: Scope) -> Found:
        """What matches at any step of DATE_ITEM."""
        found = Found()
        for dated in self.template.steps(scope):
            values = [slot.value(dated, as_text=True) for slot in self._slots]
            matches: list[Match] = [((), root)]
            for step in self._steps:
                if step.descend:
                    matches = list({at: node for match in matches for at, node in _containers(*match)}.items())
                holders, matches = matches, self._apply(step, matches, values, root)
                if step.names is None and not (matches or step.descend):
                    found.met_empty |= any(node in ([], {}) for _, node in holders)
            found.matches += matches
        return found

    def filled_in(self, scope: Scope) -> str:
        """For an error: the path as it was tried."""
        texts = self.template.expand(scope)
        return texts[0] if len(texts) == 1 else f"{texts[0]} to {texts[-1]}"

    def _apply(self, step: _Step, matches: list[Match], values: list[str], root: Any) -> list[Match]:
        if step.names is not None:
            names = [self._fill(name, values) for name in step.names] if values else step.names
            return [((*path, key), node[key]) for path, node in matches for key in _present(node, names)]
        if step.test:
            accepts = step.test.bound(values, root)
            # By path, because `..` reaches an element both by itself and through its array.
            candidates = {path: node for match in matches for path, node in elements(*match)}
            return [(path, node) for path, node in candidates.items() if accepts(node)]
        if step.part:
            arrays = [match for match in matches if type(match[1]) is list]
            return [((*path, index), node[index]) for path, node in arrays for index in range(len(node))[step.part]]
        return [child for match in matches for child in _children(*match)]

    @staticmethod
    def _fill(marked: str, values: list[str]) -> str:
        return marked.translate(dict(enumerate(values, FIRST_MARK)))

    def __str__(self) -> str:
        return self.text


def elements(path: Path, node: Any) -> list[Match]:
    """An array stands for its elements, and anything else for itself."""
    return _children(path, node) if type(node) is list else [(path, node)]


def _step(match: re.Match[str]) -> _Step:
    step = _Step(descend=(match["dots"] or match["lead"]) == "..")
    inside = (match["inside"] or "").strip()
    if "*" in (match["name"], inside):
        return step
    if match["name"]:
        step.names = [match["name"]]
    elif inside.startswith("?"):
        step.test = Filter(inside)
    elif bounds := _SLICE.fullmatch(inside):
        step.part = slice(*(int(bound) if bound else None for bound in bounds.groups()))
    else:
        step.names, position = [], 0
        while position < len(inside) or not step.names:
            if not (member := _MEMBER.match(inside, position)):
                raise ValueError("brackets hold *, 'names', indexes, a slice such as 0:2, or a filter such as ?(@.on)")
            step.names.append(member["index"] or unescape(member["quoted"][1:-1]))
            position = member.end()
    return step


def _present(node: Any, names: list[str]) -> list[Any]:
    if type(node) is dict:
        return [name for name in names if name in node]
    if type(node) is not list:
        return []
    return [index % len(node) for index in map(int, filter(_INDEX.fullmatch, names)) if -len(node) <= index < len(node)]


def _children(path: Path, node: Any) -> list[Match]:
    members = node.items() if type(node) is dict else enumerate(node) if type(node) is list else ()
    return [((*path, key), child) for key, child in members]


def _containers(path: Path, node: Any) -> Iterator[Match]:
    """A node, and every object and array below it, in document order."""
    pending = [(path, node)]
    while pending:
        yield (match := pending.pop())
        pending += reversed([child for child in _children(*match) if type(child[1]) in (dict, list)])

"""A mapping's JSON Paths, which are in Jayway's dialect and may hold placeholders."""

import re
from collections.abc import Collection
from typing import Any

from pointsmith.kit import JsonPath
from pointsmith.kit.placeholders import Scope, Template

Path = tuple[str | int, ...]
Match = tuple[Path, Any]

_BARE_PARENT = re.compile(r"(?<!\$)\{PARENT(?:\(\d+\))?\}")


class PathTemplate:
    def __init__(self, text: str, allowed: Collection[str]) -> None:
        self.text = text
        self.template = Template(_BARE_PARENT.sub(r"$\g<0>", text), allowed)
        if not (text == "$" or text.startswith(("$.", "$["))):
            raise ValueError(f"{text!r} is not a JSON Path, which starts with $, as in $.items[*]")
        self._slots = [part for part in self.template.parts if not isinstance(part, str)]
        self.path = JsonPath(*self.template.parts, jayway=True)

    def find(self, root: Any, scope: Scope) -> tuple[list[Match], bool]:
        """What matches at any step of DATE_ITEM, and whether the path ended at an empty array or object."""
        matches, met_empty = [], False
        for dated in self.template.steps(scope):
            found = self.path.find(root, [slot.value(dated, as_text=True) for slot in self._slots])
            matches += found.matches
            met_empty |= found.met_empty
        return matches, met_empty

    def filled_in(self, scope: Scope) -> str:
        """For an error: the path as it was tried."""
        texts = self.template.expand(scope)
        return texts[0] if len(texts) == 1 else f"{texts[0]} to {texts[-1]}"

    def __str__(self) -> str:
        return self.text

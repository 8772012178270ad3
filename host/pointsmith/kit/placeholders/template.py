"""A whole setting: the author's text, and the placeholders in it."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any

from pydantic_core import core_schema

from pointsmith.base.errors import shorten
from pointsmith.kit.placeholders.field_names import FieldPath
from pointsmith.kit.placeholders.nodes import Call, DateRange, Node, Parent
from pointsmith.kit.placeholders.parser import Parser
from pointsmith.kit.placeholders.scope import Scope

_OPENING = re.compile(r"\$?\$\{")


class Value(str):
    """A placeholder's value, on its way through `escape`."""

    encoded: bool
    """Whether `?url` has percent-encoded it."""
    uses: frozenset[str]
    """The placeholders that it was made from."""
    before: str
    """What has been rendered to its left."""


Escape = Callable[[Value], str]


@dataclass
class Slot:
    """One `${...}`."""

    source: str
    node: Node
    uses: frozenset[str]

    def value(self, scope: Scope, *, as_text: bool) -> Any:
        try:
            return self.node.text(scope) if as_text else self.node.value(scope)
        except ValueError as error:
            raise type(error)(f"{shorten(self.source)}: {error}") from None


class Template:
    """Text with placeholders, of which only those named in `allowed` may occur."""

    def __init__(self, text: str, allowed: Collection[str]) -> None:
        self.text = text
        self.parts: list[str | Slot] = []
        self.uses: frozenset[str] = frozenset()
        self.fields: list[FieldPath] = []
        """The fields that it reads."""
        self.lists: set[str] = set()
        """The item lists that it looks in."""
        self.dates: DateRange | None = None
        position = 0
        while match := _OPENING.search(text, position):
            self.parts.append(text[position : match.start()])
            if match[0] == "$${":
                self.parts.append("${")
                position = match.end()
            else:
                position = self._add_slot(Parser(text, match.start(), allowed))
        self.parts = [part for part in (*self.parts, text[position:]) if part]

    def _add_slot(self, parser: Parser) -> int:
        node = parser.placeholder()
        self.parts.append(Slot(self.text[parser.start : parser.position], node, frozenset(parser.uses)))
        self.uses |= parser.uses
        self.fields += parser.fields
        self.lists |= parser.lists
        for dates in parser.ranges:
            if self.dates not in (None, dates):
                raise parser.mistake("the DATE_ITEMs of one setting may differ only in their pattern", parser.start)
            self.dates = dates
        return parser.position

    def render(self, scope: Scope, escape: Escape | None = None) -> str:
        """The text with its placeholders filled in. `escape` is applied to their values alone."""
        text, beyond_root = "", False
        for part in self.parts:
            if isinstance(part, str):
                # A PARENT beyond the root is empty, and takes the dot after it along.
                text += part.removeprefix(".") if beyond_root else part
                beyond_root = False
                continue
            filled: str = part.value(scope, as_text=True)
            if escape:
                value = Value(filled)
                value.encoded = isinstance(part.node, Call) and part.node.function == "url"
                value.uses, value.before = part.uses, text
                filled = escape(value)
            text += filled
            beyond_root = not text and isinstance(part.node, Parent)
        return text

    def value(self, scope: Scope) -> Any:
        """Like `render`, but a template that is one placeholder and nothing else keeps its value's type."""
        if len(self.parts) == 1 and isinstance(slot := self.parts[0], Slot):
            return slot.value(scope, as_text=False)
        return self.render(scope)

    def steps(self, scope: Scope) -> list[Scope]:
        """A scope for each step of its DATE_ITEM, or else just `scope`."""
        return [replace(scope, date=date) for date in self.dates.dates(scope)] if self.dates else [scope]

    def expand(self, scope: Scope, escape: Escape | None = None) -> list[str]:
        """Its text at each step, without repeats."""
        return list(dict.fromkeys(self.render(step, escape) for step in self.steps(scope)))

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"Template({self.text!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Template) and other.text == self.text

    def __hash__(self) -> int:
        return hash(self.text)


class Placeholders:
    """Makes a pydantic field a template that allows these: `Annotated[Template, Placeholders("ITEM", "TIME")]`."""

    def __init__(self, *allowed: str) -> None:
        self.allowed = allowed

    def __get_pydantic_core_schema__(self, source: object, handler: object) -> core_schema.CoreSchema:
        return core_schema.no_info_after_validator_function(
            lambda text: Template(text, self.allowed),
            core_schema.str_schema(coerce_numbers_to_str=True),
            serialization=core_schema.to_string_ser_schema(when_used="always"),
        )

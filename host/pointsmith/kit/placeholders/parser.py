"""Reads the expression between `${` and `}`, by recursive descent."""

import re
from collections.abc import Callable, Collection
from typing import Any

from pointsmith.base.errors import did_you_mean, shorten
from pointsmith.base.json_path.filters import unescape
from pointsmith.base.times import TimeWriter
from pointsmith.kit.placeholders import nodes
from pointsmith.kit.placeholders.calendar import CalendarExpression, unit_named
from pointsmith.kit.placeholders.field_names import FieldPath, parse_name, read_name
from pointsmith.kit.placeholders.functions import FUNCTIONS, to_number
from pointsmith.kit.placeholders.nodes import Node

USAGE = {
    "ITEM": "ITEM",
    "TIME": 'TIME("previous_day", "yyyy-MM-dd")',
    "DATE_ITEM": 'DATE_ITEM("today - 2 * day", "now", 1, "DAY", "yyyy-MM-dd")',
    "HOST": "HOST",
    "PATH": "PATH",
    "FILE": "FILE",
    "DIRECTORY": "DIRECTORY",
    "PARENT": "PARENT, or PARENT(n) with n from 1",
    "LOOKUP": "LOOKUP('list', key[, '=']), or LOOKUP('list', key, key_column, value_column[, ',']) with columns from 1",
}

_SPACE = re.compile(r"\s*")
_STRING = re.compile(r"""'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)\"""", re.DOTALL)
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?(?![\w.])", re.ASCII)
_WORD = re.compile(r"\w+")
_INDEX = re.compile(r"\[\s*(\d+)\s*\]", re.ASCII)


class Parser:
    """Reads one placeholder, and notes what it refers to."""

    def __init__(self, text: str, start: int, allowed: Collection[str]) -> None:
        self.text, self.start, self.allowed = text, start, allowed
        self.position = start + len("${")
        self.uses: set[str] = set()
        self.fields: list[FieldPath] = []
        self.lists: set[str] = set()
        self.ranges: set[nodes.DateRange] = set()

    def placeholder(self) -> Node:
        node = self._sum(leading=True)
        self._expect("}")
        return node

    def mistake(self, what: str, position: int | None = None) -> ValueError:
        position = self.position if position is None else position
        end = self.text.find("}", position) + 1 or position
        return ValueError(f"at character {position + 1}, in {shorten(self.text[self.start : end])}: {what}")

    def _sum(self, *, leading: bool = False) -> Node:
        node = self._product(leading)
        while sign := self._take("+-"):
            node = nodes.Arithmetic(node, sign, self._product(False))
        return node

    def _product(self, leading: bool) -> Node:
        node = self._chain(leading)
        while sign := self._take("*/"):
            node = nodes.Arithmetic(node, sign, self._chain(False))
        return node

    def _chain(self, leading: bool) -> Node:
        node = self._primary(leading)
        while True:
            if self._take("?"):
                node = self._function(node)
            elif self._take("!"):
                node = nodes.Default(node, nodes.Literal("") if self._next() == "}" else self._primary(False))
            elif match := self._match(_INDEX):
                node = nodes.Index(node, int(match[1]))
            else:
                return node

    def _primary(self, leading: bool) -> Node:
        if self._take("("):
            node = self._sum()
            self._expect(")")
            return node
        start = self.position
        if match := self._match(_STRING):
            text = unescape(match[1] or match[2] or "")
            # Quoted text names a field where it opens the placeholder: ${"period"?keep_after("M")}.
            return self._field(self._checked(start, parse_name, text), start) if leading else nodes.Literal(text)
        if match := self._match(_NUMBER):
            return nodes.Literal(to_number(match[0]))
        path, end = read_name(self.text, start, in_placeholder=True)
        if not path:
            raise self.mistake("expected a placeholder's name or a field")
        name, self.position = self.text[start:end], end
        if name not in USAGE and self._next() != "(":
            return self._field(path, start)
        self._allow(name, name, start)
        arguments = self._arguments()
        if (built := self._checked(start, self._named, name, arguments)) is None:
            raise self.mistake(f"write {USAGE[name]}", start)
        return built  # type: ignore[no-any-return]

    def _field(self, path: FieldPath, start: int) -> Node:
        self._allow("FIELD", ".".join(path), start)
        self.fields.append(path)
        return nodes.FieldValue(path)

    def _allow(self, kind: str, name: str, start: int) -> None:
        offered = [each for each in USAGE if each in self.allowed]
        if kind not in self.allowed or (kind == name and kind not in USAGE):
            choices = ", ".join(offered + ["fields"] * ("FIELD" in self.allowed))
            hint = did_you_mean(name, offered)
            hint += f" For an environment variable write ${{ENV.{name}}}, and for a literal ${{ write $${{"
            raise self.mistake(f"{name} is not a placeholder of this setting, which takes {choices}.{hint}", start)
        self.uses.add(kind)

    def _named(self, name: str, arguments: list[Node]) -> Node | None:
        """None if the arguments do not suit the placeholder."""
        calendar = CalendarExpression.parse
        match name, _constants(arguments):
            case "ITEM", []:
                return nodes.Item()
            case (("HOST" | "PATH" | "FILE" | "DIRECTORY"), []):
                return nodes.Origin(name)
            case "PARENT", []:
                return nodes.Parent(1)
            case "PARENT", [int(level)] if level > 0:
                return nodes.Parent(level)
            case "TIME", [str(expression), str(pattern)]:
                return nodes.Time(calendar(expression), TimeWriter(pattern))
            case "DATE_ITEM", [str(start), str(end), int(count), str(unit), str(pattern)] if count > 0:
                end = "now" if end.lower() in ("null", "") else end
                self.ranges.add(nodes.DateRange(calendar(start), calendar(end), count, unit_named(unit)))
                return nodes.DateItem(TimeWriter(pattern))
            case "LOOKUP", [str(table), _, *options]:
                self.lists.add(table)
                return _lookup(table, arguments[1], options)
        return None

    def _function(self, subject: Node) -> Node:
        start = self.position
        name = match[0] if (match := self._match(_WORD)) else ""
        if name != "column" and name not in FUNCTIONS:
            hint = did_you_mean(name, [*FUNCTIONS, "column"]) or f" There are: column, {', '.join(FUNCTIONS)}"
            raise self.mistake(f"there is no function ?{name}.{hint}", start)
        arguments = self._arguments()
        if name == "column":
            match _constants(arguments):
                case [int(column) | str(column)] if isinstance(column, str) or column >= 0:
                    return nodes.Column(subject, column)
            raise self.mistake("write ?column(0) or ?column('name')", start)
        if len(arguments) != (count := FUNCTIONS[name][0]):
            raise self.mistake(f"?{name} takes {count} argument{'s' * (count != 1)}, not {len(arguments)}", start)
        return nodes.Call(subject, name, arguments)

    def _arguments(self) -> list[Node]:
        if not self._take("(") or self._take(")"):
            return []
        arguments = [self._sum()]
        while self._take(","):
            arguments.append(self._sum())
        self._expect(")")
        return arguments

    def _checked(self, position: int, build: Callable[..., Any], *arguments: object) -> Any:
        try:
            return build(*arguments)
        except ValueError as error:
            raise self.mistake(str(error), position) from None

    def _next(self) -> str:
        self._match(_SPACE)
        return self.text[self.position : self.position + 1]

    def _take(self, characters: str) -> str:
        if not (character := self._next()) or character not in characters:
            return ""
        self.position += 1
        return character

    def _expect(self, character: str) -> None:
        if not self._take(character):
            raise self.mistake(f"expected {character}")

    def _match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self.text, self.position):
            self.position = match.end()
        return match


def _constants(arguments: list[Node]) -> list[object]:
    return [each.constant if isinstance(each, nodes.Literal) else each for each in arguments]


def _lookup(table: str, key: Node, options: list[object]) -> Node | None:
    match options:
        case []:
            return nodes.Lookup(table, key, "=", None)
        case [str(separator)] if separator:
            return nodes.Lookup(table, key, separator, None)
        case [int(), int()]:
            return _lookup(table, key, [*options, ","])
        case [int(first), int(second), str(separator)] if min(first, second) > 0 and len(separator) == 1:
            return nodes.Lookup(table, key, separator, (first, second))
    return None

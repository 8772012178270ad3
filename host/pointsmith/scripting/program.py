"""Compiled scripts, as the host hands them to a worker."""

import marshal
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from types import CodeType

from pointsmith.base.errors import shorten


@dataclass(frozen=True)
class Script:
    file: str
    """An absolute path."""
    lines: list[str]
    marshalled: bytes
    assigned: frozenset[str]
    """The global variables that it may set."""
    star_imports: frozenset[str]

    def code(self) -> CodeType:
        code: CodeType = marshal.loads(self.marshalled)
        return code


@dataclass(frozen=True)
class Program:
    parser: Script
    init: Script | None
    helpers: dict[str, Script]
    """By module name, each after those that it imports."""
    plugin_modules: dict[str, object]
    """The plugins' script helpers that it imports, for `resolve`."""
    imports: frozenset[str]
    attributes: frozenset[str]
    """Every attribute that any of the code names. Scripts have no `getattr`, so they can reach no other."""
    touches_tokens: bool
    """Whether any of the code might use `app.Token` or change the message."""
    changed_variables: frozenset[tuple[str, str]]
    """Those of init and of helpers that messages may change, by helper (empty for init) and name."""
    copies_state: bool
    """Whether init or a helper assigns something from `app.State` to a variable of its own."""

    @property
    def stateful(self) -> bool:
        # A topic has one first message only if one worker sees them all.
        remembers = self.attributes & {"State", "ReadPoint", "TopicInitialization"}
        return bool(self.changed_variables or remembers or self.uses_timers)

    @property
    def uses_timers(self) -> bool:
        return not self.attributes.isdisjoint({"SetTimer", "CancelTimer", "TimerProcessor"})

    @property
    def scripts(self) -> list[Script]:
        return [script for script in (self.parser, self.init, *self.helpers.values()) if script]


def place(file: str, line: int) -> str:
    """The file with its folder, since most are called parser.py."""
    return f"{Path(*Path(file).parts[-2:])}, line {line}"


def located(file: str, lines: Sequence[str], line: int, problem: str) -> str:
    source = lines[line - 1].strip() if 0 < line <= len(lines) else ""
    return f"{place(file, line)}: {problem}\n    {shorten(source, 200)}".rstrip()

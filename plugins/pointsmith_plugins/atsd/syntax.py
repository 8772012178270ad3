"""Cuts text into network commands and their fields."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from pointsmith.kit import did_you_mean, shorten
from pointsmith.records.formats import MAX_COMMAND_BYTES

VERBS = ("series", "property", "message")

_TOKEN = r'"[^"]*(?:""[^"]*)*"(?!")|[^\x00-\x20"=]+'
_BREAK = r"(?=[ \t]|\r?\n|\r?\Z)"
_VERB = re.compile(r"[^ \t\r\n]+")
_FIELD = re.compile(rf"[ \t]+([a-z]+):({_TOKEN})(?:=({_TOKEN}))?{_BREAK}")
_END = re.compile(r"[ \t]*\r?(?:\n|\Z)")
_FIELD_START = re.compile(rf"[ \t]*(?:(?P<prefix>[a-z]+:)(?:(?:{_TOKEN})(?:=(?:{_TOKEN})?)?)?)?")
_PREFIX_START = re.compile(r"[ \t]+[a-z]+")


class Invalid(Exception):
    def __init__(self, reason: str, offset: int) -> None:
        super().__init__(reason)
        self.offset = offset


class CommandField(NamedTuple):
    """`prefix:first`, or `prefix:first=second`, without quotes."""

    prefix: str
    first: str
    second: str | None
    offset: int


@dataclass(slots=True)
class Parsed:
    verb: str
    fields: list[CommandField]
    text: str
    offset: int


def split_commands(text: str) -> Iterator[Parsed]:
    """Raises `Invalid` at the first fault of syntax."""
    position = 0
    while verb := _VERB.search(text, position):
        start, position, fields = verb.start(), verb.end(), []
        if verb[0] not in VERBS:
            word = shorten(verb[0], 40)
            raise Invalid(f"{word!r} is not series, property or message.{did_you_mean(word, VERBS)}".rstrip("."), start)
        stop = start + MAX_COMMAND_BYTES  # No pattern looks further, so a huge message is refused quickly.
        while match := _FIELD.match(text, position, stop):
            prefix, first, second = match.groups()
            fields.append(CommandField(prefix, _unquoted(first), second and _unquoted(second), match.start(1)))
            position = match.end()
        command = text[start:position]
        ends = _END.match(text, position)
        if len(command.encode()) >= MAX_COMMAND_BYTES or (not ends and _runs_past(text, position, stop)):
            raise Invalid(f"it is longer than {MAX_COMMAND_BYTES:,} bytes", start)
        if not ends:
            raise _diagnose(text[:stop], position)
        yield Parsed(verb[0], fields, command, start)


def _unquoted(token: str) -> str:
    return token[1:-1].replace('""', '"') if token[0] == '"' else token


def _runs_past(text: str, position: int, stop: int) -> bool:
    """Whether the field at `position` is sound as far as `stop`."""
    return stop < len(text) and any(
        pattern.fullmatch(text, position, stop) for pattern in (_FIELD_START, _PREFIX_START)
    )


def _diagnose(text: str, position: int) -> Invalid:
    """Why what is at `position` is not a field."""
    good = _FIELD_START.match(text, position)
    assert good
    at = good.end()
    found = text[at : at + 1]
    if not good["prefix"]:
        word = shorten(text[at : at + 100].split(" ")[0].split("\n")[0], 40)
        return Invalid(f"{word!r} is not a field, such as m:name=1. A value with a space needs double quotes", at)
    if at == good.end("prefix") or text[at - 1] == "=":
        unclosed = f"this quote is not closed within the {MAX_COMMAND_BYTES:,} bytes that a command may have"
        return Invalid(unclosed if found == '"' else 'nothing is here: write "" if it is empty', at)
    return Invalid(f"{found!r} cannot stand here. Put the name or value in double quotes, and double any inside", at)

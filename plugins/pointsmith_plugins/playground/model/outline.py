"""Where each value of a valid JSON text is. It works on the text itself, so that no number or key is respelt."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from jsonpointer import JsonPointer

from pointsmith import Limits, Reject
from pointsmith.kit import parse_json

Steps = tuple[str | int, ...]

_TOKEN = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|[{}\[\]]|[^\s{}\[\],:"\ufeff]+', re.DOTALL)
_KINDS = {"{": "object", "[": "array", '"': "text", "t": "boolean", "f": "boolean", "n": "null"}
_WIDTH = 44


@dataclass(eq=False)
class JsonNode:
    """A value, and where it is in the text."""

    steps: Steps
    kind: str
    """object, array, text, number, boolean or null."""
    start: int
    """Where its key starts, if it has one."""
    end: int
    key: str
    """As it is written, quotes and all."""
    token: str
    """A scalar as it is written, or the opening bracket."""
    children: list["JsonNode"] = field(default_factory=list)

    @property
    def pointer(self) -> str:
        return str(JsonPointer.from_parts(self.steps).path)

    def nearest(self, wanted: str) -> "JsonNode":
        """The value at a JSON Pointer, or its deepest ancestor that is there. Of two equal keys, the last counts."""
        value = self
        for step in JsonPointer(wanted).parts:
            found = [child for child in value.children if str(child.steps[-1]) == step]
            if not found:
                break
            value = found[-1]
        return value


def outline(text: str, offset: int = 0) -> JsonNode | None:
    """None unless the text is one JSON value, nested no deeper than a job takes by default."""
    try:
        parse_json(text.encode(errors="replace"))
    except Reject:
        return None
    top = JsonNode((), "array", 0, 0, "", "")
    parents, key = [top], None
    for match in _TOKEN.finditer(text):
        parent, token = parents[-1], match[0]
        if token in ("}", "]"):
            parents.pop().end = offset + match.end()
        elif parent.kind == "object" and key is None:
            key = match
        else:
            step = json.loads(key[0], strict=False) if key else len(parent.children)
            steps = () if parent is top else (*parent.steps, step)
            kind, start = kind_of(token), offset + (key or match).start()
            parent.children.append(JsonNode(steps, kind, start, offset + match.end(), key[0] if key else "", token))
            key = None
            if kind in ("object", "array"):
                parents.append(parent.children[-1])
                if len(parents) > Limits.depth + 1:
                    return None
    return top.children[0] if top.children else None


def kind_of(text: str) -> str:
    """The type of a valid JSON text."""
    return _KINDS.get(text[0], "number")


def indented(text: str) -> str:
    """Laid out for reading. What is not JSON comes back as it is."""
    root = outline(text)
    return "\n".join(_lines(root, "", "")) + "\n" if root else text


def _lines(value: JsonNode, indent: str, comma: str) -> Iterator[str]:
    head = indent + (f"{value.key}: " if value.key else "") + value.token
    close = {"object": "}", "array": "]"}.get(value.kind, "")
    flat = not any(child.key or child.kind in ("object", "array") for child in value.children)
    if flat and (len(line := head + ", ".join(child.token for child in value.children)) < _WIDTH or not value.children):
        yield line + close + comma
        return
    yield head
    for child in value.children:
        yield from _lines(child, indent + "  ", "," * (child is not value.children[-1]))
    yield indent + close + comma

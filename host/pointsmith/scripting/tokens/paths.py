"""The two ways to spell a place in a document: JSON Pointer, and Newtonsoft's JSONPath."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from jsonpointer import JsonPointer, JsonPointerException, escape

from pointsmith.base.errors import shorten

_NEEDS_QUOTES = re.compile("^$|[ .'\"/\\\\\\[\\]()\t\r\n\f\b\x85\u2028\u2029]|^[$*]$")
_ESCAPES = str.maketrans(
    {"\\": r"\\", "'": r"\'", "\t": r"\t", "\r": r"\r", "\n": r"\n", "\f": r"\f", "\b": r"\b"}
    | {character: f"\\u{ord(character):04x}" for character in "\x85\u2028\u2029"}
)
_IN_BRACKETS = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|=~\s*/(?:\\.|[^/\\])*/|[=!]==|.""", re.DOTALL)
_OUTSIDE = re.compile(r"\.\.?|\[|[^.\[]+")


def pointer(steps: Iterable[str | int]) -> str:
    return "".join(f"/{escape(str(step))}" for step in steps)


@lru_cache(maxsize=1024)
def segments(text: str) -> tuple[str, ...]:
    try:
        return tuple(JsonPointer(text).parts)
    except (JsonPointerException, TypeError):
        raise ValueError(
            f"{shorten(repr(text))} is not a JSON Pointer. Write each key after a slash, as in /motor/amps/0, "
            "with ~1 for a slash in a key and ~0 for a tilde."
        ) from None


def dotted(steps: Iterable[str | int]) -> str:
    path = ""
    for step in steps:
        if not isinstance(step, str):
            path += f"[{step}]"
        elif _NEEDS_QUOTES.search(step):
            path += f"['{step.translate(_ESCAPES)}']"
        else:
            path += f".{step}" if path else step
    return path


def select(path: str, data: Any) -> list[tuple[str | int, ...]]:
    """The steps to each match."""
    # The library would parse a string as JSON, and no scalar has anything inside it to match.
    return [match.parts for match in _compiled(path).finditer(data if isinstance(data, dict | list) else 0)]


@lru_cache(maxsize=256)
def _compiled(path: str) -> Any:
    import jsonpath

    try:
        return jsonpath.compile("$" + "".join(_standard(re.sub(r"^\$(?=$|[.\[])", "", path))))
    except jsonpath.JSONPathError as error:
        raise ValueError(f"{shorten(repr(path))} is not a JSONPath: {error.args[0]}") from None


def _standard(path: str) -> Iterator[str]:
    """Newtonsoft takes any text between dots as a name (`em:0`, `@id`), and has `===` and `!==` as well."""
    position = depth = 0
    while found := (_IN_BRACKETS if depth else _OUTSIDE).match(path, position):
        piece, position = found[0], found.end()
        if depth or piece == "[":
            depth += (piece == "[") - (piece == "]")
            yield piece[:2] if piece in ("===", "!==") else piece
        elif piece == ".." or (piece == "." and position == len(path)):
            yield piece
        elif piece != ".":
            yield "[*]" if piece == "*" else f"[{json.dumps(piece, ensure_ascii=False)}]"

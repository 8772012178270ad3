"""The two ways to spell a place in a document: JSON Pointer, and Newtonsoft's JSONPath."""

import re
from collections.abc import Iterable
from functools import lru_cache

from jsonpointer import JsonPointer, JsonPointerException, escape

from pointsmith.base.errors import shorten
from pointsmith.base.json_path.path import JsonPath

_NEEDS_QUOTES = re.compile("^$|[ .'\"/\\\\\\[\\]()\t\r\n\f\b\x85\u2028\u2029]|^[$*]$")
_ESCAPES = str.maketrans(
    {"\\": r"\\", "'": r"\'", "\t": r"\t", "\r": r"\r", "\n": r"\n", "\f": r"\f", "\b": r"\b"}
    | {character: f"\\u{ord(character):04x}" for character in "\x85\u2028\u2029"}
)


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


compiled = lru_cache(maxsize=256)(JsonPath)

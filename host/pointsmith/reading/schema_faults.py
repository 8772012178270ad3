"""Says what is wrong with a JSON Schema, and where in which of its files."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from pointsmith.base.errors import did_you_mean, shorten

Steps = tuple[str, ...]

_TYPES = ("string", "number", "integer", "boolean", "object", "array", "null")
_MEANT = {"float": "number", "double": "number", "decimal": "number", "long": "integer", "int": "integer"}
_MEANT |= {"str": "string", "text": "string", "bool": "boolean", "dict": "object", "list": "array"}
_SEPARATORS = re.compile(r"[\s,:]*")
_MISSING = re.compile(r"(?:Pointer|Anchor) '(.*)' does not exist")


def describe_fault(error: Any, files: Mapping[Path, bytes]) -> str:
    """`error` is the validator's, which does not say which file it is about. The root comes first."""
    from jsonpointer import JsonPointer

    steps = tuple(map(str, getattr(error, "instance_path", ())))
    problem = shorten(getattr(error, "message", str(error)), 200)
    missing, wrong = _MISSING.match(problem), getattr(error, "instance", None)
    for path, content in files.items():
        text = content.decode(json.detect_encoding(content), "replace")
        for at, value, position in _values(text):
            if missing:
                is_it = at[-1:] == ("$ref",) and unquote(str(value)).endswith(f"#{missing[1]}")
            else:
                is_it = at == steps != () and (value == wrong or (isinstance(value, list) and wrong in value))
            if is_it:
                lines = text[:position].split("\n")
                place = f"{path}:{len(lines)}:{len(lines[-1]) + 1}"
                problem = (_names_a_type(at) and _wrong_type(value)) or f"{problem}."
                return f"{place}: not a valid JSON Schema at {JsonPointer.from_parts(at).path}: {problem}"
    at_steps = f" at {JsonPointer.from_parts(steps).path}" if steps else ""
    return f"{next(iter(files))} is not a valid JSON Schema{at_steps}: {problem}."


def _names_a_type(steps: Steps) -> bool:
    """And is not a property that is called "type"."""
    keywords = steps[:-1] if steps[-1].isdecimal() else steps
    return keywords[-1:] == ("type",) and keywords[-2:-1] != ("properties",)


def _wrong_type(given: Any) -> str | None:
    for name in given if isinstance(given, list) else [given]:
        if name not in _TYPES:
            word = str(name).lower()
            hint = f" Did you mean {_MEANT[word]!r}?" if word in _MEANT else did_you_mean(word, _TYPES)
            return f"{shorten(json.dumps(name))} is not a type.{hint} The types are {', '.join(_TYPES)}."
    return None


def _values(text: str, start: int = 0, steps: Steps = ()) -> Iterator[tuple[Steps, Any, int]]:
    """Each value of a valid JSON text, with where it starts."""

    def skip(position: int) -> int:
        found = _SEPARATORS.match(text, position)
        return found.end() if found else position

    read, start = json.JSONDecoder().raw_decode, skip(start)
    value = read(text, start)[0]
    yield steps, value, start
    position, index = skip(start + 1), 0
    while isinstance(value, dict | list) and text[position] not in "}]":
        key, position = read(text, position) if isinstance(value, dict) else (str(index), position)
        yield from _values(text, position, (*steps, key))
        position, index = skip(read(text, skip(position))[1]), index + 1

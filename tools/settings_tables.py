"""Rewrites the manual's tables of settings from their models: python tools/settings_tables.py

A table stands between `<!-- settings: NAME -->` and `<!-- end -->`. NAME is a key of `models()`, such as
`sources.http`, and may go on to a nested block, as in `sources.http.paging`.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from pointsmith.jobs.model import JobSettings, ProcessBlock, SinkBlock
from pointsmith.registry.loading import HOST, registry
from pointsmith.testing.meta import Meta

DOCS = Path(__file__).resolve().parent.parent / "docs"
TABLE = re.compile(r"^<!-- settings: (\S+) -->\n.*?^<!-- end -->$", re.MULTILINE | re.DOTALL)
DURATIONS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
SIZES = {"GiB": 2**30, "MiB": 2**20, "KiB": 2**10}


def models() -> dict[str, type[BaseModel]]:
    found: dict[str, type[BaseModel]] = {"job": JobSettings, "process": ProcessBlock, "sink": SinkBlock, "sample": Meta}
    for plugin in registry().plugins:
        if plugin.distribution == HOST:
            for kind in "sources", "processors", "transforms", "sinks":
                for name in plugin.adds.get(kind, ()):
                    found[f"{kind}.{name}"] = registry().get(kind, name).settings_model
            for name in plugin.adds.get("decoders", ()):
                if model := getattr(registry().get("decoders", name), "settings_model", None):
                    found[f"decoders.{name}"] = model
    return found


def fields(model: type[BaseModel]) -> dict[str, FieldInfo]:
    """By the names that users write. The required ones come first, and inherited ones last."""
    inherited = {name for base in model.__bases__ for name in getattr(base, "model_fields", ())}
    ordered = sorted(model.model_fields.items(), key=lambda item: (not item[1].is_required(), item[0] in inherited))
    return {field.alias or name: field for name, field in ordered}


def parts(annotation: Any) -> Iterator[Any]:
    yield annotation
    for argument in get_args(annotation):
        yield from parts(argument)


def nested(field: FieldInfo) -> list[type[BaseModel]]:
    return [part for part in parts(field.annotation) if isinstance(part, type) and issubclass(part, BaseModel)]


def find(name: str) -> type[BaseModel]:
    if model := models().get(name):
        return model
    parent, setting = name.rsplit(".", 1)
    return nested(fields(find(parent))[setting])[0]


def with_unit(field: FieldInfo, number: float) -> str:
    """`30s` or `32MiB`, if the setting reads that as this number."""
    adapter = TypeAdapter(field.rebuild_annotation())
    for unit, size in (DURATIONS | SIZES).items():
        text = f"{number / size:.0f}{unit}"
        try:
            if number and adapter.validate_python(text) == number:
                return text
        except ValidationError:
            continue
    return f"{number:.15g}"


def default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    if isinstance(value, bool):
        return f"`{json.dumps(value)}`"
    if isinstance(value, int | float):
        return f"`{with_unit(field, value)}`"
    if value is None or isinstance(value, BaseModel | dict | list | tuple):
        return ""
    text = str(getattr(value, "text", value))  # A template or a path expression keeps what it was parsed from.
    return f"`{text}`" if text else ""


def meaning(field: FieldInfo) -> str:
    literals = [part for part in parts(field.annotation) if get_origin(part) is Literal]
    choices = [f"`{value}`" for part in literals for value in get_args(part) if isinstance(value, str)]
    if choices and bool in parts(field.annotation):
        choices = ["`true`", "`false`", *choices]
    text = field.description or ""
    if len(choices) > 1:
        text += f" One of {', '.join(choices)}."
    # Outside code, Markdown would take <name> for a tag.
    return re.sub(r"(`[^`]*`)|<", lambda match: match[1] or "&lt;", text.strip()).replace("|", r"\|")


def table(name: str) -> str:
    rows = [f"| `{key}` | {default(field)} | {meaning(field)} |" for key, field in fields(find(name)).items()]
    head = [f"<!-- settings: {name} -->", "", "| Setting | Default | Meaning |", "|---|---|---|"]
    return "\n".join([*head, *rows, "", "<!-- end -->"])


def rewritten(page: str) -> str:
    return TABLE.sub(lambda match: table(match[1]), page)


if __name__ == "__main__":
    for path in sorted(DOCS.rglob("*.md")):
        old = path.read_text()
        if (new := rewritten(old)) != old:
            path.write_text(new)
            print(f"Rewrote {path.relative_to(DOCS.parent)}")

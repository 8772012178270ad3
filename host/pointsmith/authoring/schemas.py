"""Generates a JSON Schema from messages."""

import json
from collections.abc import Iterable
from typing import Any

from genson import SchemaBuilder

from pointsmith.base.errors import JobError, encodable
from pointsmith.reading.framing.settings import steps

Schema = dict[str, Any]

_DRAFT = "https://json-schema.org/draft/2020-12/schema"


def generate_schema(messages: Iterable[Any], *, strict: bool = False, required: Iterable[str] = ()) -> Schema:
    """One schema that all the decoded messages pass, unless they lack one of the `required` JSON Pointers.

    A strict one has the types that were seen, and requires the keys that all messages have. A loose one requires
    nothing else, lets any number be a fraction and any value be null, and allows anything where only null was seen.
    """
    builder = SchemaBuilder(schema_uri=_DRAFT)
    for message in messages:
        builder.add_object(message)
    schema: Schema = builder.to_schema()
    if not strict:
        has_null = any("null" in _types(branch) for branch in _branches(schema))
        _loosen(schema)
        if not has_null:
            _forbid_null(schema)
    for pointer in required:
        _require(schema, pointer)
    return schema


def schema_text(schema: Schema) -> str:
    """Indented JSON, with each value's own rules on one line."""
    return encodable(_text(schema, "")) + "\n"


def _text(value: Any, indent: str) -> str:
    inner = indent + "  "
    if isinstance(value, dict) and (not indent or any(map(_has_objects, value.values()))):
        lines = (f"{inner}{_text(key, inner)}: {_text(item, inner)}" for key, item in value.items())
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if isinstance(value, list) and _has_objects(value):
        return "[\n" + ",\n".join(inner + _text(item, inner) for item in value) + f"\n{indent}]"
    return json.dumps(value, ensure_ascii=False)


def _has_objects(value: Any) -> bool:
    return isinstance(value, dict) or (isinstance(value, list) and any(isinstance(item, dict) for item in value))


def _branches(schema: Schema) -> list[Schema]:
    branches: list[Schema] = schema.get("anyOf", [schema])
    return branches


def _types(branch: Schema) -> list[str]:
    named = branch.get("type", [])
    return [named] if isinstance(named, str) else list(named)


def _loosen(schema: Schema) -> None:
    if _types(schema) == ["null"]:
        del schema["type"]
        return
    for branch in _branches(schema):
        branch.pop("required", None)
        seen = ["number" if name == "integer" else name for name in _types(branch) if name != "null"]
        branch["type"] = [*dict.fromkeys(seen), "null"]
        for child in [*branch.get("properties", {}).values(), *filter(None, [branch.get("items")])]:
            _loosen(child)
    if "anyOf" in schema:
        schema["anyOf"] = [branch for branch in schema["anyOf"] if branch["type"] != ["null"]]
        if len(schema["anyOf"]) == 1:
            schema.update(schema.pop("anyOf")[0])


def _forbid_null(schema: Schema) -> None:
    for branch in _branches(schema):
        if kept := [name for name in _types(branch) if name != "null"]:
            branch["type"] = kept[0] if len(kept) == 1 else kept


def _require(schema: Schema, pointer: str) -> None:
    if not pointer.startswith("/"):
        raise JobError(f"{pointer!r} is not a JSON Pointer to a key. Write one like /device/id.")
    for key in steps(pointer):
        holder = next((branch for branch in _branches(schema) if key in branch.get("properties", {})), None)
        if holder is None:
            raise JobError(f"No message has {pointer}, so it cannot be required.")
        if key not in holder.setdefault("required", []):
            holder["required"].append(key)
        holder["properties"] = holder.pop("properties")  # After `required`, which a long list would hide.
        schema = holder["properties"][key]
        _forbid_null(schema)

"""`${...}` in settings: references to the environment and to files, and placeholders where none is taken."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePath

from pydantic import BaseModel, SecretStr

ESCAPE = "$${"
REFERENCE = re.compile(r"\$\$\{|\$\{(?:ENV\.(?P<variable>\w+)|FILE\.(?P<file>[^}]+?))(?::-(?P<default>[^}]*))?\}")
"""Also matches the escape, so that what follows one is not taken for a reference."""

_PLACEHOLDER = re.compile(r"\$\{\s*(?i:env[.:])?(\w*)[^}]*\}")


def unknown_placeholder(text: str) -> str | None:
    """For a setting that takes no placeholders: what is wrong, if it has one."""
    if not (match := _PLACEHOLDER.search(REFERENCE.sub("_", text))):
        return None
    name = match[1] or "NAME"  # The rest is not shown, since it may be part of a password.
    shown = f"${{{name}}}" if match[0] == f"${{{name}}}" else "${...}"
    return (
        f"{shown} is not a placeholder of this setting. For an environment variable write ${{ENV.{name}}}, "
        "for a file's contents ${FILE.path}, and for a literal ${ write $${."
    )


def is_plain_text(settings: BaseModel, at: Sequence[str | int]) -> bool:
    """Whether the setting at that place kept its `${` as text, and did not parse it as a template.

    A model names in `template_settings` the fields that it holds as text and parses later.
    """
    value: object = settings
    for part in at:
        if isinstance(value, BaseModel):
            value = _fields(value)
        if isinstance(value, list | tuple):
            value = dict(enumerate(value))
        if not (isinstance(value, Mapping) and part in value):
            break  # A validator has changed the shape.
        value = value[part]
    return any("${" in text for text in _texts(value))


def _fields(model: BaseModel) -> dict[str, object]:
    templates = getattr(model, "template_settings", ())
    return {
        info.alias or name: None if name in templates else getattr(model, name)
        for name, info in type(model).model_fields.items()
    }


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, BaseModel):
        value = _fields(value)
    if isinstance(value, str | PurePath):
        yield str(value)
    elif isinstance(value, SecretStr):
        yield value.get_secret_value()
    elif isinstance(value, Mapping | list | tuple | set | frozenset):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(item)

"""Settings that say where one value is: `entity_field`, `time_field` and their like."""

import re
from dataclasses import dataclass
from typing import Any

from pointsmith.kit import as_text, did_you_mean, plain, shorten
from pointsmith.kit.placeholders import FieldPath, Scope, Template, parse_name, spell_name, value_at
from pointsmith_plugins.json_job.mapping.json_path import PathTemplate

MESSAGE_PLACEHOLDERS = ("ITEM", "TIME", "HOST", "PATH", "FILE", "DIRECTORY", "LOOKUP")
RECORD_PLACEHOLDERS = (*MESSAGE_PLACEHOLDERS, "PARENT", "FIELD")

_JOINED_PIECE = re.compile(r"""(?:\$\{(?:'[^']*'|"[^"]*"|[^}])*\}|\[[^]]*\]|[^+])+""")


@dataclass(slots=True, kw_only=True)
class RecordScope(Scope):
    root: Any = None
    envelope: Any = None


class Reference:
    """A field's name, a JSON Path from the document's root, or text with placeholders."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.name: FieldPath = ()
        self.path: PathTemplate | None = None
        self.templates: list[Template] = []
        self.fields: list[FieldPath] = []
        """The matched object's fields that it reads."""
        if text.startswith(("$.", "$[")):
            self.path = PathTemplate(text, RECORD_PLACEHOLDERS)
            self.templates = [self.path.template]
        elif "${" in text:
            self.templates = [Template(text, RECORD_PLACEHOLDERS)]
            self.fields = self.templates[0].fields
        else:
            self.name = tuple(map(str, parse_name(text)))
            self.fields = [self.name]

    def value(self, scope: RecordScope) -> Any:
        """A scalar, or None if it is null or absent."""
        if len(self.name) == 1:
            value = scope.record.get(self.name[0])
        elif self.name:
            value = value_at(scope.record, self.name)
        elif self.path:
            value = self._on_path(self.path, scope)
        else:
            value = self.templates[0].value(scope)
        if type(value) is dict or type(value) is list:
            raise ValueError(f"{self.text} is {shorten(repr(value))}, where one value is needed")
        return value

    def _on_path(self, path: PathTemplate, scope: RecordScope) -> Any:
        matches = path.find(scope.root, scope)[0] or path.find(scope.envelope, scope)[0]
        if len(matches) > 1:
            raise ValueError(f"{self.text} matches {len(matches)} values, where one is needed")
        return plain(matches[0][1]) if matches else None

    def is_null(self, scope: RecordScope) -> bool:
        """Given that it has no value: whether the field is there all the same."""
        if self.path:
            return bool(self.path.find(scope.root, scope)[0])
        holder = value_at(scope.record, self.name[:-1])
        return type(holder) is list or (type(holder) is dict and self.name[-1] in holder)

    def missing(self, setting: str, scope: RecordScope, default: str | None = None) -> ValueError:
        others = [name for key in list(scope.record)[:200] if (name := spell_name([key])) != self.text]
        hint = did_you_mean(self.text, others) or (f" Set {default} if that is normal." if default else "")
        return ValueError(f"the {setting}, {self.text}, is missing or null.{hint}")

    def __str__(self) -> str:
        return self.text


class JoinedReference(Reference):
    """References joined by `+`, which stays in the text: `day+clock` gives `2024-01-31+12:30`."""

    def __init__(self, text: str, pieces: list[str]) -> None:
        self.text, self.name, self.path = text, (), None
        self._pieces = [Reference(piece.strip()) for piece in pieces]
        self.templates = [template for piece in self._pieces for template in piece.templates]
        self.fields = [name for piece in self._pieces for name in piece.fields]

    def value(self, scope: RecordScope) -> str | None:
        values = [piece.value(scope) for piece in self._pieces]
        return None if None in values else "+".join(as_text(value, self.text) for value in values)


def time_reference(text: str) -> Reference:
    pieces = _JOINED_PIECE.findall(text)
    return JoinedReference(text, pieces) if len(pieces) > 1 else Reference(text)


@dataclass(slots=True)
class Choice:
    """A `..._field` setting, and the default that stands in where the field has no value."""

    setting: str
    field: Reference | None
    default_setting: str
    default: Template | None

    def text(self, scope: RecordScope) -> str | None:
        """None if neither is set."""
        if self.field and (value := self.field.value(scope)) is not None:
            return value if type(value) is str else as_text(value, self.setting)
        if self.default:
            return self.default.render(scope)
        if self.field:
            raise self.field.missing(self.setting, scope, self.default_setting)
        return None

"""A YAML file of settings: its values, its references filled in, and errors that point at a line."""

import io
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, SecretStr, ValidationError
from pydantic_core import ErrorDetails

from pointsmith.base.errors import JobError, did_you_mean, shorten
from pointsmith.base.secrets import is_secret_name, keep_secret
from pointsmith.base.unsaved import read_bytes
from pointsmith.reading.framing.unpack import Broken, as_utf8
from pointsmith.reading.references import ESCAPE, REFERENCE, is_plain_text, unknown_placeholder

Location = tuple[str | int, ...]
M = TypeVar("M", bound=BaseModel)


def read_text(path: Path, what: str) -> str:
    """UTF-8, or what a byte order mark says. Every line ends in a line feed."""
    try:
        data = b"".join(as_utf8(iter([read_bytes(path)]), None))
        return io.TextIOWrapper(io.BytesIO(data), "utf-8").read()
    except OSError as error:
        raise JobError(f"Cannot read the {what} {path}: {error.strerror}.") from error
    except (UnicodeDecodeError, Broken) as error:
        raise JobError(f"The {what} {path} is not UTF-8 text. Save it as UTF-8.") from error


class Document:
    """A YAML file of settings, read as a job file is: `${ENV.NAME}` is filled in, and errors name their line."""

    def __init__(self, path: Path, values: dict[str, Any], text: str = "") -> None:
        self.path = path
        self.values = values
        self.reads_environment = True
        self._text = text
        self._context = {"folder": path.parent.absolute()}

    @classmethod
    def read(cls, path: Path, text: str | None = None, *, what: str = "file", may_be_empty: bool = False) -> "Document":
        """`text` stands in for the file's contents. `what` is the kind of file, for errors."""
        from ruamel.yaml.error import YAMLError

        from pointsmith.base.yaml_text import yaml_reader

        text = read_text(path, what) if text is None else text
        try:
            values = yaml_reader().load(text)
        except (YAMLError, ValueError, RecursionError) as error:
            # The parser's own text quotes the line, which may hold a password.
            mark = getattr(error, "problem_mark", None)
            where = f":{mark.line + 1}:{mark.column + 1}" if mark else ""
            problem = str(getattr(error, "problem", None) or error).split(" with value ")[0]
            hint = " Indent with spaces, not tabs." if "\\t" in problem else ""
            raise JobError(f"{path}{where}: not valid YAML: {problem}.{hint}") from None
        if values is None and may_be_empty:
            values = {}
        if not isinstance(values, dict):
            raise JobError(f"{path}:1: the file should hold settings, as `name: value` lines.")
        return cls(path, values, text)

    def validate(self, model: type[M], values: Mapping[str, Any], at: Location, also: Sequence[str] = ()) -> M:
        """The block at `at` as `model`. `also` names the block's settings that another model takes."""
        marked = dict(_marked(values, ())) if self.reads_environment else {}
        settings = self._validate(model, values, at, also, marked, plain=())
        # Only the validated settings show which of them are templates, which read `${` and `$${` themselves.
        plain = {place: text for place, text in marked.items() if is_plain_text(settings, place)}
        problems = {place: problem for place, text in plain.items() if (problem := unknown_placeholder(text))}
        if problems:
            raise JobError("\n".join(self.describe(at + place, problem) for place, problem in problems.items()))
        if escaped := {at + place for place, text in plain.items() if ESCAPE in text}:
            settings = self._validate(model, values, at, also, marked, plain=escaped)
        _keep_secrets(settings)
        return settings

    def _validate(
        self,
        model: type[M],
        values: Mapping[str, Any],
        at: Location,
        also: Sequence[str],
        marked: Mapping[Location, str],
        plain: Collection[Location],
    ) -> M:
        filled = self._fill(values, at, plain)
        try:
            return model.model_validate(filled, context=self._context)
        except ValidationError as error:
            errors = error.errors(include_url=False)
            # A misspelt setting is also a missing one, and the misspelling is the news.
            errors = [each for each in errors if each["type"] == "extra_forbidden"] or errors
            errors = [each for each in errors if each["type"] != "too_short" or not each["input"]] or errors
            found = dict(_explain(each, model, filled, also) for each in errors)
            for loc, text in found.items():
                # As in `port: ${PORT}`. A template's own error quotes its placeholder, and says more.
                if loc in marked and not text.startswith(("at character", "there is no such setting")):
                    found[loc] = f"{text} {unknown_placeholder(marked[loc]) or ''}".rstrip()
            raise JobError("\n".join(self.describe(at + loc, text) for loc, text in found.items())) from None

    def filled(self, value: Any, at: Location) -> Any:
        """One value, with its references filled in."""
        return self._fill(value, at, plain=[at])

    def describe(self, at: Location, problem: str) -> str:
        setting = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in at).lstrip(".")
        return f"{self.path}{self._line(at)}: {setting + ': ' if setting else ''}{problem}"

    def _line(self, at: Location) -> str:
        """That of the nearest node that names the setting."""
        from ruamel.yaml import MappingNode, SequenceNode

        from pointsmith.base.yaml_text import yaml_reader

        if not self._text:
            return ""
        node = named = yaml_reader().compose(self._text)
        for part in at:
            if isinstance(node, MappingNode):
                named, node = next((pair for pair in node.value if pair[0].value == str(part)), (named, None))
            elif isinstance(node, SequenceNode) and isinstance(part, int) and part < len(node.value):
                named = node = node.value[part]
        return f":{named.start_mark.line + 1}"

    def _fill(self, value: Any, at: Location, plain: Collection[Location]) -> Any:
        """`$${` becomes `${` at the places in `plain`."""
        if isinstance(value, Mapping):
            return {key: self._fill(item, (*at, key), plain) for key, item in value.items()}
        if isinstance(value, list):
            return [self._fill(item, (*at, index), plain) for index, item in enumerate(value)]
        if isinstance(value, str) and self.reads_environment:
            return REFERENCE.sub(lambda match: self._referred(match, at, at in plain), value)
        return value

    def _referred(self, match: re.Match[str], at: Location, is_plain: bool) -> str:
        if match["variable"]:
            return self._variable(match["variable"], match["default"], at)
        if match["file"]:
            return self._secret_file(match["file"], match["default"], at)
        return "${" if is_plain else ESCAPE

    def _secret_file(self, name: str, default: str | None, at: Location) -> str:
        try:
            secret = read_text(self._context["folder"] / os.path.expanduser(name), "secret's file").rstrip("\n")
        except JobError as error:
            if default is not None and isinstance(error.__cause__, FileNotFoundError):
                return default
            raise JobError(self.describe(at, str(error))) from None
        keep_secret(secret)
        return secret or default or ""

    def _variable(self, name: str, default: str | None, at: Location) -> str:
        value = os.environ.get(name)
        if not value and default is not None:
            return default
        if value is None:
            advice = f"Set it, or give a default: ${{ENV.{name}:-text}}."
            raise JobError(self.describe(at, f"the environment variable {name} is not set. {advice}"))
        if is_secret_name(name) or is_secret_name(str(at[-1])):
            keep_secret(value)
        return value


def _marked(value: Any, at: Location) -> Iterator[tuple[Location, str]]:
    """The texts that have a placeholder or an escape, as they were written."""
    if isinstance(value, Mapping | list):
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _marked(item, (*at, key))
    elif isinstance(value, str) and (ESCAPE in value or unknown_placeholder(value)):
        yield at, value


def _explain(error: ErrorDetails, model: type[BaseModel], values: Any, also: Sequence[str]) -> tuple[Location, str]:
    """Where an error is in the values, without pydantic's names for the branches of a union, and its wording."""
    kind, loc = error["type"], error["loc"]
    at: list[str | int] = []
    for part in loc:
        in_list = isinstance(values, list) and isinstance(part, int) and part < len(values)
        if in_list or (isinstance(values, dict) and part in values):
            at.append(part)
            values = values[part]
    if kind == "extra_forbidden":
        known = [*_settings_at(model, loc[:-1]), *(also if len(loc) == 1 else ())]
        hint = did_you_mean(str(loc[-1]), known) or f" The settings here are: {', '.join(known)}."
        return tuple(at), f"there is no such setting.{hint}"
    if kind == "missing":
        return (*at, loc[-1]), "this setting is required."
    text = error["msg"].removeprefix("Value error, ").replace("Input should", "should").rstrip(".")
    if kind in ("literal_error", "enum"):
        given, choices = str(error["input"]), re.findall("'([^']*)'", text)
        return tuple(at), f"{text}, not {shorten(given)!r}.{did_you_mean(given, choices)}"
    return tuple(at), text if text.endswith("?") else f"{text}."


def _settings_at(model: type[BaseModel], loc: Location) -> list[str]:
    models = [model]
    for part in loc:
        fields = [info for each in models for name, info in each.model_fields.items() if part in (name, info.alias)]
        models = [inner for info in fields for inner in _models_in(info.annotation)] or models
    return list({info.alias or name: None for each in models for name, info in each.model_fields.items()})


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    for argument in get_args(annotation):
        yield from _models_in(argument)
    if not get_args(annotation) and isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation


def _keep_secrets(value: object) -> None:
    if isinstance(value, SecretStr):
        keep_secret(value.get_secret_value())
    elif isinstance(value, BaseModel):
        _keep_secrets(dict(value))
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            _keep_secrets(item)

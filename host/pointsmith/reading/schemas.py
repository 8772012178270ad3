"""JSON Schemas: read with their local references in the host, and applied in the workers."""

import json
import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

from pointsmith.base.errors import JobError, Reject, shorten
from pointsmith.base.unsaved import read_bytes
from pointsmith.reading.schema_faults import describe_fault

_MOST_ERRORS = 3


@dataclass
class Schema:
    path: Path
    documents: dict[str, Any]
    """This schema and all that it refers to, by URI."""
    files: list[Path]

    @classmethod
    def read(cls, path: Path) -> "Schema":
        import jsonschema_rs

        path = Path(os.path.abspath(path))
        root = _read(path)
        schema = cls(path, {path.as_uri(): root}, [path])
        own_id = root.get("$id", root.get("id")) if isinstance(root, dict) else None
        published = urljoin(own_id, ".") if isinstance(own_id, str) and "://" in own_id else None
        refused: list[JobError] = []

        def retrieve(uri: str) -> Any:
            # A schema with an $id still finds its neighbours in its own folder.
            local = urljoin(path.as_uri(), uri.removeprefix(published)) if published else uri
            try:
                if not local.startswith("file:"):
                    raise JobError(f"{path} refers to {uri}, and nothing is fetched. Refer to a local copy.")
                schema.files.append(Path(unquote(urlsplit(local).path)))
                return schema.documents.setdefault(uri, _read(schema.files[-1]))
            except JobError as error:
                refused.append(error)
                raise

        try:
            schema._compile(retrieve)
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            if refused:
                raise refused[0] from None
            fault = _deepest(error) if isinstance(error, jsonschema_rs.ValidationError) else error
            raise JobError(describe_fault(fault, {file: read_bytes(file) for file in schema.files})) from None
        return schema

    def validator(self) -> Any:
        return self._compile(self.documents.__getitem__)

    def _compile(self, retrieve: Callable[[str], Any]) -> Any:
        import jsonschema_rs

        uri = self.path.as_uri()
        # With a retriever of our own, the library fetches nothing.
        return jsonschema_rs.validator_for(self.documents[uri], validate_formats=True, retriever=retrieve, base_uri=uri)


def _read(path: Path) -> Any:
    try:
        document = json.loads(read_bytes(path))
    except OSError as error:
        raise JobError(f"Cannot read the schema {path}: {error.strerror}.") from error
    except json.JSONDecodeError as error:
        raise JobError(f"{path}:{error.lineno}:{error.colno}: the schema is not JSON: {error.msg}.") from error
    except UnicodeDecodeError as error:
        raise JobError(f"The schema {path} is not UTF-8 text. Save it as UTF-8.") from error
    if not isinstance(document, dict | bool):
        raise JobError(f"{path} is not a JSON Schema, which is an object. `pointsmith schema FILE` writes one.")
    return document


def failure(validator: Any, data: Any, name: str) -> Reject:
    """Why `data` is not valid: the path, the rule and the value."""
    errors = [_deepest(error) for error in islice(validator.iter_errors(data), _MOST_ERRORS)]
    reasons = "; ".join(_describe(error, data) for error in errors)
    return Reject(f"fails {name}: {reasons}", pointer=_pointer(errors[0].instance_path))


def _deepest(error: Any) -> Any:
    """oneOf and anyOf point at the parent. A branch that got further in says more."""
    branches = [_deepest(inner) for branch in getattr(error.kind, "context", ()) for inner in branch]
    return max([error, *branches], key=lambda each: len(each.instance_path))


def _describe(error: Any, data: Any) -> str:
    for part in error.instance_path:
        data = data[part if isinstance(data, list) else str(part)]
    value, problem = json.dumps(data, ensure_ascii=False, separators=(",", ":"), default=float), error.message
    if isinstance(data, float) and not math.isfinite(data):
        problem = problem.replace("null", value, 1)
    elif len(problem) > 160:
        problem = f"{problem[:60]}...{problem[-100:]}"
    if branches := getattr(error.kind, "context", None):
        problem += f" ({shorten(' or '.join(shorten(branch[0].message) for branch in branches if branch), 240)})"
    shown = "" if value[:40] in problem else f" (the value is {shorten(value, 60)})"
    return f"{_pointer(error.instance_path) or 'the root'} breaks the rule '{error.kind.name}': {problem}{shown}"


def _pointer(parts: Sequence[str | int]) -> str:
    from jsonpointer import JsonPointer

    return str(JsonPointer.from_parts(parts).path)

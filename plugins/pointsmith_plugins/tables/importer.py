"""Converts lists of `- do: json` actions, each of which loads one file or index of files into a table."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from ruamel.yaml.error import YAMLError

from pointsmith import Imported, Importer, JobError
from pointsmith.kit import plain, shorten, yaml_reader
from pointsmith_plugins.tables.settings import TableSettings

_LOOKS_LIKE_ACTIONS = re.compile(rb"""\bdo["']?\s*:\s*["']?json\b""")
_NOTES = (
    "Like the action, the job deletes each file that it has loaded. Remove `delete` to keep them.",
    'The rows go to the store. For PostgreSQL, add sinks: [{type: postgres, dsn: "...", create: false}]',
)


class ActionImporter(Importer):
    def convert(self, file: Path, options: Mapping[str, str]) -> list[Imported]:
        actions = _read_actions(file)
        loads = {number: action for number, action in enumerate(actions, 1) if action["do"] == "json"}
        if not actions:
            return []
        if not loads:
            others = ", ".join(repr(action["do"]) for action in actions)
            raise JobError(f"{file} has no `do: json` action to convert, only {shorten(others)}.")
        if not (table := options.get("table")):
            raise JobError(f"{file} does not say which table its json actions load. Name it with --table NAME.")
        name = re.sub(r"\W+", "_", table)
        jobs = []
        for number, action in loads.items():
            try:
                job = {
                    "source": _source(action.get("origin"), file.resolve().parent),
                    "process": _process(action, table),
                }
            except ValueError as error:
                raise JobError(f"{file}, action {number}: {error}") from None
            unknown = [key for key in action if key not in ("do", "origin", "extract", "cols")]
            notes = [*_NOTES, *(f"`{key}` of action {number} was not converted." for key in unknown)]
            jobs.append(Imported(name if len(loads) == 1 else f"{name}_{number}", job, notes=notes))
        jobs[0].notes += [
            f"Action {number} (do: {action['do']}) is not a json action, and was not converted."
            for number, action in enumerate(actions, 1)
            if number not in loads
        ]
        return jobs


def _read_actions(file: Path) -> list[dict[str, Any]]:
    content = file.read_bytes()
    try:
        documents = list(yaml_reader().load_all(content))
    except (YAMLError, ValueError, RecursionError) as error:
        if not _LOOKS_LIKE_ACTIONS.search(content):
            return []
        mark = getattr(error, "problem_mark", None)
        where = f"{file}, line {mark.line + 1}," if mark else file
        problem = getattr(error, "problem", None) or str(error).splitlines()[0]
        raise JobError(f"{where} is not valid YAML in UTF-8 or UTF-16: {problem}.") from None
    entries = [entry for each in documents for entry in (each if isinstance(each, list) else [each])]
    return [entry for entry in entries if isinstance(entry, dict) and "do" in entry]


def _source(origin: Any, task_folder: Path) -> dict[str, Any]:
    if not isinstance(origin, dict) or not origin.get("file"):
        raise ValueError("it needs `origin`, with `type` and `file`")
    if unknown := origin.keys() - {"type", "dir", "file", "file_is_index"}:
        raise ValueError(f"origin takes type, dir, file and file_is_index, not {min(map(str, unknown))!r}")
    if origin.get("type") not in ("task", "fs"):
        raise ValueError(f"origin.type must be task or fs, not {origin.get('type')!r}")
    if origin["type"] == "fs" and not origin.get("dir"):
        raise ValueError("an origin of type fs needs `dir`")
    source: dict[str, Any] = {
        "type": "file",
        "path": str(task_folder / str(origin.get("dir") or "") / str(origin["file"])),
    }
    if origin.get("file_is_index"):
        source["file_is_index"] = origin["file_is_index"]
    return source | {"delete": "always"}


def _process(action: dict[str, Any], table: str) -> dict[str, Any]:
    if not action.get("cols"):
        raise ValueError("it needs `cols`")
    entry: dict[str, Any] = {"table": table, **{key: action[key] for key in ("extract", "cols") if action.get(key)}}
    try:
        TableSettings.model_validate(plain(entry))
    except ValidationError as error:
        first = error.errors()[0]
        place = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in first["loc"]).lstrip(".")
        raise ValueError(": ".join(filter(None, [place, first["msg"].removeprefix("Value error, ")]))) from None
    return {"type": "tables", "tables": [entry]}

"""What a click on a value writes into a script or a job file."""

import ast
import json
import re
from textwrap import indent
from typing import Any

from jsonpointer import JsonPointer
from ruamel.yaml import YAML, MappingNode, SequenceNode
from ruamel.yaml.error import YAMLError

from pointsmith import JobError
from pointsmith.library.editing import literal
from pointsmith_plugins.playground.model.outline import Steps


def access_expression(steps: Steps) -> str:
    return "input.Json" + "".join(f"[{literal(step)}]" for step in steps)


def json_path(steps: Steps, *, every_item: bool = False) -> str:
    """In the part of the syntax that mappings and SelectToken share."""
    path = "$"
    for step in steps:
        if isinstance(step, int):
            path += "[*]" if every_item else f"[{step}]"
        elif re.fullmatch(r"[A-Za-z_]\w*", step, re.ASCII):
            path += f".{step}"
        else:
            path += "['" + step.replace("\\", "\\\\").replace("'", "\\'") + "']"
    return path


def exclusion(steps: Steps, *, every_item: bool = False) -> str:
    return str(JsonPointer.from_parts(["*" if every_item and isinstance(step, int) else step for step in steps]).path)


def yaml_path(path: str) -> str:
    """A key of the message must not pass for a placeholder, nor for the environment."""
    if "${" in path or "{PARENT" in path:
        raise JobError("A job file would read this key as a placeholder. Reach it with a wildcard, or from a script.")
    if re.fullmatch(r"[$\w.]+", path):
        return path
    return "'" + path.replace("'", "''") + "'" if path.isprintable() else json.dumps(path)


def with_exclusion(script: str, excluded: str, *, inherits: bool) -> str:
    """The script with one more of `app.ExcludePaths`. `inherits` says that its init script sets some."""
    try:
        statements = ast.parse(script).body
    except (SyntaxError, ValueError):
        raise JobError("Mend the script's syntax first: it is not clear where ExcludePaths belongs.") from None
    lines = script.split("\n")
    walks = [each for each in statements if _names(each, "ProcessJson")]
    before = statements[: statements.index(walks[0])] if walks else statements
    setters = [each for each in before if _names(each, "ExcludePaths")]
    match setters[-1:]:
        case [ast.Assign(targets=[ast.Attribute(attr="ExcludePaths")], value=ast.List() as paths)]:
            if any(isinstance(each, ast.Constant) and each.value == excluded for each in paths.elts):
                return script
            last = paths.elts[-1] if paths.elts else paths
            number = (last.end_lineno or 1) - 1
            line, column = lines[number].encode(), (last.end_col_offset or 0) - (not paths.elts)
            added = ", " * bool(paths.elts) + literal(excluded)
            lines[number] = line[:column].decode() + added + line[column:].decode()
        case _:
            kept = "*app.ExcludePaths, " * bool(setters or inherits or (walks and _names(walks[0], "ExcludePaths")))
            number = walks[0].lineno - 1 if walks else len(lines) - (lines[-1] == "")
            lines.insert(number, f"app.ExcludePaths = [{kept}{literal(excluded)}]")
    return "\n".join(lines)


def _names(statement: ast.stmt, attribute: str) -> bool:
    return any(isinstance(node, ast.Attribute) and node.attr == attribute for node in ast.walk(statement))


def with_schema(job: str, name: str) -> str:
    """The job file with a `schema` in its first block. Its comments and layout stay."""
    block = _blocks(job)[0]
    if _setting(block, "schema") is not None:
        raise JobError("The job file's `schema` names no file. Give it a name, or remove the line.")
    first = block.value[0][0].start_mark
    separator = ", " if block.flow_style else "\n" + " " * first.column
    return f"{job[: first.index]}schema: {name}{separator}{job[first.index :]}"


def with_table(job: str, entry: str) -> str:
    """The job file with one more entry in its `tables`, in the style of that list."""
    tables = next((node for block in _blocks(job) if isinstance(node := _setting(block, "tables"), SequenceNode)), None)
    if tables is None:
        raise JobError("The job file has no list of `tables` to add to.")
    if tables.flow_style:
        at = tables.start_mark.index + 1
        on_one_line = json.dumps(YAML(typ="safe", pure=True).load(entry)[0], ensure_ascii=False)
        return job[:at] + on_one_line + ", " * bool(tables.value) + job[at:]
    end = tables.end_mark
    at = end.index - end.column if job[end.index - end.column : end.index].strip() == "" else end.index
    return job[:at].rstrip("\n") + "\n" + indent(entry, " " * tables.start_mark.column) + job[at:]


def _blocks(job: str) -> list[MappingNode]:
    try:
        process = _setting(YAML(typ="safe", pure=True).compose(job), "process")
    except YAMLError:
        process = None
    blocks: list[Any] = process.value if isinstance(process, SequenceNode) else [process]
    if not blocks or not all(isinstance(block, MappingNode) and block.value for block in blocks):
        raise JobError("Mend the job file first: it needs a `process` block.")
    return blocks


def _setting(node: object, name: str) -> object:
    pairs = node.value if isinstance(node, MappingNode) else []
    return next((value for key, value in pairs if key.value == name), None)

"""The text of a crawled job: a column a line, with what was seen of it, so that it is easy to edit."""

from collections.abc import Mapping
from textwrap import dedent
from typing import Any

from ruamel.yaml.comments import CommentedMap, CommentedSeq

from pointsmith.authoring.shapes.entries import table_columns, table_entry
from pointsmith.authoring.shapes.tree import KeyPath, Shape, path_text
from pointsmith.base.errors import counted
from pointsmith.base.yaml_text import to_yaml

_HEAD = """\
# Written by `pointsmith crawl` from {records}. It runs as it is, and is yours to edit.
# - `type: auto` lets a column widen. With a fixed type (text, int, decimal, double, bool, timestamp, json, int[]...),
#   a value that does not fit is a reject.
# - `infer: true` gives a column to each key that `cols` does not list. To drop a key, move it from `cols` to `omit`.
# - A child row's _parent_id is the _row_id of its parent.
"""
_TAIL = """\
# New and changed files are appended, to the store. For a full load, a merge by key or another sink:
# targets:
#   {table}: {{mode: merge, key: [id], order_by: updated}}    # or {{mode: replace}}
# sinks:
#   - {{type: postgres, dsn: "postgresql://localhost/warehouse"}}
"""


def tables_job_text(source: Mapping[str, Any], shape: Shape, tables: Mapping[KeyPath, str]) -> str:
    """The text of a job file that loads `source` into a table for each path, named as `tables` says."""
    entries = [_entry(shape, path, tables) for path in tables]
    job = to_yaml({"source": dict(source), "process": {"type": "tables", "tables": entries}})
    first = path_text((entries[0]["table"],))  # Quoted, unless it is a plain word.
    return _HEAD.format(records=counted(shape.types.total(), "record")) + job + _TAIL.format(table=first)


def table_text(shape: Shape, path: KeyPath, name: str) -> str:
    """One item of a job file's `tables`, as YAML: a table with a row for each value at `path`."""
    return dedent(to_yaml({"tables": [_entry(shape, path, {path: name})]}).removeprefix("tables:\n"))


def _entry(shape: Shape, path: KeyPath, tables: Mapping[KeyPath, str]) -> CommentedMap:
    settings = table_entry(shape, path, tables[path], tables)
    entry = CommentedMap((name, _on_one_line(value)) for name, value in settings.items() if name != "cols")
    entry.yaml_add_eol_comment(f"a row for each {path_text(path) if path else 'record'}", "table", column=0)
    entry["cols"] = columns = CommentedSeq()
    for index, (column, node) in enumerate(table_columns(shape, path, tables)):
        columns.append(_on_one_line(column))
        if node:
            columns.yaml_add_eol_comment(f"{node.type}, {node.percent_null}", index, column=0)
    return entry


def _on_one_line(value: Any) -> Any:
    if isinstance(value, dict | list):
        value = CommentedMap(value) if isinstance(value, dict) else CommentedSeq(value)
        value.fa.set_flow_style()
    return value

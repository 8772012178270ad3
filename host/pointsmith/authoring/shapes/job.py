"""The text of a crawled job: a column a line, with what was seen of it, so that it is easy to edit."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from pointsmith.authoring.shapes.entries import table_columns, table_entry
from pointsmith.authoring.shapes.tree import Path, Shape, path_text, percent_null
from pointsmith.base.errors import counted

_HEAD = """\
# Written by `pointsmith crawl` from {records}. It runs as it is, and is yours to edit.
# - `type: auto` lets a column widen. With a fixed type (text, int, decimal, double, bool, timestamp, json, int[]...),
#   a value that does not fit is a reject.
# - `infer: true` gives a column to each key that `cols` does not list. To drop a key, move it from `cols` to `omit`.
# - A child row's _parent_id is the _row_id of its parent."""
_TAIL = """\
# New and changed files are appended, to the store. For a full load, a merge by key or another sink:
# targets:
#   {table}: {{mode: merge, key: [id], order_by: updated}}    # or {{mode: replace}}
# sinks:
#   - {{type: postgres, dsn: "postgresql://localhost/warehouse"}}"""


def job_text(source: Mapping[str, Any], shape: Shape, tables: Mapping[Path, str]) -> str:
    lines = [_HEAD.format(records=counted(shape.types.total(), "record")), "source:"]
    lines += [f"  {name}: {flow(value)}" for name, value in source.items()]
    lines += ["process:", "  type: tables", "  tables:"]
    for path in tables:
        lines += table_lines(shape, path, tables)
    lines.append(_TAIL.format(table=flow(next(iter(tables.values())))))
    return "\n".join(lines) + "\n"


def table_lines(shape: Shape, path: Path, tables: Mapping[Path, str]) -> Iterator[str]:
    entry = table_entry(shape, path, tables[path], tables)
    yield f"    - table: {flow(entry['table'])}  # a row for each {path_text(path) if path else 'record'}"
    yield from (f"      {name}: {flow(value)}" for name, value in entry.items() if name not in ("table", "cols"))
    yield "      cols:"
    for column, node in table_columns(shape, path, tables):
        yield f"        - {flow(column)}" + (f"  # {node.type}, {percent_null(node)}" if node else "")


def flow(value: Any) -> str:
    """YAML on one line."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{flow(name)}: {flow(item)}" for name, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(flow, value)) + "]"
    if not isinstance(value, str) or not value.isprintable():
        return json.dumps(value)
    if re.fullmatch(r"(?!(true|false|null|_[\d_.e]*)$)([^\W\d]|\.\./|/)[\w./-]*", value, re.IGNORECASE):
        return value
    return "'" + value.replace("'", "''") + "'"

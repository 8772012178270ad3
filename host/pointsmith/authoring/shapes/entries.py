"""From a path in a shape to the entry of a `tables` block that loads it."""

import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from pointsmith.authoring.shapes.tree import KeyPath, Shape, ShapeNode, path_text

_LONGEST_NAME = 55  # PostgreSQL's 63 bytes, less room to tell two names apart.
_MOST_KEYS = 250  # An inner object with more has data for keys, such as ids, and stays whole in a JSON column.
_RESERVED_TABLES = ("points", "properties", "events", "rejects")


def default_paths(shape: Shape, path: KeyPath = ()) -> list[KeyPath]:
    """The paths that get a table: the record, and each array that only ever holds objects."""
    paths = [] if path else [path]
    if shape.items:
        if shape.items.kinds == ["object"] and set(shape.kinds) <= {"array", "object"}:
            paths += [(*path, None), *default_paths(shape.items, (*path, None))]
    else:
        for key, child in shape.fields.items():
            if len(child.fields) <= _MOST_KEYS:
                paths += default_paths(child, (*path, key))
    return paths


def table_names(paths: Iterable[KeyPath], root_name: str) -> dict[KeyPath, str]:
    """A name for each path's table: `root_name` for the record's, and that with their keys for the others."""
    taken = set(_RESERVED_TABLES)
    names = {}
    for path in paths:
        words = [root_name, *(step for step in path if step is not None)]
        names[path] = _free_name([_word("_".join(each)).lower() for each in (words, [*words, "rows"])], taken)
    return names


def table_entry(root: Shape, path: KeyPath, name: str, others: Collection[KeyPath] = ()) -> dict[str, Any]:
    """The entry of `tables` with a row for each value at `path`. What the `others` tables hold is left out of it."""
    columns = table_columns(root, path, others)
    steps = _steps(path)
    entry: dict[str, Any] = {"table": name}
    if steps:
        # With no `[]`, a lone object gives a row and a scalar a reject, where JMESPath would find nothing.
        extract = [path_text(keys) for keys, _ in steps]
        entry["extract"] = extract[0] if len(extract) == 1 else extract
    entry |= {"infer": True, "cols": [column for column, _ in columns]}
    if omitted := _held_elsewhere(path, others):
        entry["omit"] = list(map(path_text, omitted))
    return entry


def table_columns(
    root: Shape, path: KeyPath, others: Collection[KeyPath] = ()
) -> list[tuple[dict[str, Any], ShapeNode | None]]:
    """The entry's `cols`, each with what was seen of it: row ids, the row's own values, then its parents' scalars."""
    levels: list[KeyPath] = [(), *(end for _, end in _steps(path))]
    depth = len(levels) - 1
    ids: list[dict[str, Any]] = [{"name": "_row_id", "from": "row", "data": "id"}]
    if depth:
        ids.append({"name": "_parent_id", "from": "row", "data": "id", "level": depth - 1})
        ids.append({"name": "_index", "from": "row", "data": "index", "type": "int"})
    columns: list[tuple[dict[str, Any], ShapeNode | None]] = [(column, None) for column in ids]
    taken = {column["name"] for column in ids}

    for level in range(depth, -1, -1):
        source: dict[str, Any] = {"from": "extract" if level else "data"}
        skipped = _held_elsewhere(levels[level], [*others, path])
        for node in _leaves(root.at(levels[level]), skipped):
            if level < depth and {"array", "object"} & set(node.shape.kinds):
                continue  # A copy of a list in each of its siblings' rows would grow with the square of the input.
            own = "__".join(_word(key or "") for key in node.path) or "value"
            name = _free_name([own, "parent__" * (depth - level) + own], taken)
            column = {"name": name, **source, "data": path_text(node.path), "type": "auto"}
            columns.append((column | {"level": level} if 0 < level < depth else column, node))
    return columns


def _steps(path: KeyPath) -> list[tuple[KeyPath, KeyPath]]:
    """For each step of `extract`: the keys that it follows, and the path at which it ends."""
    ends = [index + 1 for index, step in enumerate(path) if step is None or index == len(path) - 1]
    return [
        (tuple(key for key in path[start:end] if key is not None), path[:end])
        for start, end in zip([0, *ends], ends, strict=False)
    ]


def _held_elsewhere(path: KeyPath, others: Collection[KeyPath]) -> list[KeyPath]:
    """The keys within a row at `path` whose whole value goes to one of the other tables."""
    rests = (other[len(path) :] for other in others if other[: len(path)] == path)
    keys = (rest[:-1] if rest[-1:] == (None,) else rest for rest in rests)
    return list(dict.fromkeys(each for each in keys if each and None not in each))


def _leaves(shape: Shape, skipped: Collection[KeyPath], path: KeyPath = (), rows: int = 0) -> Iterator[ShapeNode]:
    """What gets a column. A value that is only sometimes an object is left to inference, which copes with both."""
    rows = rows or shape.types.total()
    if "object" not in shape.kinds or (path and len(shape.fields) > _MOST_KEYS):
        if shape.kinds:
            yield ShapeNode(path, shape, 1 - (shape.types.total() - shape.types["null"]) / rows)
        return
    for key, child in shape.fields.items():
        if (*path, key) not in skipped:
            yield from _leaves(child, skipped, (*path, key), rows)


def _word(key: str) -> str:
    return "_".join(re.findall(r"\w+", key)) or "_"


def _free_name(wishes: list[str], taken: set[str]) -> str:
    """The first of `wishes` that is not in `taken`, else the last with a number. It is added to `taken`."""
    names = [wish.encode()[-_LONGEST_NAME:].decode(errors="ignore") for wish in wishes]
    name = next((name for name in names if name.casefold() not in taken), names[-1])
    number = 1
    while name.casefold() in taken:
        number += 1
        name = f"{names[-1]}_{number}"
    taken.add(name.casefold())
    return name

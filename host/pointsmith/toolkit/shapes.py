"""The shape of sampled JSON, and the `tables` entries that load it. `crawl` and the playground share this."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

Path = tuple[str | None, ...]
"""Keys from a record down. None stands for each item of an array."""

_TYPE_NAMES = {
    dict: "object",
    list: "array",
    str: "text",
    bool: "boolean",
    int: "integer",
    float: "number",
    Decimal: "number",
    type(None): "null",
}
_LONGEST_NAME = 55  # PostgreSQL's 63 bytes, less room to tell two names apart.
_RESERVED_TABLES = ("points", "properties", "events", "rejects")


@dataclass
class Shape:
    """All the values that were seen at one path."""

    types: Counter[str] = field(default_factory=Counter)
    fields: dict[str, "Shape"] = field(default_factory=dict)
    items: "Shape | None" = None

    @classmethod
    def of(cls, messages: Iterable[Any]) -> "Shape":
        """The shape of the messages' records."""
        shape = cls()
        for message in messages:
            for record in records_of(message):
                shape.add(record)
        return shape

    def add(self, value: Any) -> None:
        self.types[_TYPE_NAMES[type(value)]] += 1
        if type(value) is dict:
            for key, item in value.items():
                if key not in self.fields:
                    self.fields[key] = Shape()
                self.fields[key].add(item)
        elif type(value) is list and value:
            self.items = self.items or Shape()
            for item in value:
                self.items.add(item)

    @property
    def kinds(self) -> list[str]:
        """Its types other than null, commonest first."""
        return [name for name, _ in self.types.most_common() if name != "null"]

    def at(self, path: Path) -> "Shape":
        """Raises KeyError if nothing was seen there."""
        shape: Shape | None = self
        for step in path:
            shape = shape and (shape.items if step is None else shape.fields.get(step))
        if shape is None:
            raise KeyError(path_text(path))
        return shape


@dataclass(frozen=True)
class Node:
    """A line of the tree."""

    path: Path
    shape: Shape
    null_rate: float
    """The share of its parents in which it is null or missing."""

    @property
    def type(self) -> str:
        kinds = self.shape.kinds
        return " | ".join(kind for kind in kinds if kind != "integer" or "number" not in kinds) or "null"


def records_of(message: Any) -> list[Any]:
    """As the `tables` processor sees it: a root list holds records."""
    return message if type(message) is list else [message]


def nodes(shape: Shape, path: Path = (), parents: int | None = None) -> Iterator[Node]:
    """The tree, depth first, from the record itself."""
    seen = shape.types.total()
    yield Node(path, shape, 1 - (seen - shape.types["null"]) / (parents or seen or 1))
    for key, child in shape.fields.items():
        yield from nodes(child, (*path, key), shape.types["object"])
    if shape.items:
        yield from nodes(shape.items, (*path, None))


def path_text(path: Path) -> str:
    """As JMESPath: `orders[].lines[]`, and `@` for the record."""
    return "".join("[]" if step is None else "." + _identifier(step) for step in path).removeprefix(".") or "@"


def default_paths(shape: Shape, path: Path = ()) -> list[Path]:
    """The record, and every array of objects. One that is sometimes something else stays whole, in a JSON column."""
    paths = [] if path else [path]
    if shape.items:
        if shape.items.kinds == ["object"] and set(shape.kinds) <= {"array", "object"}:
            paths += [(*path, None), *default_paths(shape.items, (*path, None))]
    else:
        for key, child in shape.fields.items():
            paths += default_paths(child, (*path, key))
    return paths


def table_names(paths: Iterable[Path], root_name: str) -> dict[Path, str]:
    """The record's table is `root_name`, and the others are named after it and their keys."""
    taken = set(_RESERVED_TABLES)
    names = {}
    for path in paths:
        words = [root_name, *(step for step in path if step is not None)]
        names[path] = _free_name([_word("_".join(each)).lower() for each in (words, [*words, "rows"])], taken)
    return names


def table_entry(root: Shape, path: Path, name: str, others: Collection[Path] = ()) -> dict[str, Any]:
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


def table_columns(root: Shape, path: Path, others: Collection[Path] = ()) -> list[tuple[dict[str, Any], Node | None]]:
    """The entry's `cols`, each with what was seen of it: row ids, the row's own values, then its parents' scalars."""
    levels: list[Path] = [(), *(end for _, end in _steps(path))]
    depth = len(levels) - 1
    ids: list[dict[str, Any]] = [{"name": "_row_id", "from": "row", "data": "id"}]
    if depth:
        ids.append({"name": "_parent_id", "from": "row", "data": "id", "level": depth - 1})
        ids.append({"name": "_index", "from": "row", "data": "index", "type": "int"})
    columns: list[tuple[dict[str, Any], Node | None]] = [(column, None) for column in ids]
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


def _steps(path: Path) -> list[tuple[Path, Path]]:
    """For each step of `extract`: the keys that it follows, and the path at which it ends."""
    ends = [index + 1 for index, step in enumerate(path) if step is None or index == len(path) - 1]
    return [
        (tuple(key for key in path[start:end] if key is not None), path[:end])
        for start, end in zip([0, *ends], ends, strict=False)
    ]


def _held_elsewhere(path: Path, others: Collection[Path]) -> list[Path]:
    """The keys within a row at `path` whose whole value goes to one of the other tables."""
    rests = (other[len(path) :] for other in others if other[: len(path)] == path)
    keys = (rest[:-1] if rest[-1:] == (None,) else rest for rest in rests)
    return list(dict.fromkeys(each for each in keys if each and None not in each))


def _leaves(shape: Shape, skipped: Collection[Path], path: Path = (), rows: int = 0) -> Iterator[Node]:
    """What gets a column. A value that is only sometimes an object is left to inference, which copes with both."""
    rows = rows or shape.types.total()
    if "object" not in shape.kinds:
        if shape.kinds:
            yield Node(path, shape, 1 - (shape.types.total() - shape.types["null"]) / rows)
        return
    for key, child in shape.fields.items():
        if (*path, key) not in skipped:
            yield from _leaves(child, skipped, (*path, key), rows)


def _identifier(key: str) -> str:
    if re.fullmatch(r"[A-Za-z_]\w*", key, re.ASCII):
        return key
    # Escaped, a key cannot pass for ${ENV.NAME} in a job file.
    return json.dumps(key, ensure_ascii=not key.isprintable()).replace("${", r"\u0024{")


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

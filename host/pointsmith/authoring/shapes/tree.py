"""The shape of JSON values: a tree with types and null rates."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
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


def percent_null(node: Node) -> str:
    """Only all and none are shown as 100% and 0%."""
    percent = round(node.null_rate * 100)
    return f"{min(max(percent, 1), 99) if 0 < node.null_rate < 1 else percent}% null"


def path_text(path: Path) -> str:
    """As JMESPath: `orders[].lines[]`, and `@` for the record."""
    return "".join("[]" if step is None else "." + _identifier(step) for step in path).removeprefix(".") or "@"


def _identifier(key: str) -> str:
    if re.fullmatch(r"[A-Za-z_]\w*", key, re.ASCII):
        return key
    # Escaped, a key cannot pass for ${ENV.NAME} in a job file.
    return json.dumps(key, ensure_ascii=not key.isprintable()).replace("${", r"\u0024{")

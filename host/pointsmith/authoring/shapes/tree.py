"""The shape of JSON values: a tree with types and null rates."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

KeyPath = tuple[str | None, ...]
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
    """A profile of decoded JSON: the `types` seen at one path, an object's `fields` and an array's `items`."""

    types: Counter[str] = field(default_factory=Counter)
    fields: dict[str, "Shape"] = field(default_factory=dict)
    items: "Shape | None" = None

    @classmethod
    def of(cls, messages: Iterable[Any]) -> "Shape":
        """The shape of the messages' records. As for the `tables` processor, a root list holds records."""
        shape = cls()
        for message in messages:
            for record in message if type(message) is list else [message]:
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

    def at(self, path: KeyPath) -> "Shape":
        """Raises KeyError if nothing was seen there."""
        shape: Shape | None = self
        for step in path:
            shape = shape and (shape.items if step is None else shape.fields.get(step))
        if shape is None:
            raise KeyError(path_text(path))
        return shape

    def nodes(self, path: KeyPath = (), parents: int | None = None) -> Iterator["ShapeNode"]:
        """The tree, depth first, from the record itself."""
        seen = self.types.total()
        yield ShapeNode(path, self, 1 - (seen - self.types["null"]) / (parents or seen or 1))
        for key, child in self.fields.items():
            yield from child.nodes((*path, key), self.types["object"])
        if self.items:
            yield from self.items.nodes((*path, None))


@dataclass(frozen=True)
class ShapeNode:
    """One path of a `Shape`, with its `type` and how often it is null."""

    path: KeyPath
    shape: Shape
    null_rate: float
    """The share of its parents in which it is null or missing."""

    @property
    def type(self) -> str:
        kinds = self.shape.kinds
        return " | ".join(kind for kind in kinds if kind != "integer" or "number" not in kinds) or "null"

    @property
    def percent_null(self) -> str:
        """Only all and none are shown as 100% and 0%."""
        percent = round(self.null_rate * 100)
        return f"{min(max(percent, 1), 99) if 0 < self.null_rate < 1 else percent}% null"


def path_text(path: KeyPath) -> str:
    """A path as JMESPath: `orders[].lines[]`, and `@` for the record."""
    return "".join("[]" if step is None else "." + _identifier(step) for step in path).removeprefix(".") or "@"


def _identifier(key: str) -> str:
    if re.fullmatch(r"[A-Za-z_]\w*", key, re.ASCII):
        return key
    # Escaped, a key cannot pass for ${ENV.NAME} in a job file.
    return json.dumps(key, ensure_ascii=not key.isprintable()).replace("${", r"\u0024{")

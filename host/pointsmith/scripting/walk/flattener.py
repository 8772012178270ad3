"""The quick walk: data straight to names and values, with no tokens. Names and exclusions are worked out once."""

from collections.abc import Sequence
from typing import Any

from pointsmith.records.output import SCALAR_TYPES
from pointsmith.scripting.walk.naming import Rules, point_name, rules_below
from pointsmith.scripting.walk.shapes import Shape

CACHE_BYTES = 16 * 2**20
"""Keys can be ids, so all is forgotten when the cache has grown to about this size."""
_NODE_BYTES = 300


class Irregular(Exception):
    """The data is for the plain walk: it has more values than a message may write, or some that are not JSON."""


class Node:
    """A place in the messages seen so far."""

    __slots__ = ("children", "name", "rules", "shapes")

    def __init__(self, name: str, rules: Rules) -> None:
        self.name, self.rules = name, rules
        self.children: dict[str | int, Node | None] = {}
        """None for a child that is excluded."""
        self.shapes: dict[object, Shape] = {}
        """Where a walk starts: by an object's keys, or an array's length."""


class Flattener:
    def __init__(self, most_values: int) -> None:
        self.most_values = most_values
        self.roots: dict[object, Node] = {}
        self.room = CACHE_BYTES

    def root(self, key: object, name: str, rules: Rules) -> Node:
        """The node where a walk starts, kept in `roots` under `key`."""
        self._spend(len(name) + _NODE_BYTES * (1 + len(rules)))
        node = self.roots[key] = Node(name, rules)
        return node

    def flatten(self, data: Any, node: Node) -> tuple[Sequence[str], Sequence[Any]]:
        """The names and values of the scalars in a dict or list, in document order."""
        outline = tuple(data) if type(data) is dict else len(data)
        shape = node.shapes.get(outline)
        if shape is not None and (quick := shape.read(data)) is not None:
            return shape.names, quick

        names: list[str] = []
        values: list[Any] = []
        self._collect(data, node, names, values)
        if shape is None:
            node.shapes[outline] = Shape()
            self._spend(_NODE_BYTES + (sum(len(str(key)) + 60 for key in data) if type(data) is dict else 0))
        elif shape.missed(data, node.rules, names):
            self._spend(_NODE_BYTES * len(names))
        return names, values

    def _collect(self, data: Any, node: Node, names: list[str], values: list[Any]) -> None:
        children = node.children
        for key, value in data.items() if type(data) is dict else enumerate(data):
            try:
                child = children[key]
            except KeyError:
                if len(values) > self.most_values:
                    raise Irregular from None
                child = self._child(node, key)
            if child is None:
                continue
            if type(value) in SCALAR_TYPES:
                names.append(child.name)
                values.append(value)
            elif type(value) is dict or type(value) is list:
                self._collect(value, child, names, values)
            else:
                raise Irregular

    def _child(self, node: Node, key: str | int) -> Node | None:
        rules = rules_below(node.rules, key)
        child = None if () in rules else Node(point_name(node.name, key), rules)
        if self.room > 0:
            node.children[key] = child
            self.room -= _NODE_BYTES + len(node.name) + 2 * len(str(key))
        else:
            self.roots.clear()
        return child

    def _spend(self, size: int) -> None:
        if self.room <= 0:
            self.roots.clear()
            self.room = CACHE_BYTES
        self.room -= size

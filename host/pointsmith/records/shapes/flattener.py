"""The quick walk: data straight to names and values, with no tokens. Names and exclusions are worked out once."""

import sys
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from pointsmith.records.output import SCALAR_TYPES
from pointsmith.records.shapes.readers import Rules, Shape, Variants, rules_below

CACHE_BYTES = 16 * 2**20
"""Keys can be ids, so all is forgotten when the cache has grown to about this size."""
_NODE_BYTES = 300
_NONE: Any = object()
_NO_SHAPE = Shape()
_KINDS = {kind: kind for kind in (str, bool, type(None))}

T = TypeVar("T")


class Irregular(Exception):
    """The data is for the plain walk: it has more values than a message may write, or some that are not JSON."""


class Node:
    """A place in the messages seen so far."""

    __slots__ = ("children", "last_shape", "levels", "name", "rules", "variants")

    def __init__(self, name: Any, rules: Rules, levels: int = 0) -> None:
        self.name, self.rules = name, rules
        self.levels = levels
        """How many levels of its members are read. All, if it is 0 or less."""
        self.children: dict[str | int, Node | None] = {}
        """None for a child that is excluded."""
        self.variants: dict[object, Variants] = {}
        """Where a walk starts: by an object's keys, or an array's length."""
        self.last_shape = _NO_SHAPE


class Flattener:
    def __init__(self, name_of: Callable[[Any, Any], Any], most_values: int) -> None:
        """`name_of` gives a member's name, from its parent's and its key."""
        self._name_of, self.most_values = name_of, most_values
        self._forget()

    def root(self, name: str, rules: Rules) -> Node:
        """The node where a walk starts."""
        if self.room <= 0:
            self._forget()
        if (node := self.roots.get((name, rules))) is None:
            node = self.roots[name, rules] = Node(name, rules)
            self._spend(len(name) + _NODE_BYTES * (1 + len(rules)))
        return node

    def message_root(self, name: str, rules: Rules, paths: list[str]) -> Node:
        """The same, for a whole message. The next message can usually start from `last_root`, with no look-up."""
        self.last_root = self.root(name, rules)
        self.last_prefix, self.last_paths = name, paths
        return self.last_root

    def flatten(self, data: Any, node: Node) -> tuple[Sequence[str], Sequence[Any]]:
        """The names and values of the scalars in a dict or list, in document order."""
        last = node.last_shape
        if (quick := last.read(data)) is not None:
            return last.names, quick
        outline = tuple(data) if type(data) is dict else len(data)
        variants = node.variants.get(outline)
        for shape in variants.shapes if variants else ():
            if shape is not last and (quick := shape.read(data)) is not None:
                node.last_shape = shape
                return shape.names, quick

        names: list[str] = []
        values: list[Any] = []
        self._collect(data, node, names, values)
        if variants is None:
            node.variants[outline] = Variants()
            self._spend(_NODE_BYTES + (sum(len(str(key)) + 60 for key in data) if type(data) is dict else 0))
        elif variants.missed(data, node.rules, node.levels, names):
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
                if node.levels != 1:
                    self._collect(value, child, names, values)
            else:
                self._check_irregular()
                names.append(child.name)
                values.append(value)

    def _check_irregular(self) -> None:
        """For a value that is not JSON."""
        raise Irregular

    def _child(self, node: Node, key: str | int) -> Node | None:
        rules = rules_below(node.rules, key)
        child = None if () in rules else Node(self._name_of(node.name, key), rules, node.levels - 1)
        if self._spend(_NODE_BYTES + len(node.name) + 2 * len(str(key))):
            node.children[key] = child
        return child

    def _spend(self, size: int) -> bool:
        """Whether there is room. If not, the next walk has to call `root`, which starts afresh."""
        self.room -= size
        if self.room <= 0:
            self.last_prefix = _NONE
        return self.room > 0

    def _forget(self) -> None:
        self.roots: dict[tuple[str, Rules], Node] = {}
        self.room = CACHE_BYTES
        self.last_root, self.last_prefix, self.last_paths = Node("", ()), _NONE, []


class _Path(tuple[str | int, ...]):
    """Each place has one, so it is compared by identity, which is quick."""

    __slots__ = ()
    __eq__, __hash__ = object.__eq__, object.__hash__


def _path_below(parent: tuple[str | int, ...], key: str | int) -> _Path:
    return _Path((*parent, key))


class ShapeCache(Flattener, Generic[T]):
    """Reads the values of objects, and works out what to do with them once for each shape.

    `plan` is given the path and the value of each scalar in an object, in document order, down to `depth` levels (0
    for all). `read(data)` gives its result and those values. Two objects have one shape if they have the same paths,
    with text, booleans and nulls in the same places. The cache holds about 16 MiB.
    """

    _last_paths: Sequence[Any] | None
    _last_types: list[type]
    _last_plan: T

    def __init__(self, plan: Callable[[list[tuple[tuple[str | int, ...], Any]]], T], depth: int = 0) -> None:
        self._plan, self._depth = plan, depth
        super().__init__(_path_below, sys.maxsize)

    def read(self, data: dict[str, Any]) -> tuple[T, Sequence[Any]]:
        if self.room <= 0:
            self._forget()
        paths, values = self.flatten(data, self._top)
        own_types = [*map(type, values)]
        if paths is self._last_paths and own_types == self._last_types:
            return self._last_plan, values
        types = (*paths, *own_types)
        if (plan := self._plans.get(types)) is None:
            # Many encoders write 2.0 as 2, which makes no new shape.
            kinds = (*paths, *map(_KINDS.get, map(type, values)))
            if (plan := self._plans.get(kinds)) is None:
                plan = self._plans[kinds] = self._plan(list(zip(map(tuple, paths), values, strict=True)))
                self._spend(_NODE_BYTES + sum(_NODE_BYTES // 3 + len(str(path)) for path in paths))
            self._plans[types] = plan
            self._spend(_NODE_BYTES + 8 * len(types))
        self._last_paths, self._last_types, self._last_plan = paths, own_types, plan
        return plan, values

    def _check_irregular(self) -> None:
        """A decoder's own values, such as decimals, are scalars here."""

    def _forget(self) -> None:
        super()._forget()
        self._top = Node((), (), self._depth)
        self._plans: dict[tuple[Any, ...], T] = {}
        self._last_paths = None

"""The quickest walk: for a shape of message that repeats, a function with no loops that unpacks it.

For `{"a": 1, "b": [2, 3]}` it is, in effect:

    def read(v0):
        if type(v0) is not dict or len(v0) != 2: return None
        v1, v2 = v0.values()
        if type(v2) is not list or len(v2) != 2: return None
        v3, v4 = v2
        k1, k2 = v0
        if k1 != "a" or k2 != "b": return None
        return [v1, v3, v4]  # If each is a scalar.

No text from a message goes into that source: keys are compared with constants that are passed beside it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count, islice
from typing import Any

from pointsmith.records.output import SCALAR_TYPES

Rules = tuple[tuple[str, ...], ...]
"""What is left of each excluded pointer, below some value. An empty one excludes that value."""
Reader = Callable[[Any], Sequence[Any] | None]

FIRST_PATIENCE = 32
_MOST_VARIABLES = 1000
_MOST_VARIANTS = 8


def rules_below(rules: Rules, key: str | int) -> Rules:
    if not rules:
        return rules
    matching = "*", str(key)
    return tuple(rule[1:] for rule in rules if not rule or rule[0] in matching)


def _no_match(data: object) -> None:
    return None


@dataclass(frozen=True, slots=True)
class Shape:
    read: Reader = _no_match
    """Gives the values of a message that has this shape, else None."""
    names: Sequence[Any] = ()


class Variants:
    """The shapes of messages that have the same top level."""

    __slots__ = ("misses", "patience", "shapes")

    def __init__(self) -> None:
        self.shapes: list[Shape] = []
        self.misses, self.patience = 0, FIRST_PATIENCE

    def missed(self, data: Any, rules: Rules, levels: int, names: Sequence[Any]) -> bool:
        """Now and then takes on the shape of this data, and says so: ever more rarely, as compiling is slow."""
        self.misses += 1
        if self.misses < self.patience:
            return False
        self.patience *= 2
        self.shapes[_MOST_VARIANTS - 1 :] = [Shape(compile_reader(data, rules, levels), names)]
        return True


def compile_reader(data: Any, rules: Rules, levels: int) -> Reader:
    lines: list[str] = []
    details: list[str] = []  # Checked last, since most other shapes differ in a length already.
    scalars: list[str] = []
    constants: dict[str, Any] = {"scalars": SCALAR_TYPES}
    numbers = count(1)

    def unpack(container: Any, variable: str, rules: Rules, levels: int) -> bool:
        own = list(islice(numbers, min(len(container), _MOST_VARIABLES + 1)))
        if own and own[-1] > _MOST_VARIABLES:
            return False
        is_dict = type(container) is dict
        lines.append(
            f"if type({variable}) is not {'dict' if is_dict else 'list'} or len({variable}) != {len(own)}: return"
        )
        if is_dict:
            details.append(f"[{', '.join(f'k{number}' for number in own)}] = {variable}")
            details.extend(f"if k{number} != key{number}: return" for number in own)
        lines.append(f"[{', '.join(f'v{number}' for number in own)}] = {variable}{'.values()' * is_dict}")
        for number, (key, value) in zip(own, container.items() if is_dict else enumerate(container), strict=True):
            constants[f"key{number}"], constants[f"type{number}"] = key, type(value)
            below = rules_below(rules, key)
            if () in below:
                continue
            if type(value) not in (dict, list):
                scalars.append(f"v{number}")
                details.append(f"if type(v{number}) is not type{number} and type(v{number}) not in scalars: return")
            elif levels == 1:
                details.append(f"if type(v{number}) is not type{number}: return")
            elif not unpack(value, f"v{number}", below, levels - 1):
                return False
        return True

    if not unpack(data, "v0", rules, levels):
        return _no_match
    lines += [*details, f"return [{', '.join(scalars)}]"]
    exec("def read(v0):\n" + "".join(f"    {line}\n" for line in lines), constants)
    reader: Reader = constants["read"]
    return reader

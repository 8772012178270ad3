"""What may follow a `?`. The names and their behaviour are FreeMarker's."""

import re
from collections.abc import Callable
from urllib.parse import quote

_DECIMAL = re.compile(r"[+-]?(?:\d+(?P<fraction>\.\d*)?|(?P<point>\.)\d+)(?P<exponent>[eE][+-]?\d+)?", re.ASCII)


def to_number(text: str) -> int | float:
    """Text that is a decimal number, as that number. An integer keeps every digit."""
    if not (match := _DECIMAL.fullmatch(text.strip())):
        raise ValueError(f"{text[:60]!r} is not a number")
    return float(text) if match.lastgroup else int(text)


def _keep_after_last(text: str, separator: str) -> str:
    _, found, after = text.rpartition(separator)
    return after if found else ""


def _keep_before_last(text: str, separator: str) -> str:
    before, found, _ = text.rpartition(separator)
    return before if found else text


FUNCTIONS: dict[str, tuple[int, Callable[..., object]]] = {
    "keep_after": (1, lambda text, separator: text.partition(separator)[2]),
    "keep_after_last": (1, _keep_after_last),
    "keep_before": (1, lambda text, separator: text.partition(separator)[0]),
    "keep_before_last": (1, _keep_before_last),
    "replace": (2, str.replace),
    "remove_beginning": (1, str.removeprefix),
    "remove_ending": (1, str.removesuffix),
    "split": (1, str.split),
    "url": (0, lambda text: quote(text, safe="")),
    "lower_case": (0, str.lower),
    "upper_case": (0, str.upper),
    "trim": (0, str.strip),
    "number": (0, to_number),
}
"""By name: how many arguments it takes, and the function of the value and those, all as text."""

"""Numbers that a float or an int would round or respell, and the three ways to read values that hold them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from typing import Annotated, Any

from pydantic import BeforeValidator, ValidationInfo

CLAIMED = "claimed_numerals"
"""In a validation's context: a list to which `AsWritten` settings add their numerals."""


@dataclass(frozen=True, slots=True)
class Numeral:
    """A number in a YAML file that is not spelt as Python would spell it, such as 007 or 1.10."""

    text: str
    number: int | float

    def __str__(self) -> str:
        return self.text


_NUMBERS = (Numeral, Decimal, float)


def plain(value: Any) -> Any:
    """With every number as an int or a float."""
    return _mapped(value, lambda each: each.number if isinstance(each, Numeral) else float(each))


def exact(value: Any) -> Any:
    """With every digit: a number with a fraction becomes a `Decimal`."""
    return _mapped(value, _with_every_digit)


def spelt(value: Any) -> Any:
    """With each numeral and fraction as its text."""
    return _mapped(value, str)


def _with_every_digit(each: Numeral | Decimal | float) -> int | float | Decimal:
    number = each.number if isinstance(each, Numeral) else each
    try:
        return Decimal(str(each)) if isinstance(number, float) else number
    except InvalidOperation:  # .inf and .nan
        return number


def _mapped(value: Any, change: Callable[[Numeral | Decimal | float], Any]) -> Any:
    if type(value) in (str, int):  # Every JMESPath comparison comes here, and the test for a Mapping is slow.
        return value
    if isinstance(value, _NUMBERS):
        return change(value)
    if isinstance(value, list):
        return [_mapped(item, change) for item in value]
    return {key: _mapped(item, change) for key, item in value.items()} if isinstance(value, Mapping) else value


def _claim(value: Any, info: ValidationInfo) -> Any:
    _mapped(value, (info.context or {}).get(CLAIMED, []).append)
    return value


AsWritten = Annotated[Any, BeforeValidator(_claim)]
"""A setting of any JSON value whose use decides what its numbers are. Read it with `plain`, `exact` or `spelt`."""

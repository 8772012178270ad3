"""Numbers that remember how they were written, and the three ways to read values that hold them."""

from collections.abc import Callable, Mapping
from decimal import Decimal, InvalidOperation
from typing import Any


class Numeral:
    """An int or a float whose `str` is its spelling in a job file or in JSON, such as 007 or 1.10."""

    text: str

    def __repr__(self) -> str:
        return self.text


class _Whole(Numeral, int):
    pass


class _Fraction(Numeral, float):
    pass


def numeral(text: str, number: int | float) -> Any:
    """The number, as a `Numeral` if Python would spell it otherwise."""
    if str(number) == text:
        return number
    written = _Whole(number) if isinstance(number, int) else _Fraction(number)
    written.text = text
    return written


def as_numerals(value: Any) -> Any:
    """A JSON value with each `Decimal` as a float, from which `exact` gets it back."""
    return _mapped(value, lambda each: numeral(str(each), float(each)) if isinstance(each, Decimal) else each)


def plain(value: Any) -> Any:
    """A JSON value with every number as an ordinary int or float."""
    return _mapped(value, lambda each: int(each) if isinstance(each, int) else float(each))


def exact(value: Any) -> Any:
    """A JSON value with each fraction as a `Decimal`, which has all the digits that were written."""
    return _mapped(value, _with_every_digit)


def spelt(value: Any) -> Any:
    """A JSON value with each `Numeral` and fraction as its text."""
    return _mapped(value, str)


def _with_every_digit(number: Any) -> int | float | Decimal:
    try:
        return int(number) if isinstance(number, int) else Decimal(str(number))
    except InvalidOperation:  # .inf and .nan
        return float(number)


def _mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    if type(value) in (str, int):  # Every JMESPath comparison comes here, and the test for a Mapping is slow.
        return value
    if isinstance(value, (Numeral, Decimal, float)):
        return change(value)
    if isinstance(value, list):
        return [_mapped(item, change) for item in value]
    return {key: _mapped(item, change) for key, item in value.items()} if isinstance(value, Mapping) else value

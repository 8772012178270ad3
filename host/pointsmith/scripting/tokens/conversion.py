"""Newtonsoft's casts and comparisons, on plain data."""

from datetime import datetime
from decimal import Decimal
from typing import Any

from pointsmith.base.errors import shorten
from pointsmith.base.exact_json import as_text
from pointsmith.scripting import dates


def bare_text(value: Any) -> str:
    """No quotes, nothing for null, and `True` for true."""
    if isinstance(value, datetime):
        return as_text(value, "a value")
    return "" if value is None else str(value)


def convert(data: Any, kind: Any) -> Any:
    """Null stays None, whatever the kind."""
    if kind is None or data is None or type(data) is kind:
        return data
    if kind not in (int, float, Decimal, str, bool, datetime, list, dict):
        raise TypeError(f"a token converts to int, float, Decimal, str, bool, datetime, list or dict, not {kind!r}")
    if isinstance(data, dict | list) or kind in (dict, list):
        raise TypeError(f"{shorten(repr(data))} cannot be converted to {kind.__name__}")
    if kind is bool and isinstance(data, str):
        if (word := data.strip().lower()) not in ("true", "false"):
            raise ValueError(f"{shorten(repr(data))} is neither true nor false")
        return word == "true"
    if kind is int and isinstance(data, float | Decimal):
        return round(data)  # As .NET does, halves to even.
    if kind is Decimal and isinstance(data, float):
        return Decimal(repr(data))  # 0.1, and not the float's 55 digits.
    return {str: bare_text, datetime: dates.GetDate}.get(kind, kind)(data)


def same(left: Any, right: Any) -> bool:
    if type(left) is not type(right):
        return False
    if isinstance(left, dict):
        return left.keys() == right.keys() and all(same(item, right[key]) for key, item in left.items())
    if isinstance(left, list):
        return len(left) == len(right) and all(map(same, left, right))
    return bool(left == right or (left != left and right != right))

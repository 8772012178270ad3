"""The few checks that cannot be made when a script is compiled."""

import re
from collections.abc import Callable
from decimal import Context
from functools import lru_cache
from string import Formatter
from types import BuiltinMethodType
from typing import Any

from pointsmith.base.times import check_codes_for_writing
from pointsmith.scripting.app import App
from pointsmith.scripting.sandbox.clock import on_job_clock
from pointsmith.scripting.sandbox.rules import refusal_of
from pointsmith.scripting.tokens import JProperty, JValue


def writable(target: object) -> object:
    """Comes before every assignment to an attribute."""
    if type(target) is App or type(target) is JValue or type(target) is JProperty or type(target) is Context:
        return target
    raise TypeError(
        f"a script cannot set an attribute of this {type(target).__name__}: "
        "only those of app and of a decimal context, and a token's Value"
    )


def read(owner: object, name: str) -> Any:
    """Stands in for reading one of the `GUARDED_ATTRIBUTES`. It judges what it finds."""
    found = getattr(owner, name)
    if found is str.format or found is str.format_map:
        return _checking_template(found)
    if isinstance(found, BuiltinMethodType) and isinstance(found.__self__, str):
        _check_template(found.__self__)
    return on_job_clock(found)


def checked_spec(spec: str) -> str:
    """A time takes strftime's codes as its format spec. No spec for a number or text looks like a slip in those."""
    if isinstance(spec, str):
        check_codes_for_writing(spec)
    return spec


def checking_format(value: object, spec: str = "", /) -> str:
    return format(value, checked_spec(spec))


def _checking_template(method: Callable[..., str]) -> Callable[..., str]:
    def format(template: str, /, *values: object, **named: object) -> str:
        _check_template(template)
        return method(template, *values, **named)

    return format


@lru_cache(maxsize=256)
def _check_template(template: str) -> None:
    for _, field, spec, _ in Formatter().parse(template):
        for attribute in re.findall(r"\[[^\]]*\]|\.([^.\[]*)", field or ""):
            if reason := refusal_of(attribute):
                raise ValueError(f"in the format field {{{field}}}, {reason}")
        if spec:
            _check_template(checked_spec(spec))

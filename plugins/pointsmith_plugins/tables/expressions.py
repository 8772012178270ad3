"""JMESPath expressions, as functions of a value."""

from collections.abc import Callable, Iterator
from decimal import Decimal, InvalidOperation
from functools import partial
from typing import Any, ClassVar

import jmespath
from jmespath.exceptions import JMESPathError, ParseError
from jmespath.functions import Functions, signature
from jmespath.visitor import Options, TreeInterpreter

from pointsmith.toolkit.basics import did_you_mean, shorten, to_json

Keys = tuple[str, ...]
Search = Callable[[Any], Any]


def check_expression(expression: str) -> str:
    """Raises ValueError for what could not be evaluated on any value."""
    try:
        tree = _parse(expression)
    except JMESPathError as error:
        place = f" at character {error.lex_position + 1}" if isinstance(error, ParseError) else ""
        raise ValueError(
            f"{shorten(expression)!r} is not valid JMESPath{place}. A key with anything but ASCII letters, digits and "
            """_ goes in double quotes, as in: 'air."pm2.5"'"""
        ) from None
    for name in _called(tree):
        if name not in Functions.FUNCTION_TABLE:
            raise ValueError(f"JMESPath has no function {name!r}.{did_you_mean(name, Functions.FUNCTION_TABLE)}")
    return expression


def plain_keys(expression: str) -> Keys | None:
    """The keys of a path such as `a."b c".d`, or None if the expression does more than look keys up."""
    return _keys(_parse(expression))


def compile_expression(expression: str) -> Search:
    """Plain paths are nearly all that jobs use, and a direct look-up is many times as fast as the interpreter."""
    keys = plain_keys(expression)
    if keys is None:
        return partial(_Interpreter(Options(custom_functions=_Functions())).visit, _parse(expression))

    def look_up(value: Any) -> Any:
        try:
            for key in keys:
                value = value.get(key)
        except AttributeError:
            return None
        return value

    return look_up


def _parse(expression: str) -> Any:
    return jmespath.compile(expression).parsed


def _keys(node: Any) -> Keys | None:
    if node["type"] == "field":
        return (node["value"],)
    if node["type"] == "current":
        return ()
    if node["type"] != "subexpression":
        return None
    keys: Keys = ()
    for part in map(_keys, node["children"]):
        if part is None:
            return None
        keys += part
    return keys


def _called(node: Any) -> Iterator[str]:
    if node["type"] == "function_expression":
        yield node["value"]
    for child in node["children"]:
        if isinstance(child, dict):
            yield from _called(child)


# The library does not know Decimal: it would refuse `sum(prices)`, truncate in `to_number`, and find 1.1 != 1.1.


def _decimal(value: Any) -> Any:
    return Decimal(repr(value)) if type(value) is float else value


def _on_decimals(compare: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def wrapped(left: Any, right: Any) -> Any:
        return (
            compare(_decimal(left), _decimal(right)) if Decimal in (type(left), type(right)) else compare(left, right)
        )

    return wrapped


class _Interpreter(TreeInterpreter):
    COMPARATOR_FUNC: ClassVar = {name: _on_decimals(each) for name, each in TreeInterpreter.COMPARATOR_FUNC.items()}


class _Functions(Functions):
    def _get_allowed_pytypes(self, types: list[str]) -> tuple[Any, Any]:
        def widen(names: Any) -> Any:
            return (*names, "Decimal") if "float" in names else names

        own, of_items = super()._get_allowed_pytypes(types)  # type: ignore[misc]
        return widen(own), list(map(widen, of_items))

    def _convert_to_jmespath_type(self, name: str) -> Any:
        return super()._convert_to_jmespath_type("float" if name == "Decimal" else name)  # type: ignore[misc]

    @signature({"types": []})
    def _func_type(self, value: Any) -> Any:
        return self._convert_to_jmespath_type(type(value).__name__)

    @signature({"types": []})
    def _func_to_string(self, value: Any) -> str:
        return value if isinstance(value, str) else to_json(value)

    @signature({"types": []})
    def _func_to_number(self, value: Any) -> Any:
        if not isinstance(value, str):
            return value if type(value) in (int, float, Decimal) else None
        try:
            number = Decimal(value)
        except InvalidOperation:
            return None
        if not number.is_finite():
            return None
        return int(number) if number.as_tuple().exponent == 0 else number

    @signature({"types": ["string", "array"]}, {"types": []})
    def _func_contains(self, subject: Any, wanted: Any) -> bool:
        return wanted in subject if isinstance(subject, str) else _decimal(wanted) in map(_decimal, subject)

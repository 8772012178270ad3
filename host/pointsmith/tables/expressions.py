"""JMESPath expressions, as functions of a value."""

import re
from collections.abc import Callable, Iterator
from decimal import Decimal, Inexact, InvalidOperation, localcontext
from functools import partial
from typing import Any, ClassVar

import jmespath
from jmespath.exceptions import JMESPathError, ParseError
from jmespath.functions import Functions, signature
from jmespath.visitor import Options, TreeInterpreter

from pointsmith.base.errors import counted, did_you_mean, shorten
from pointsmith.base.exact_json import to_json
from pointsmith.base.numerals import exact
from pointsmith.tables.columns import EXACT

Keys = tuple[str, ...]
Search = Callable[[Any], Any]

_READ_THEIR_FIRST = ("subexpression", "index_expression", "projection", "filter_projection", "value_projection", "pipe")
_QUOTED = re.compile(r"""(["'`])((?:\\.|(?!\1).)*)\1""", re.DOTALL)
_TEXT_OR_FRACTION = re.compile(r'"(?:\\.|[^"])*"|(\d+(?=[.eE])(?:\.\d+)?(?:[eE][-+]?\d{1,6})?)')


def check_expression(expression: str) -> str:
    """Returns a JMESPath expression, or raises ValueError if it could not be evaluated on any value."""
    try:
        tree = parse(expression)
    except JMESPathError as error:
        at = error.lex_position if isinstance(error, ParseError) else -1
        place = f" at character {at + 1}" if at >= 0 else ""
        advice = """A key with anything but ASCII letters, digits and _ goes in double quotes, as in: 'air."pm2.5"'"""
        advice = "Compare with ==" if place and expression.startswith("=", at) else advice
        raise ValueError(f"{shorten(expression)!r} is not valid JMESPath{place}. {advice}") from None
    calls = [node for node in nodes(tree) if node["type"] == "function_expression"]
    for call in calls:
        _check_call(call["value"], len(call["children"]))
    arguments = {id(child) for call in calls for child in call["children"]}
    if any(node["type"] == "expref" and id(node) not in arguments for node in nodes(tree)):
        raise ValueError("& belongs only before a function's argument, as in sort_by(items, &price)")
    for number in _fractions(expression):
        if Decimal(number) != exact(float(number)):
            raise ValueError(f"JMESPath would round {shorten(number)}. Write to_number('{shorten(number)}')")
    return expression


def _check_call(name: str, given: int) -> None:
    if name not in Functions.FUNCTION_TABLE:
        raise ValueError(f"JMESPath has no function {name!r}.{did_you_mean(name, Functions.FUNCTION_TABLE)}")
    wanted = Functions.FUNCTION_TABLE[name]["signature"]
    takes_more = wanted[-1].get("variadic", False)
    if given < len(wanted) or (given > len(wanted) and not takes_more):
        raise ValueError(f"{name}() takes {'at least ' * takes_more}{counted(len(wanted), 'argument')}, not {given}")


def _fractions(expression: str) -> Iterator[str]:
    """Those between backticks, which the library reads as floats."""
    for quote, inside in _QUOTED.findall(expression):
        yield from filter(None, _TEXT_OR_FRACTION.findall(inside)) if quote == "`" else ()


def plain_keys(expression: str) -> Keys | None:
    """The keys of a path such as `a."b c".d`, or None if the expression does more than look keys up."""
    return _keys(parse(expression))


def only_selects(expression: str) -> bool:
    """Whether a JMESPath expression neither computes nor compares, so that numbers may be text to it."""
    return not any(node["type"] in ("function_expression", "comparator") for node in nodes(parse(expression)))


def compile_expression(expression: str) -> Search:
    """A JMESPath expression as a function of a value. It keeps the digits of a `Decimal`."""
    # Plain paths are nearly all that jobs use, and a direct look-up is many times as fast as the interpreter.
    keys = plain_keys(expression)
    if keys is None:
        return partial(Interpreter().visit, parse(expression))

    def look_up(value: Any) -> Any:
        try:
            for key in keys:
                value = value.get(key)
        except AttributeError:
            return None
        return value

    return look_up


def parse(expression: str) -> Any:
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


def nodes(node: Any, *, of_root: bool = False) -> Iterator[dict[str, Any]]:
    """With `of_root`, only those that read the value that is searched: `meta` in `meta.op`, and not `op`."""
    if isinstance(node, dict):
        yield node
        for child in node["children"][: 1 if of_root and node["type"] in _READ_THEIR_FIRST else None]:
            yield from nodes(child, of_root=of_root)


# The library does not know Decimal: it would refuse `sum(prices)`, truncate in `to_number`, and find 1.1 != 1.1.


def _on_decimals(compare: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def on_decimals(left: Any, right: Any) -> Any:
        try:
            return compare(exact(left), exact(right))
        except InvalidOperation:  # NaN is neither more nor less than a number.
            return False

    return on_decimals


class Interpreter(TreeInterpreter):
    COMPARATOR_FUNC: ClassVar = {name: _on_decimals(each) for name, each in TreeInterpreter.COMPARATOR_FUNC.items()}

    def __init__(self) -> None:
        super().__init__(Options(custom_functions=_Functions()))


class _Functions(Functions):
    def _get_allowed_pytypes(self, types: list[str]) -> tuple[Any, Any]:
        def widen(names: Any) -> Any:
            return (*names, "Decimal") if "float" in names else names

        own, of_items = super()._get_allowed_pytypes(types)  # type: ignore[misc]
        return widen(own), list(map(widen, of_items))

    def _convert_to_jmespath_type(self, name: str) -> Any:
        return super()._convert_to_jmespath_type("float" if name == "Decimal" else name)  # type: ignore[misc]

    @signature({"types": ["number"]})
    def _func_abs(self, number: Any) -> Any:
        return number.copy_abs() if type(number) is Decimal else abs(number)

    @signature({"types": ["array-number"]})
    def _func_sum(self, numbers: list[Any]) -> Any:
        with localcontext(EXACT):
            return sum(exact(numbers) if Decimal in map(type, numbers) else numbers)

    @signature({"types": ["array-number"]})
    def _func_avg(self, numbers: list[Any]) -> Any:
        if not numbers:
            return None
        if type(total := self._func_sum(numbers)) is float:
            return total / len(numbers)
        with localcontext(EXACT) as context:
            mean = Decimal(total) / len(numbers)
            if not context.flags[Inexact]:
                return mean
            # One that never ends is a double, unless that would pass for a whole number.
            return round(mean, 6) if float(mean).is_integer() else float(mean)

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
        return wanted in subject if isinstance(subject, str) else exact(wanted) in exact(subject)

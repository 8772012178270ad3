"""`delete_when`. A flag means the same in a column of any type, since a column is text unless it is given one."""

import operator
from collections.abc import Callable
from decimal import Decimal
from typing import Any, ClassVar

from pointsmith.base.numerals import exact, spelt
from pointsmith.tables.columns import NUMBER, convert, show
from pointsmith.tables.expressions import Interpreter, check_expression, nodes, parse
from pointsmith.tables.fields import text_of

Condition = dict[str, Any] | str

_FLAGS = {"true": "1", "false": "0"}
_ORDERS = {"lt": operator.lt, "lte": operator.le, "gt": operator.gt, "gte": operator.ge}


def check_condition(expression: str) -> None:
    """Raises ValueError."""
    for node in nodes(parse(check_expression(expression))):
        if node["type"] == "comparator" and all(side["type"] == "field" for side in node["children"]):
            raise ValueError(
                "this compares two columns. In JMESPath, text takes single quotes (op == 'D') "
                "and other values take backticks (gone == `true`)"
            )


def columns_of(condition: Condition) -> set[str]:
    if not isinstance(condition, str):
        return set(condition)
    return {node["value"] for node in nodes(parse(condition), of_root=True) if node["type"] == "field"}


def deletion_test(condition: Condition) -> Callable[[dict[str, Any]], bool]:
    """The test raises ValueError for a row that it cannot judge."""
    if isinstance(condition, str):
        tree, visit = parse(condition), _Interpreter().visit
        return lambda row: _is_set(visit(tree, row))
    lists = {name: one if isinstance(one, list) else [one] for name, one in condition.items()}
    wanted = {name: set(map(_spelling, exact(values) + spelt(values))) for name, values in lists.items()}
    return lambda row: all(_spelling(row.get(name)) in values for name, values in wanted.items())


def _spelling(value: Any) -> str | None:
    if value is None:
        return None
    text = text_of(value)
    return _FLAGS.get(text.lower(), text)


def _is_set(value: Any) -> bool:
    """To JMESPath any text is true, so "false" or "N" would delete every row."""
    if not isinstance(value, str) or not value:
        return bool(value)
    if (spelling := _spelling(value)) in ("0", "1"):
        return spelling == "1"
    try:
        convert(value, "timestamp")
    except ValueError:
        raise ValueError(
            f"delete_when cannot tell whether {show(value)} is true or false. "
            "Name the value that deletes, as in {gone: Y}"
        ) from None
    return True


def _in_order(compare: Callable[[Any, Any], bool]) -> Callable[[Any, Any], bool]:
    def in_order(left: Any, right: Any) -> bool:
        texts = text_of(left), text_of(right)
        if all(map(NUMBER.fullmatch, texts)):
            return compare(*map(Decimal, texts))
        if type(left) is not str or type(right) is not str:
            raise ValueError(f"delete_when cannot tell whether {show(left)} is more or less than {show(right)}")
        return compare(left, right)

    return in_order


class _Interpreter(Interpreter):
    COMPARATOR_FUNC: ClassVar = {
        **{name: _in_order(compare) for name, compare in _ORDERS.items()},
        "eq": lambda left, right: _spelling(left) == _spelling(right),
        "ne": lambda left, right: _spelling(left) != _spelling(right),
    }

    def _is_false(self, value: Any) -> bool:
        return not value or _spelling(value) == "0"

    def visit_not_expression(self, node: Any, value: Any) -> bool:
        return not _is_set(self.visit(node["children"][0], value))

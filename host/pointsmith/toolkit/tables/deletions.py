"""`delete_when`. A flag means the same in a column of any type, since a column is text unless it is given one."""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import jmespath
from jmespath.functions import Functions
from jmespath.visitor import TreeInterpreter

from pointsmith.toolkit.tables.columns import convert, show
from pointsmith.toolkit.tables.fields import text_of

Condition = dict[str, Any] | str

_FLAGS = {"true": "1", "false": "0"}
_READ_THEIR_FIRST = ("subexpression", "index_expression", "projection", "filter_projection", "value_projection", "pipe")


def check_expression(expression: str) -> None:
    """Raises ValueError."""
    for node in _nodes(_parse(expression)):
        if node["type"] == "function_expression" and node["value"] not in Functions.FUNCTION_TABLE:
            raise ValueError(f"JMESPath has no function {node['value']!r}")
        if node["type"] == "comparator" and all(side["type"] == "field" for side in node["children"]):
            raise ValueError(
                "this compares two columns. In JMESPath, text takes single quotes (op == 'D') "
                "and other values take backticks (gone == `true`)"
            )


def columns_of(condition: Condition) -> set[str]:
    if not isinstance(condition, str):
        return set(condition)
    return {node["value"] for node in _nodes(_parse(condition), of_row=True) if node["type"] == "field"}


def deletion_test(condition: Condition) -> Callable[[dict[str, Any]], bool]:
    """The test raises ValueError for a row that it cannot judge."""
    if isinstance(condition, str):
        tree, visit = _parse(condition), _Interpreter().visit
        return lambda row: _is_set(visit(tree, row))
    wanted = {name: set(map(_spelling, one if isinstance(one, list) else [one])) for name, one in condition.items()}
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


class _Interpreter(TreeInterpreter):
    COMPARATOR_FUNC: ClassVar = {
        **TreeInterpreter.COMPARATOR_FUNC,
        "eq": lambda left, right: _spelling(left) == _spelling(right),
        "ne": lambda left, right: _spelling(left) != _spelling(right),
    }

    def _is_false(self, value: Any) -> bool:
        return not value or _spelling(value) == "0"

    def visit_not_expression(self, node: Any, value: Any) -> bool:
        return not _is_set(self.visit(node["children"][0], value))


def _parse(expression: str) -> Any:
    return jmespath.compile(expression).parsed  # Its errors are ValueErrors.


def _nodes(node: Any, *, of_row: bool = False) -> Iterator[dict[str, Any]]:
    """With `of_row`, only those that read the row itself: `meta` in `meta.op`, and not `op`."""
    if isinstance(node, dict):
        yield node
        for child in node["children"][: 1 if of_row and node["type"] in _READ_THEIR_FIRST else None]:
            yield from _nodes(child, of_row=of_row)

"""Finds the topics that a script publishes to, as far as its text shows them."""

import ast
from collections.abc import Iterator, Sequence


def published_topics(lines: Sequence[str]) -> Iterator[str]:
    for node in ast.walk(ast.parse("\n".join(lines))):
        match node:
            case ast.Call(func=ast.Attribute(attr="Publish"), args=arguments, keywords=keywords):
                yield from map(_spell, arguments[:1] + [each.value for each in keywords if each.arg == "topic"])


def _spell(node: ast.expr) -> str:
    match node:
        case ast.Constant(value=str(text)):
            return text
        case ast.JoinedStr(values=parts):
            return "".join(map(_spell, parts))
        case ast.BinOp(left=left, op=ast.Add(), right=right):
            return _spell(left) + _spell(right)
    return "..."

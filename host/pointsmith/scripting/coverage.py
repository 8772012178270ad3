"""Line coverage, for `pointsmith test --coverage`. A line is the first line of a statement."""

import ast
from pathlib import Path
from typing import TypeGuard

from pointsmith.scripting.sandbox.policy import call
from pointsmith.scripting.sandbox.rules import LINE_COUNTER


def executable_lines(path: str | Path) -> set[int]:
    """The lines of a script that a run with coverage can report."""
    return {node.lineno for node in ast.walk(ast.parse(Path(path).read_bytes())) if _counts(node)}


def count_lines(tree: ast.AST, file: str) -> None:
    """Puts a call of the line counter before each statement."""
    for node in list(ast.walk(tree)):
        for _, block in ast.iter_fields(node):
            if isinstance(block, list):
                block[:] = [part for item in block for part in _counted(item, file)]


def _counts(node: object) -> TypeGuard[ast.stmt]:
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return isinstance(node, ast.stmt) and not is_docstring


def _counted(node: object, file: str) -> list[object]:
    if not _counts(node):
        return [node]
    count = call(LINE_COUNTER, ast.Constant(file), ast.Constant(node.lineno), at=node)
    return [ast.copy_location(ast.Expr(count), node), node]

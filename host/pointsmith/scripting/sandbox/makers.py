"""What the expression that makes a value says of how it can change, with no assignment and no method that shows it."""

import ast

from pointsmith.scripting.sandbox.rules import STANDARD_MODULES

_ITERATORS = STANDARD_MODULES["itertools"] | {"enumerate", "filter", "iter", "map", "reversed", "zip"}
_STREAMS = ("compressobj", "decompressobj")
_EXTENSIBLE = ("bytearray", "deque", "list", "set")


def name_of(node: ast.AST | None) -> str:
    """A variable's or an attribute's name. Other nodes have an empty one."""
    return str(getattr(node, "id", getattr(node, "attr", "")))


def called(node: ast.AST) -> str:
    """The name of the function or method, if the node is a call."""
    return name_of(getattr(node, "func", None))


def is_consumed(value: ast.AST) -> bool:
    """Whether it makes an iterator or a stream, which any use moves on."""
    match value:
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(value=ast.Name(id="itertools"), attr=name)):
            return name in _ITERATORS or name in _STREAMS
    return isinstance(value, ast.GeneratorExp) or called(value) in _STREAMS


def is_left_empty(value: ast.AST) -> bool:
    """Whether it makes, at any depth, an empty list or the like. That is there to be filled, as by `+=`."""
    for node in ast.walk(value):
        match node:
            case ast.List(elts=[]):
                return True
            case ast.Call(args=[]) if called(node) in _EXTENSIBLE:
                return True
            case ast.Call(args=[ast.Name(id=factory), *_]) if called(node) == "defaultdict" and factory in _EXTENSIBLE:
                return True
    return False

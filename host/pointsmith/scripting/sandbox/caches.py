"""Recognises a pure cache: a dict whose contents cannot show in the records, so that any worker may have its own.

Each entry must be computed from its key and from constants, and the code may ask for a key only in order to fill it.
"""

import ast
from collections.abc import Callable, Collection, Iterable

from pointsmith.scripting.sandbox.scopes import Function, Scopes, Variable, bound_by

_CONSTANT_MEMBERS = frozenset({"Lookup", "Params"})
"""Of `app`."""


class Caches:
    def __init__(
        self, scopes: Scopes, lasting: Collection[Variable], functions: Callable[[ast.expr], list[Function]]
    ) -> None:
        self._scopes, self._lasting, self._functions = scopes, lasting, functions
        self._binders: dict[Variable, list[ast.AST]] = {}
        for node in scopes.scope_of:
            for name in bound_by(node):
                self._binders.setdefault(scopes.variable(name, node), []).append(node)

    def is_pure(self, cache: Variable, changes: Collection[ast.AST], nodes: Iterable[ast.AST]) -> bool:
        """`changes` are the places that change it, among the `nodes` that messages run."""
        parent_of = self._scopes.parent_of
        uses = [
            node
            for node in nodes
            if (isinstance(node, ast.Name) and node.id == cache[1])
            or (isinstance(node, ast.Attribute) and node.attr == cache[1])
        ]
        fills = [found for use in uses if (found := self._fill(use))]
        if not all(self._depends_only_on(key, fill, cache[1]) for key, fill, _ in fills):
            return False
        keys = {ast.unparse(key) for key, _, _ in fills}
        inside = {node for _, fill, probe in fills for part in (*fill, probe) for node in ast.walk(part)}
        inside |= {node for use in uses for node in self._emptying(use)}
        reads = [parent_of[use] for use in uses if use not in inside]
        return inside.issuperset(changes) and all(
            isinstance(read, ast.Subscript) and ast.unparse(read.slice) in keys for read in reads
        )

    def _fill(self, use: ast.expr) -> tuple[ast.expr, list[ast.AST], ast.AST] | None:
        """If the cache is asked for a key here: the key, the code that runs when it is missing, and the asking."""
        parent_of = self._scopes.parent_of
        probe = parent_of[use]
        probe = parent_of[probe] if isinstance(probe, ast.Attribute) else probe
        statement = parent_of.get(probe)
        rest = self._after(statement)
        match probe, statement:
            case ast.Compare(left=key, ops=[ast.NotIn()]), ast.If(body=body, orelse=[]):
                return key, [*body], probe
            case ast.Compare(left=key, ops=[ast.In()]), ast.If(body=[ast.Return(value=ast.Subscript())], orelse=[]):
                if rest and isinstance(last := rest[-1], ast.Return) and self._is_entry(last.value, rest):
                    return key, [*rest[:-1]], probe
            case ast.Compare(left=key, ops=[ast.In()]), ast.If(body=[ast.Assign(value=ast.Subscript())], orelse=body):
                return key, [*body], probe
            case ast.Call(func=ast.Attribute(attr="setdefault"), args=[key, value]), _:
                return key, [value], probe
            case ast.Call(func=ast.Attribute(attr="get"), args=[key]), ast.Assign(targets=[ast.Name(id=name)]):
                match rest:
                    case [ast.If(test=test, body=body, orelse=[]), *_] if ast.unparse(test) == f"{name} is None":
                        return key, [*body], probe
            case ast.Subscript(slice=key), ast.Assign() | ast.Return() if statement:
                match parent_of[statement]:
                    case ast.Try(body=[only], handlers=[handler], orelse=[]) if only is statement:
                        body = handler.body
                        returns = isinstance(body[-1], ast.Return) and self._is_entry(body[-1].value, body)
                        return key, [*(body[:-1] if returns else body)], probe
        return None

    def _after(self, statement: ast.AST | None) -> list[ast.stmt]:
        block = getattr(statement and self._scopes.parent_of.get(statement), "body", None)
        return block[block.index(statement) + 1 :] if isinstance(block, list) and statement in block else []

    def _is_entry(self, value: ast.expr | None, fill: list[ast.stmt]) -> bool:
        """Whether the fill stored this value."""
        stores = [each for each in fill if isinstance(each, ast.Assign)]
        return value is not None and any(
            ast.unparse(value) in map(ast.unparse, [*store.targets, store.value])
            for store in stores
            if any(isinstance(target, ast.Subscript) for target in store.targets)
        )

    def _emptying(self, use: ast.expr) -> list[ast.AST]:
        """The nodes of `if len(cache) > n: cache.clear()`."""
        node: ast.AST | None = use
        while node and not isinstance(node, ast.stmt):
            node = self._scopes.parent_of.get(node)
        if isinstance(node, ast.If) and ast.unparse(node).endswith(f":\n    {ast.unparse(use)}.clear()"):
            return [] if node.orelse else [*ast.walk(node)]
        return []

    def _depends_only_on(self, key: ast.expr, fill: list[ast.AST], cache: str) -> bool:
        given = [key]
        if isinstance(key, ast.Name) and len(binders := self._binders.get(self._variable(key), [])) == 1:
            given += [getattr(self._scopes.parent_of[binders[0]], "value", key)]
        given += [item for each in given if isinstance(each, ast.Tuple) for item in each.elts]
        known = {ast.unparse(each) for each in given}
        inside = {node for part in fill for node in ast.walk(part)}
        for node in inside:
            if isinstance(node, ast.Return | ast.Break | ast.Continue):
                return False
            uses_cache = isinstance(node, ast.Name) and node.id == cache
            if uses_cache and not isinstance(self._scopes.parent_of[node], ast.Subscript):
                return False
        return self._is_constant(fill, known, inside, cache)

    def _is_constant(self, parts: list[ast.AST], known: set[str], inside: set[ast.AST], cache: str) -> bool:
        waiting, functions = [*parts], set[ast.AST]()
        while waiting:
            node = waiting.pop()
            if isinstance(node, ast.expr) and node in inside and ast.unparse(node) in known:
                continue
            if isinstance(node, ast.Attribute) and node.attr in _CONSTANT_MEMBERS:
                continue
            if isinstance(node, ast.Name | ast.Attribute):
                waiting += (called := set(self._functions(node)) - functions)
                functions |= called
            if isinstance(node, ast.Name) and not self._is_settled(node, inside, cache):
                return False
            waiting += ast.iter_child_nodes(node)
        return True

    def _is_settled(self, name: ast.Name, inside: set[ast.AST], cache: str) -> bool:
        """Whether the name is a constant, or gets its value only in the fill or from the cache."""
        variable = self._variable(name)
        if name.id in ("app", "input"):
            return False
        if variable in self._lasting or (name not in inside and variable[0].node is not None):
            return True
        return all(
            binder in inside
            or isinstance(binder, ast.alias | ast.FunctionDef)
            or ast.unparse(getattr(self._scopes.parent_of[binder], "value", binder)).startswith(
                (f"{cache}[", f"{cache}.get(")
            )
            for binder in self._binders.get(variable, [])
        )

    def _variable(self, name: ast.Name) -> Variable:
        return self._scopes.variable(name.id, name)

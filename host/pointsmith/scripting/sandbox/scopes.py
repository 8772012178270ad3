"""Which variable each name in a program means. Init and the parser share one scope."""

import ast
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

Function = ast.FunctionDef | ast.Lambda
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


@dataclass(eq=False)
class Scope:
    module: str
    """A helper's name, or empty for init and the parser."""
    node: ast.AST | None = None
    parent: "Scope | None" = None
    names: set[str] = field(default_factory=set)


Variable = tuple[Scope, str]


class Scopes:
    def __init__(self, parser: ast.Module, init: ast.Module, helpers: Mapping[str, ast.Module]) -> None:
        self.modules = {name: Scope(name) for name in ("", *helpers)}
        self.scope_of: dict[ast.AST, Scope] = {}
        self.parent_of: dict[ast.AST, ast.AST] = {}
        self.inner: dict[ast.AST, Scope] = {}
        """By function or comprehension."""
        self.body: dict[ast.AST, list[ast.AST]] = {}
        """The nodes that a file or function runs itself."""
        self._globals: set[Variable] = set()
        self._nonlocals: set[Variable] = set()
        for name, tree in (*helpers.items(), ("", init), ("", parser)):
            self._enter(tree, self.modules[name])
        for scope, name in self._globals | self._nonlocals:
            if scope.parent:
                scope.names.discard(name)
        for scope, name in self._globals:
            self.modules[scope.module].names.add(name)

    def variable(self, name: str, at: ast.AST) -> Variable:
        scope = self.scope_of[at]
        while scope.parent and name not in scope.names:
            scope = self.modules[scope.module] if (scope, name) in self._globals else scope.parent
        return scope, name

    def _enter(self, tree: ast.Module, top: Scope) -> None:
        waiting: list[tuple[ast.AST, Scope, ast.AST]] = [(tree, top, tree)]
        while waiting:
            node, scope, runner = waiting.pop()
            self.scope_of[node] = scope
            self.body.setdefault(runner, []).append(node)
            scope.names.update(bound_by(node))
            if isinstance(node, ast.Global | ast.Nonlocal):
                declared = self._globals if isinstance(node, ast.Global) else self._nonlocals
                declared.update((scope, name) for name in node.names)
            if isinstance(node, Function | Comprehension):
                scope = self.inner[node] = Scope(scope.module, node, scope)
                runner = node if isinstance(node, Function) else runner
            for child in ast.iter_child_nodes(node):
                self.parent_of[child] = node
                is_default = isinstance(node, ast.arguments) and not isinstance(child, ast.arg)
                waiting.append((child, (scope.parent or scope) if is_default else scope, runner))


def bound_by(node: ast.AST) -> Iterator[str]:
    match node:
        case ast.Name(id=name, ctx=ast.Store() | ast.Del()) | ast.FunctionDef(name=name) | ast.arg(arg=name):
            yield name
        case ast.MatchAs(name=str(name)) | ast.MatchStar(name=str(name)) | ast.ExceptHandler(name=str(name)):
            yield name
        case ast.alias():
            yield node.asname or node.name

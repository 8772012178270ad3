"""The RestrictedPython policy. It checks names when compiling, so that items, loops and calls run at full speed.

As in the stock policy, syntax with no `visit_` method is refused, whatever a later Python adds.
"""

import ast
from typing import Any, NoReturn

from RestrictedPython import RestrictingNodeTransformer

from pointsmith.base.errors import did_you_mean
from pointsmith.base.times import check_codes_for_writing
from pointsmith.scripting import names as script_names
from pointsmith.scripting.sandbox.rules import (
    EDITOR_MODULE,
    GUARDED_ATTRIBUTES,
    READ_GUARD,
    REAL_APP,
    SPEC_GUARD,
    STANDARD_MODULES,
    WRITE_GUARD,
    refusal_of,
)

_KEYWORDS = {
    "ClassDef": "`class`",
    "AsyncFunctionDef": "`async def`",
    "AsyncFor": "`async for`",
    "AsyncWith": "`async with`",
    "Await": "`await`",
    "TryStar": "`except*`",
}
_TOKEN_CLASSES = {"dict": "JObject", "list": "JArray"}
"""`case dict():` takes an object's token too, as `isinstance` does."""


class Policy(RestrictingNodeTransformer):  # type: ignore[misc]
    """Raises SyntaxError at the first refusal, and notes what the script names."""

    def __init__(self) -> None:
        super().__init__()
        self.attributes: set[str] = set()
        self.bound: set[str] = set()
        self.loaded: dict[str, int] = {}
        self.imports: dict[str, int] = {}
        self.star_imports: set[str] = set()
        self.sets_items = False
        """Whether it assigns to anything that might be part of the message."""
        self._app_writes: list[ast.Attribute] = []
        self._assignments: list[ast.Assign] = []

    def error(self, node: ast.AST, info: str) -> NoReturn:
        raise SyntaxError(info, (None, getattr(node, "lineno", 1), None, None))

    def not_allowed(self, node: ast.AST) -> NoReturn:
        kind = type(node).__name__
        self.error(node, f"{_KEYWORDS.get(kind, kind)} is not allowed in scripts")

    generic_visit = visit_ClassDef = not_allowed

    def _native(self, node: ast.AST) -> Any:
        return self.node_contents_visit(node)

    # The stock policy wraps these in guards, or refuses them.
    visit_AugAssign = visit_Call = visit_For = visit_comprehension = visit_With = _native
    visit_Lambda = visit_Constant = visit_Nonlocal = _native
    visit_Match = visit_match_case = visit_MatchSingleton = visit_MatchSequence = visit_MatchOr = _native

    def visit_Module(self, node: ast.Module) -> ast.Module:
        self._native(node)
        if "app" not in self.bound:  # Then `app.Entity = ...` can go straight to the real one, with no guard.
            for write in self._app_writes:
                write.value = ast.copy_location(ast.Name(REAL_APP, ast.Load()), write)
            for assignment in self._assignments:
                _fuse_time(assignment)
        return node

    def visit_Assign(self, node: ast.Assign) -> Any:
        self._assignments.append(node)
        return self._native(node)

    def visit_FormattedValue(self, node: ast.FormattedValue) -> ast.FormattedValue:
        """`f"{time:%H:%M}"` is strftime by another name, and its pattern is checked too."""
        self._native(node)
        match node.format_spec:
            case ast.JoinedStr(values=[ast.Constant(value=str(pattern))]):
                try:
                    check_codes_for_writing(pattern)
                except ValueError as error:
                    self.error(node, str(error))
            case ast.JoinedStr(values=[_, *_]) as spec:
                node.format_spec = ast.JoinedStr([ast.FormattedValue(call(SPEC_GUARD, spec, at=node), -1)])
        return node

    # Names

    def check_name(self, node: ast.AST, name: str | None, allow_magic_methods: bool = False) -> None:
        """For every name that is bound."""
        if name is not None:
            self._refuse_special(node, name)
            self.bound.add(name)

    def _refuse_special(self, node: ast.AST, name: str) -> None:
        if name.startswith("__") and name.strip("_"):
            self.error(node, f"the name {name!r} is not allowed in scripts, as it starts with two underscores")

    def visit_Name(self, node: ast.Name) -> ast.Name:
        if isinstance(node.ctx, ast.Load):
            self._refuse_special(node, node.id)
            self.loaded.setdefault(node.id, node.lineno)
        else:
            self.check_name(node, node.id)
        return node

    def visit_MatchAs(self, node: ast.MatchAs | ast.MatchStar) -> Any:
        self.check_name(node, node.name)
        return self._native(node)

    visit_MatchStar = visit_MatchAs

    # Annotations are for editors. They are dropped, so they cost nothing and may name anything.

    def visit_FunctionDef(self, node: ast.FunctionDef) -> Any:
        self.check_name(node, node.name)
        node.returns = None
        return self._native(node)

    def visit_arg(self, node: ast.arg) -> ast.arg:
        self.check_name(node, node.arg)
        node.annotation = None
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        plain = ast.Assign([node.target], node.value) if node.value else ast.Pass()
        return self._native(ast.copy_location(plain, node))

    # Attributes and items

    def _check_attribute(self, node: ast.AST, name: str) -> None:
        if reason := refusal_of(name):
            self.error(node, reason)
        self.attributes.add(name)

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        self._check_attribute(node, node.attr)
        self._native(node)
        if isinstance(node.ctx, ast.Del):
            self.error(node, "deleting an attribute is not allowed in scripts")
        if isinstance(node.ctx, ast.Store):
            self.sets_items |= node.attr == "Value"
            if isinstance(node.value, ast.Name) and node.value.id == "app":
                self._app_writes.append(node)
            node.value = call(WRITE_GUARD, node.value, at=node)
        elif node.attr in GUARDED_ATTRIBUTES:
            return call(READ_GUARD, node.value, ast.Constant(node.attr), at=node)
        return node

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        if not isinstance(node.ctx, ast.Load) and not ast.unparse(node.value).startswith(("app.State", "app.Tags")):
            self.sets_items = True
        return self._native(node)

    def _check_pattern(self, node: ast.pattern, attributes: list[str], lookups: list[ast.expr]) -> Any:
        """A pattern reads attributes too, and has no room for a guard."""
        dotted = [part.attr for lookup in lookups for part in ast.walk(lookup) if isinstance(part, ast.Attribute)]
        for name in attributes + dotted:
            self._check_attribute(node, name)
            if name in GUARDED_ATTRIBUTES:
                self.error(node, f"the attribute {name!r} is not allowed in a pattern")
        return self._native(node)

    def visit_MatchValue(self, node: ast.MatchValue) -> Any:
        return self._check_pattern(node, [], [node.value])

    def visit_MatchClass(self, node: ast.MatchClass) -> Any:
        self._check_pattern(node, node.kwd_attrs, [node.cls])
        if isinstance(node.cls, ast.Name) and node.cls.id in _TOKEN_CLASSES:
            for_token = ast.MatchClass(ast.Name(_TOKEN_CLASSES[node.cls.id], ast.Load()), node.patterns, [], [])
            return node if node.kwd_attrs else ast.copy_location(ast.MatchOr([node, for_token]), node)
        return node

    def visit_MatchMapping(self, node: ast.MatchMapping) -> Any:
        self.check_name(node, node.rest)
        return self._check_pattern(node, [], node.keys)

    # Imports

    def visit_Import(self, node: ast.Import) -> ast.Import:
        for alias in node.names:
            if alias.name == EDITOR_MODULE:
                self.error(node, f"write this import as `from {EDITOR_MODULE} import app, input`")
            if "." in alias.name:
                self.error(node, f"the module {alias.name!r} is not allowed in scripts")
            self.check_name(node, alias.asname or alias.name)
            self.imports.setdefault(alias.name, node.lineno)
        return node

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.stmt:
        if node.level or not node.module:
            self.error(node, "a relative import is not allowed in scripts: import a helper module by its name alone")
        nothing: ast.stmt = ast.copy_location(ast.Pass(), node)
        if node.module == "__future__":
            return nothing
        known = script_names.__all__ if node.module == EDITOR_MODULE else STANDARD_MODULES.get(node.module)
        named = [alias for alias in node.names if alias.name != "*"]
        for alias in named:
            if reason := refusal_of(alias.name):
                self.error(node, reason)
            if known is not None and alias.name not in known:
                hint = did_you_mean(alias.name, known)
                self.error(node, f"scripts cannot import {alias.name!r} from {node.module}.{hint}")
        if node.module == EDITOR_MODULE and not any(alias.asname for alias in named):
            return nothing  # Every script has these names already.
        for alias in named:
            self.check_name(node, alias.asname or alias.name)
        self.imports.setdefault(node.module, node.lineno)
        if not named:
            self.star_imports.add(node.module)
        return node


def _fuse_time(assignment: ast.Assign) -> None:
    """Nearly every script has `app.Time = token.GetDate("key")`, which needs no datetime for a count since 1970."""
    match assignment.targets, assignment.value:
        case (
            [ast.Attribute(value=ast.Name(id=name) as app, attr="Time") as target],
            ast.Call(func=ast.Attribute(value=token, attr="GetDate"), args=[ast.Constant() as key], keywords=[]),
        ) if name == REAL_APP:
            target.attr = "_time"
            method = ast.Attribute(app, "_time_of_field", ast.Load())
            assignment.value = ast.copy_location(ast.Call(method, [token, key], []), assignment.value)


def call(function: str, *arguments: ast.expr, at: ast.AST) -> ast.Call:
    return ast.copy_location(ast.Call(ast.Name(function, ast.Load()), list(arguments), []), at)

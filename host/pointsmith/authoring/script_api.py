"""The script API as data, for an editor's completion and help. It is read from the classes that scripts run with."""

import ast
import inspect
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum
from functools import cache
from itertools import pairwise
from types import ModuleType

from pointsmith import script
from pointsmith.scripting.writer import LastPoint


@dataclass(frozen=True)
class ApiName:
    """A name that every script has, or a member of one of their types."""

    name: str
    kind: str
    """function, method, property, variable, class or constant."""
    signature: str
    """As it is declared: the parameters and the result, or the type."""
    doc: str
    type: str
    """Of its value, or of what a call gives. A class has its own name."""
    parameters: tuple[str, ...] = ()
    """Those that can be passed by name."""
    inherited: bool = False
    """Whether another type of the API declares it."""


@cache
def script_api() -> dict[str, list[ApiName]]:
    """The members of each type by the type's name, and under "" the names that every script has."""
    values = {name: getattr(script, name) for name in script.__all__}
    classes = [
        each if isinstance(each, type) else type(each) for each in values.values() if not inspect.isfunction(each)
    ]
    names = [_global(name, value) for name, value in values.items()]
    return {"": names} | {each.__name__: _members(each) for each in (*classes, LastPoint)}


def _global(name: str, value: object) -> ApiName:
    if inspect.isfunction(value):
        return next(each for each in _declared(_body(inspect.getmodule(value)), "function") if each.name == name)
    of = value if isinstance(value, type) else type(value)
    kind, signature = ("class", "") if of is value else ("variable", f": {of.__name__}")
    return ApiName(name, kind, signature, inspect.getdoc(of) or "", of.__name__)


def _members(of: type) -> list[ApiName]:
    if issubclass(of, Enum):
        return [ApiName(each.name, "constant", f" = {each.value}", "", of.__name__) for each in of]
    found: dict[str, ApiName] = {}
    for base in of.__mro__:
        if base.__module__.startswith("pointsmith."):
            classes = (each for each in _body(inspect.getmodule(base)) if isinstance(each, ast.ClassDef))
            for member in _declared(next(each for each in classes if each.name == base.__name__).body, "method"):
                # A setter comes after its getter, and a base after its subclass.
                found.setdefault(
                    member.name, replace(member, inherited=base is not of and base.__name__ in script.__all__)
                )
    return [member for name, member in sorted(found.items()) if not name.startswith("_")]


@cache
def _body(module: ModuleType) -> list[ast.stmt]:
    return ast.parse(inspect.getsource(module)).body


def _declared(body: list[ast.stmt], function_kind: str) -> Iterator[ApiName]:
    functions = {each.name: each for each in body if isinstance(each, ast.FunctionDef)}
    for statement, following in pairwise([*body, None]):
        match statement:
            case ast.FunctionDef():
                yield _function(statement.name, statement, function_kind)
            case ast.Assign(targets=[ast.Name(id=alias)], value=ast.Name(id=name)) if name in functions:
                yield _function(alias, functions[name], function_kind)
            case ast.AnnAssign(target=ast.Name(id=name)):
                doc = ast.literal_eval(following.value) if isinstance(following, ast.Expr) else ""
                yield ApiName(name, "property", f": {_text(statement.annotation)}", doc, _text(statement.annotation))


def _function(name: str, function: ast.FunctionDef, kind: str) -> ApiName:
    doc, result = ast.get_docstring(function) or "", _text(function.returns)
    if any("property" in ast.unparse(each) for each in function.decorator_list):
        return ApiName(name, "property", f": {result}", doc, result)
    given = re.sub(r"^self(: Any)?(, )?", "", ast.unparse(function.args))
    given = re.sub(r"=_[A-Z_]+", "=...", given).replace("=", " = ")  # A private default only means "left out".
    named = tuple(each.arg for each in (*function.args.args, *function.args.kwonlyargs) if each.arg != "self")
    return ApiName(name, kind, f"({given}) -> {result}", doc, result, named)


def _text(annotation: ast.expr | None) -> str:
    return ast.unparse(annotation).strip("'") if annotation else "Any"

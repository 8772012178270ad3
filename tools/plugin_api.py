"""Writes docs/reference/plugin-api.md from the `__all__` and the docstrings of the public modules."""

import ast
import inspect
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from pathlib import Path

ROOT = Path(__file__).parent.parent
PAGE = ROOT / "docs/reference/plugin-api.md"
MODULES = (
    "pointsmith",
    "pointsmith.kit",
    "pointsmith.kit.binary",
    "pointsmith.kit.schema_registry",
    "pointsmith.kit.http",
    "pointsmith.kit.tls",
    "pointsmith.kit.publishing",
    "pointsmith.kit.files",
    "pointsmith.kit.placeholders",
    "pointsmith.kit.items",
    "pointsmith.reading.framing",
    "pointsmith.records.formats",
    "pointsmith.tables",
    "pointsmith.api.cluster",
    "pointsmith.library",
    "pointsmith.library.browsing",
    "pointsmith.library.editing",
)
INTRODUCTION = """\
# Plugin API

<!-- tools/plugin_api.py writes this page from the docstrings. Change those, and run `make docs`. -->

These are all the names that a plugin may import, and the built-in plugins use no others. Import each from the module
under which it stands here: everything else in `pointsmith` may change without notice.
[Write a plugin](../plugins.md) is the guide.
"""

Definition = tuple[ast.stmt, str]
"""A statement that defines a name, and its docstring."""


@cache
def tree(module: str) -> ast.Module:
    path = ROOT.joinpath("host", *module.split("."))
    return ast.parse((file if (file := path.with_suffix(".py")).exists() else path / "__init__.py").read_bytes())


def definitions(body: list[ast.stmt]) -> dict[str, Definition]:
    """A variable's docstring is the string that follows it."""
    found: dict[str, Definition] = {}
    for node, following in pairwise([*body, None]):
        match node:
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                if text := ast.get_docstring(node):
                    found[name] = node, text
                found.setdefault(name, (node, ""))
            case ast.Assign(targets=[ast.Name(name)]) | ast.AnnAssign(target=ast.Name(name)):
                match following:
                    case ast.Expr(ast.Constant(str(text))):
                        found[name] = node, inspect.cleandoc(text)
                    case _:
                        found[name] = node, ""
    return found


def find(module: str, name: str) -> tuple[str, Definition] | None:
    """Follows imports to the module that defines the name. None if that is no part of Pointsmith."""
    if definition := definitions(tree(module).body).get(name):
        return module, definition
    for node in ast.walk(tree(module)):
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("pointsmith"):
            for alias in node.names:
                if (alias.asname or alias.name) == name:
                    return find(node.module, alias.name)
    return None


def exported(module: str) -> list[str]:
    return ast.literal_eval(definitions(tree(module).body)["__all__"][0].value)


@cache
def public() -> list[tuple[str, str]]:
    """Each public name, with the module that defines it."""
    return [(find(module, name)[0], name) for module in MODULES for name in exported(module)]


def bases(module: str, node: ast.ClassDef) -> Iterator[tuple[str, ast.ClassDef]]:
    for base in node.bases:
        if found := find(module, ast.unparse(base).partition("[")[0]):
            yield found[0], found[1][0]


def members(module: str, node: ast.ClassDef) -> dict[str, Definition]:
    """With those of its bases that have no entry of their own."""
    found: dict[str, Definition] = {}
    for home, base in bases(module, node):
        if (home, base.name) not in public():
            found |= members(home, base)
    return found | definitions(node.body)


def signature(name: str, node: ast.stmt) -> str:
    if isinstance(node, ast.FunctionDef):
        returns = ast.unparse(node.returns) if node.returns else "None"
        if any("property" in ast.unparse(decorator) for decorator in node.decorator_list):
            return f"{name}: {returns}"
        parameters = ast.unparse(node.args)
        for receiver in ("self", "cls"):
            parameters = parameters.removeprefix(receiver).removeprefix(", ")
        return f"{name}({parameters})" + ("" if returns == "None" else f" -> {returns}")
    return f"{name}: {ast.unparse(node.annotation)}" if isinstance(node, ast.AnnAssign) else name


def described(node: ast.stmt) -> str:
    """The `description` of a setting."""
    keywords = getattr(getattr(node, "value", None), "keywords", ())
    return next((ast.literal_eval(each.value) for each in keywords if each.arg == "description"), "")


def entry(module: str, name: str) -> Iterator[str]:
    home, (node, text) = find(module, name)
    yield f"### {name}\n"
    if isinstance(node, ast.FunctionDef | ast.AnnAssign):
        yield f"`{signature(name, node)}`\n"
    yield f"{text}\n"
    if isinstance(node, ast.ClassDef):
        if parents := [f"`{base.name}`" for where, base in bases(home, node) if (where, base.name) in public()]:
            yield f"It extends {' and '.join(parents)}.\n"
        for member, (statement, about) in members(home, node).items():
            hidden = member.startswith("_") or (isinstance(statement, ast.Assign) and not about)
            if member == "__init__" or not hidden:
                shown = signature(name if member == "__init__" else member, statement)
                abstract = "abstractmethod" in map(ast.unparse, getattr(statement, "decorator_list", ()))
                about = " ".join((about or described(statement)).split())
                yield f"- `{shown}`{' (abstract)' if abstract else ''}{': ' if about else ''}{about}"
        yield ""


def page() -> str:
    lines = [INTRODUCTION]
    for module in MODULES:
        lines += [f"## {module}\n", f"{ast.get_docstring(tree(module))}\n"]
        for name in exported(module):
            lines += entry(module, name)
        if module == "pointsmith":
            hooks = tree("pointsmith.api.hooks")
            lines += ["### Hooks\n", f"{ast.get_docstring(hooks)}\n"]
            specified = [node for node in hooks.body if isinstance(node, ast.FunctionDef)]
            lines += [*(f"- `{hook.name}()`: {ast.get_docstring(hook)}" for hook in specified), ""]
    return "\n".join(lines).replace("\n\n\n", "\n\n").rstrip() + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())

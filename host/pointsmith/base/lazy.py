"""Lets a public module name much and import little, so that a command starts quickly."""

import ast
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path


def on_first_use(name: str) -> Callable[[str], object]:
    """A `__getattr__` for the named module. It carries out the imports that stand under its `if TYPE_CHECKING`."""
    module = sys.modules[name]
    tree = ast.parse(Path(str(module.__file__)).read_bytes())
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    homes = {alias.name: str(node.module) for node in imports for alias in node.names}

    def load(attribute: str) -> object:
        if attribute not in homes:
            raise AttributeError(f"module {name!r} has no attribute {attribute!r}")
        value = getattr(import_module(homes[attribute]), attribute)
        setattr(module, attribute, value)
        return value

    return load

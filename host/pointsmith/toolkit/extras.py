"""Imports the libraries that come with an extra."""

from importlib import import_module
from typing import Any

from pointsmith.errors import JobError


def require(module: str, extra: str) -> Any:
    """The module, or an error that gives the command that installs its extra."""
    try:
        return import_module(module)
    except ImportError as error:
        raise JobError(
            f"This needs the '{extra}' extra ({error}). Install it with: pip install 'pointsmith[{extra}]'"
        ) from error

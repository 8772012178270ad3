"""Imports the libraries that come with an extra."""

import shlex
import shutil
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from pointsmith.base.errors import JobError


def require(module: str, extra: str) -> Any:
    """The module, or an error that gives the command that installs its extra."""
    try:
        return import_module(module)
    except ImportError as error:
        command = f"{_own_command()} plugins install --extra {extra}"
        raise JobError(f"This needs the '{extra}' extra ({error}). Install it with: {command}") from error


def _own_command() -> str:
    """The `pointsmith` on PATH may be another installation's, or there may be none."""
    on_path = shutil.which("pointsmith")
    if on_path and Path(on_path).resolve().parent == Path(sys.executable).parent.resolve():
        return "pointsmith"
    return f"{shlex.quote(sys.executable)} -m pointsmith"

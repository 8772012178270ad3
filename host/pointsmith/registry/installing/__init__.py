"""Installs through whatever owns the environment, because uv and pipx drop what they have no record of."""

import sys
from pathlib import Path

from pointsmith.registry.installing.base import Installer
from pointsmith.registry.installing.pipx import Pipx
from pointsmith.registry.installing.uv_tool import UvTool
from pointsmith.registry.installing.venv import Venv


def installer() -> Installer:
    prefix = Path(sys.prefix)
    for owner in UvTool, Pipx:
        if (prefix / owner.RECORD).is_file():
            return owner(prefix)
    return Venv(prefix)

"""An environment that nothing manages: pip if it has pip, and else uv."""

import os
import shutil
import sys
from collections.abc import Sequence
from importlib.util import find_spec

from pointsmith.registry.installing.base import Installer, host_pinned, is_installed, run
from pointsmith.registry.installing.packages import Package

_PYTHON = (sys.executable, "-P", "-m")


class Venv(Installer):
    def install(self, packages: Sequence[Package]) -> None:
        arguments = [argument for package in packages for argument in package.arguments]
        again = [each for each in packages if each.direct and (each.name is None or is_installed(each.name))]
        with host_pinned() as pinned:
            if uv := self._uv():
                fresh = [f"--reinstall-package={package.name}" for package in again if package.name]
                run(uv, "pip", "install", "--python", sys.executable, *fresh, *arguments, **pinned)
                return
            run(*_PYTHON, "pip", "install", *arguments, **pinned)
            # pip builds a folder anew, but passes over a wheel or URL whose version it has.
            if forced := [package.requirement for package in again if not os.path.isdir(package.requirement)]:
                run(*_PYTHON, "pip", "install", "--quiet", "--force-reinstall", "--no-deps", *forced)

    def uninstall(self, names: Sequence[str]) -> None:
        if uv := self._uv():
            run(uv, "pip", "uninstall", "--python", sys.executable, *names)
        else:
            run(*_PYTHON, "pip", "uninstall", "--yes", *names)

    def _uv(self) -> str | None:
        """None where pip is to be used. With neither to be had, Python's own copy of pip is added."""
        if find_spec("pip"):
            return None
        if not (uv := shutil.which("uv")):
            run(*_PYTHON, "ensurepip")
        return uv

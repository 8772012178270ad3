import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import distributions, version
from pathlib import Path

from pointsmith.base.errors import PointsmithError
from pointsmith.registry.disabled import canonical
from pointsmith.registry.installing.packages import Package
from pointsmith.registry.loading import HOST


class Installer(ABC):
    def __init__(self, prefix: Path) -> None:
        self.prefix = prefix

    @abstractmethod
    def install(self, packages: Sequence[Package]) -> None:
        """A path or URL replaces what is installed under its name. Pointsmith stays as it is."""

    @abstractmethod
    def uninstall(self, names: Sequence[str]) -> None:
        """The names are canonical, and installed."""


def run(*command: str, **environment: str) -> None:
    """The installer's own output is the best account of what it did, and goes to standard error."""
    if status := subprocess.run(command, env=os.environ | environment, stdout=2).returncode:
        # An address may have a password in it.
        shown = shlex.join("URL" if "://" in word else word for word in command)
        raise PointsmithError(f"The installer failed with exit status {status}, and says why above. It was: {shown}")


def program(name: str) -> str:
    if found := shutil.which(name):
        return found
    raise PointsmithError(f"{name} manages {sys.prefix}, and is not on PATH. Add its folder to PATH, and try again.")


def is_installed(name: str | None) -> bool:
    return any(canonical(each.name) == name for each in distributions(name=name)) if name else False


@contextmanager
def host_pinned() -> Iterator[dict[str, str]]:
    """Environment variables with which pip and uv keep the installed Pointsmith, whatever a plugin requires.

    Options would not do: pipx records those, and the pin would outlive the file and block an upgrade.
    """
    with tempfile.TemporaryDirectory() as folder:
        pin = Path(folder, "constraints.txt")
        pin.write_text(f"{HOST}=={version(HOST)}\n")
        pinned = {name: f"{os.environ.get(name, '')} {pin}".strip() for name in ("PIP_CONSTRAINT", "UV_CONSTRAINT")}
        # Set by the user, these would fetch every dependency again, and so Pointsmith.
        yield pinned | dict.fromkeys(("PIP_FORCE_REINSTALL", "PIP_IGNORE_INSTALLED", "PIP_UPGRADE"), "0")

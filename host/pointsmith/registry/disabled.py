"""The user's list of disabled plugins. It is outside the environment, which uv and pipx may build anew."""

import os
import re
from collections.abc import Iterable
from pathlib import Path


def canonical(distribution: str) -> str:
    """As installers compare names. `packaging` has the same, and is slow to import."""
    return re.sub(r"[-_.]+", "-", distribution).lower()


def _file() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "pointsmith", "disabled-plugins")


def names() -> set[str]:
    try:
        return set(map(canonical, _file().read_text("utf-8-sig", errors="replace").split()))
    except OSError:  # A service's user may have no home folder.
        return set()


def add(distributions: Iterable[str]) -> None:
    _save(names().union(map(canonical, distributions)))


def remove(distributions: Iterable[str]) -> None:
    _save(names().difference(map(canonical, distributions)))


def _save(wanted: set[str]) -> None:
    if wanted != names():
        _file().parent.mkdir(parents=True, exist_ok=True)
        _file().write_text("".join(f"{name}\n" for name in sorted(wanted)), "utf-8")

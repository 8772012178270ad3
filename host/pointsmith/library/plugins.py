"""Installs, removes and disables plugins. A change takes effect in the next process."""

from collections.abc import Sequence
from pathlib import Path

from pointsmith.library.errors import own_errors
from pointsmith.registry import disabled
from pointsmith.registry.inventory import Entry, find


@own_errors
def install_plugins(packages: Sequence[str] = (), *, extras: Sequence[str] = (), editable: bool = False) -> list[Entry]:
    """Installs packages and Pointsmith's extras, with the installer's output on standard error. Returns the plugins."""
    from pointsmith.registry.installing import changes
    from pointsmith.registry.installing.packages import extra_packages, package

    wanted = [package(text, editable=editable) for text in packages]
    return changes.install([*wanted, *(library for extra in extras for library in extra_packages(extra))])


@own_errors
def uninstall_plugins(names: Sequence[str]) -> list[str]:
    """Removes plugins, and returns their names as they spell them."""
    from pointsmith.registry.installing import changes

    changes.uninstall(found := find(names))
    return found


@own_errors
def enable_plugins(names: Sequence[str], enabled: bool = True) -> list[str]:
    """Turns installed plugins on or off for this user, and returns their names as they spell them."""
    found = find(names)
    (disabled.remove if enabled else disabled.add)(found)
    return found


@own_errors
def write_plugin(folder: str | Path) -> list[Path]:
    """Writes an installable plugin with tests, named for its folder. Returns the files."""
    from pointsmith.authoring import plugin_scaffold

    return plugin_scaffold.write_plugin(Path(folder))

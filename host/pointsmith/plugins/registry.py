"""Loads the installed plugins, each on its own, so that a broken one stops only the jobs that need it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

import pluggy

from pointsmith.errors import JobError, did_you_mean
from pointsmith.plugins import hooks

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

KINDS = ("sources", "decoders", "processors", "sinks", "script_helpers", "commands", "importers")
HOST = "pointsmith"
"""The name of the entry-point group, and of the distribution that has the built-ins."""


@dataclass
class Plugin:
    """One entry point."""

    name: str
    distribution: str
    module: str = ""
    adds: dict[str, Mapping[str, object]] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _FromHook:
    """Stands for a hook's value in a worker, which calls the hook again: the value itself may not pickle."""

    module: str
    kind: str
    name: str


def resolve(value: object) -> Any:
    """What a hook's value stands for, imported if need be."""
    if isinstance(value, _FromHook):
        value = _call_hooks(resolve_name(value.module))[value.kind][value.name]
    return resolve_name(value) if isinstance(value, str) else value


class Registry:
    def __init__(self) -> None:
        self.plugins: list[Plugin] = []
        self._owners: dict[str, dict[str, list[Plugin]]] = {kind: {} for kind in KINDS}

    def load(self, entry_point: "EntryPoint", distribution: str) -> None:
        plugin = Plugin(entry_point.name, distribution, entry_point.value)
        try:
            self.add(plugin, entry_point.load())
        except (Exception, SystemExit) as error:
            plugin.problems.append(f"failed to load: {type(error).__name__}: {error}")
            self.plugins.append(plugin)

    def add(self, plugin: Plugin, implementation: object) -> None:
        wanted = getattr(implementation, "POINTSMITH_API", hooks.API_VERSION)
        if wanted != hooks.API_VERSION:
            plugin.problems.append(f"needs plugin API version {wanted}, and this host has {hooks.API_VERSION}")
        else:
            plugin.adds = _call_hooks(implementation)
        self.plugins.append(plugin)
        for kind, names in plugin.adds.items():
            for name in names:
                owners = self._owners[kind].setdefault(name, [])
                if owners:
                    plugin.problems.append(f"adds the {_singular(kind)} {name!r}, as {owners[0].distribution} does")
                if not owners or owners[0].distribution != HOST:
                    owners.append(plugin)

    @property
    def warnings(self) -> list[str]:
        return [
            f"The plugin {plugin.distribution} {problem}." for plugin in self.plugins for problem in plugin.problems
        ]

    def names(self, kind: str) -> list[str]:
        """The names that can be used."""
        return [name for name, owners in self._owners[kind].items() if len(owners) == 1]

    def reference(self, kind: str, name: str) -> object:
        """A picklable value for `resolve`. Nothing is imported yet."""
        plugin = self._owner(kind, name)
        value = plugin.adds[kind][name]
        return value if isinstance(value, str) or not plugin.module else _FromHook(plugin.module, kind, name)

    def get(self, kind: str, name: str) -> Any:
        plugin = self._owner(kind, name)
        try:
            return resolve(plugin.adds[kind][name])
        except Exception as error:
            raise JobError(
                f"The {_singular(kind)} {name!r} of the plugin {plugin.distribution} failed to load: "
                f"{type(error).__name__}: {error}"
            ) from error

    def all(self, kind: str) -> dict[str, Any]:
        return {name: self.get(kind, name) for name in self.names(kind)}

    def _owner(self, kind: str, name: str) -> Plugin:
        owners = self._owners[kind].get(name, [])
        if len(owners) > 1:
            rivals = " and ".join(plugin.distribution for plugin in owners)
            raise JobError(f"The plugins {rivals} each add the {_singular(kind)} {name!r}. Disable or uninstall one.")
        if not owners:
            known = self.names(kind)
            hint = did_you_mean(name, known) or f" There are: {', '.join(sorted(known))}."
            if broken := [plugin.distribution for plugin in self.plugins if plugin.problems and not plugin.adds]:
                hint += f" It may belong to a plugin that did not load: {', '.join(broken)}."
            raise JobError(f"No plugin adds the {_singular(kind)} {name!r}.{hint}")
        return owners[0]


def _singular(kind: str) -> str:
    return kind.removesuffix("s").replace("_", " ")


def _call_hooks(implementation: object) -> dict[str, Mapping[str, object]]:
    manager = pluggy.PluginManager(HOST)
    manager.add_hookspecs(hooks)
    manager.register(implementation, "plugin")
    manager.check_pending()
    return {kind: dict(added) for kind in KINDS for added in getattr(manager.hook, f"{HOST}_{kind}")()}


@cache
def registry() -> Registry:
    """The installed plugins. The built-ins come first, and keep their names in a clash."""
    found = import_module("importlib.metadata").entry_points(group=HOST)
    distributions = {dist: dist.name for dist in {entry_point.dist for entry_point in found}}
    loaded = Registry()
    for entry_point in sorted(found, key=lambda point: (distributions[point.dist] != HOST, point.name != "core")):
        loaded.load(entry_point, distributions[entry_point.dist])
    return loaded

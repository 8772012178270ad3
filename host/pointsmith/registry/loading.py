"""Loads the installed plugins, each on its own, so that a broken one stops only the jobs that need it."""

import sys
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

import pluggy

from pointsmith.api import hooks
from pointsmith.base.errors import JobError, did_you_mean
from pointsmith.registry import disabled

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

KINDS = (
    "sources",
    "decoders",
    "processors",
    "transforms",
    "sinks",
    "script_helpers",
    "commands",
    "importers",
    "clusters",
)
HOST = "pointsmith"
"""The name of the entry-point group, and of the distribution that has the built-ins."""

_BASES = {
    "sources": "Source",
    "processors": "Processor",
    "transforms": "Transform",
    "sinks": "Sink",
    "importers": "Importer",
}
_redirecting = threading.RLock()


@dataclass
class Plugin:
    """One entry point."""

    name: str
    distribution: str
    module: str = ""
    adds: dict[str, Mapping[str, object]] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    disabled: bool = False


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
        self.plugins.append(plugin)
        if distribution != HOST and disabled.canonical(distribution) in disabled.names():
            plugin.disabled = True
            return
        try:
            with _importing(distribution):
                self._add(plugin, entry_point.load())
        except (Exception, SystemExit) as error:
            plugin.problems.append(f"failed to load: {_described(error)}")

    def _add(self, plugin: Plugin, implementation: object) -> None:
        wanted = getattr(implementation, "POINTSMITH_API", hooks.API_VERSION)
        if wanted != hooks.API_VERSION:
            plugin.problems.append(f"needs plugin API version {wanted!r}, and this host has {hooks.API_VERSION}")
            return
        plugin.adds = _call_hooks(implementation)
        if not plugin.adds and plugin.distribution != HOST:
            plugin.problems.append(f"adds nothing: {plugin.module} has no hook that is marked with @hookimpl")
        for kind, names in plugin.adds.items():
            for name in names:
                owners = self._owners[kind].get(name, [])
                rival = HOST if _is_standard_module(kind, name) else owners[0].distribution if owners else None
                if rival:
                    plugin.problems.append(f"adds the {singular(kind)} {name!r}, as {rival} does")
                if rival != HOST:
                    self._owners[kind][name] = [*owners, plugin]

    @property
    def warnings(self) -> list[str]:
        return [
            f"The plugin {plugin.distribution} {problem}."
            + (f" To turn it off: {HOST} plugins disable {plugin.distribution}" if plugin.distribution != HOST else "")
            for plugin in self.plugins
            for problem in plugin.problems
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
            with _importing(plugin.distribution):
                return _checked(kind, resolve(plugin.adds[kind][name]))
        except (Exception, SystemExit) as error:
            raise JobError(
                f"The {singular(kind)} {name!r} of the plugin {plugin.distribution} failed to load: {_described(error)}"
            ) from error

    def _owner(self, kind: str, name: str) -> Plugin:
        owners = self._owners[kind].get(name, [])
        if len(owners) > 1:
            rivals = " and ".join(plugin.distribution for plugin in owners)
            raise JobError(f"The plugins {rivals} each add the {singular(kind)} {name!r}. Disable or uninstall one.")
        if not owners:
            known = self.names(kind)
            hint = did_you_mean(name, known) or (f" There are: {', '.join(sorted(known))}." if known else "")
            if broken := [plugin.distribution for plugin in self.plugins if plugin.problems and not plugin.adds]:
                hint += f" It may belong to a plugin that did not load: {', '.join(broken)}."
            if turned_off := [plugin.distribution for plugin in self.plugins if plugin.disabled]:
                hint += f" It may belong to a plugin that is disabled: {', '.join(turned_off)}."
            raise JobError(f"No plugin adds the {singular(kind)} {name!r}.{hint}")
        return owners[0]


@contextmanager
def _importing(distribution: str) -> Iterator[None]:
    """Standard output is for data, so what a third party prints goes to standard error. That holds for all threads."""
    if distribution == HOST:
        yield
        return
    with _redirecting, redirect_stdout(sys.stderr):
        yield


def singular(kind: str) -> str:
    return kind.removesuffix("s").replace("_", " ")


def _described(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".rstrip(".: ")


def _is_standard_module(kind: str, name: str) -> bool:
    return kind == "script_helpers" and name in import_module(f"{HOST}.scripting.sandbox.rules").STANDARD_MODULES


def _checked(kind: str, value: object) -> object:
    is_decoder = kind == "decoders" and isinstance(value, type) and issubclass(value, import_module(HOST).Decoder)
    if base := "Decoder" if is_decoder else _BASES.get(kind):
        if not (isinstance(value, type) and issubclass(value, getattr(import_module(HOST), base))):
            raise TypeError(f"{value!r} is not a subclass of {HOST}.{base}")
        if missing := sorted(getattr(value, "__abstractmethods__", ())):
            raise TypeError(f"{value.__name__} has no method {', '.join(missing)}")
    elif kind == "script_helpers":
        if not isinstance(value, Mapping):
            raise TypeError(f"{value!r} is not a mapping of names to functions")
    elif not callable(value):
        raise TypeError(f"{value!r} is not a function")
    return value


def _call_hooks(implementation: object) -> dict[str, Mapping[str, object]]:
    manager = pluggy.PluginManager(HOST)
    manager.add_hookspecs(hooks)
    manager.register(implementation, "plugin")
    manager.check_pending()
    adds = {kind: added for kind in KINDS for added in getattr(manager.hook, f"{HOST}_{kind}")()}
    for kind, added in adds.items():
        if not (isinstance(added, Mapping) and all(isinstance(name, str) for name in added)):
            raise TypeError(f"{HOST}_{kind} must return a mapping whose keys are text, not {added!r}")
    return adds


def installed() -> dict[str, list["EntryPoint"]]:
    """The entry points of each distribution, none of them imported. The built-ins come first."""
    found = import_module("importlib.metadata").entry_points(group=HOST)
    names = {dist: dist.name for dist in {entry_point.dist for entry_point in found}}
    by_distribution: dict[str, list[EntryPoint]] = {}
    for point in sorted(found, key=lambda point: (names[point.dist] != HOST, names[point.dist], point.name != "core")):
        by_distribution.setdefault(names[point.dist], []).append(point)
    return by_distribution


def _load(distributions: Iterable[tuple[str, list["EntryPoint"]]]) -> Registry:
    loaded = Registry()
    for distribution, entry_points in distributions:
        for entry_point in entry_points:
            loaded.load(entry_point, distribution)
    return loaded


@cache
def registry() -> Registry:
    """The installed plugins. The built-ins keep their names in a clash."""
    return _load(installed().items())


@cache
def built_ins() -> Registry:
    return _load([(HOST, installed()[HOST])])


def registry_for(command: str | None) -> Registry:
    """`plugins` starts with the built-ins alone, so that a plugin which hangs or crashes Python can be removed."""
    return built_ins() if command == "plugins" else registry()

"""What is installed, by distribution: the answer of `plugins list`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.metadata import version

from pointsmith.base.errors import JobError, did_you_mean
from pointsmith.registry.disabled import canonical
from pointsmith.registry.loading import HOST, KINDS, Plugin, installed, registry


@dataclass
class Entry:
    """Its fields are the keys of `plugins list --json`."""

    name: str
    version: str
    status: str
    """ok, broken or disabled."""
    adds: dict[str, list[str]] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)


def inventory() -> list[Entry]:
    """The installed plugins, with what each adds and why any is broken."""
    return [_entry(name, [each for each in registry().plugins if each.distribution == name]) for name in installed()]


def _entry(name: str, plugins: list[Plugin]) -> Entry:
    adds = {kind: sorted(added for plugin in plugins for added in plugin.adds.get(kind, ())) for kind in KINDS}
    problems = [problem for plugin in plugins for problem in plugin.problems]
    if name != HOST:
        # A fault behind an import path would otherwise show only when a job uses it.
        for kind, names in adds.items():
            for added in sorted(set(names) & set(registry().names(kind))):  # A clash has its own line.
                try:
                    registry().get(kind, added)
                except JobError as error:
                    problems.append(str(error))
    status = "disabled" if plugins[0].disabled else "broken" if problems else "ok"
    return Entry(name, version(name), status, {kind: names for kind, names in adds.items() if names}, problems)


def find(names: Sequence[str]) -> list[str]:
    """The installed plugins' own spelling of these names. It imports none of them."""
    known = {canonical(name): name for name in installed() if name != HOST}
    for name in names:
        if canonical(name) == HOST:
            raise JobError("That is Pointsmith itself, with its built-in plugins. Name another plugin.")
        if canonical(name) not in known:
            hint = did_you_mean(name, known.values()) or f" `{HOST} plugins list` shows those that are."
            raise JobError(f"No plugin named {name!r} is installed.{hint}")
    return [known[canonical(name)] for name in names]

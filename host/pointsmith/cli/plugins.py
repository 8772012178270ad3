from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pointsmith.base.errors import JobError, PointsmithError

if TYPE_CHECKING:
    from pointsmith.registry.inventory import Entry

plugins = typer.Typer(help="List, install, disable and write plugins.", no_args_is_help=True)

Names = Annotated[list[str], typer.Argument(metavar="NAME...", help="Plugins, as `plugins list` names them.")]


@plugins.command("list")
def list_(as_json: Annotated[bool, typer.Option("--json", help="Print a JSON array.")] = False) -> None:
    """Show each installed distribution, its version, and what it adds."""
    import json

    from pointsmith.registry.inventory import inventory

    entries = inventory()
    typer.echo(json.dumps(list(map(vars, entries)), indent=2) if as_json else "\n".join(map(_described, entries)))


@plugins.command()
def install(
    packages: Annotated[
        list[str] | None, typer.Argument(metavar="PACKAGE...", help="A name, wheel, folder or git URL.")
    ] = None,
    editable: Annotated[bool, typer.Option("--editable", "-e", help="Use a folder in place, as it changes.")] = False,
    extras: Annotated[
        list[str] | None, typer.Option("--extra", metavar="NAME", help="One of Pointsmith's extras, such as postgres.")
    ] = None,
) -> None:
    """Install plugins beside Pointsmith. They run unsandboxed, so install only what you trust."""
    from pointsmith.cli.console import say
    from pointsmith.registry.installing import changes
    from pointsmith.registry.installing.packages import extra_packages, package

    if not packages and not extras:
        raise JobError("Give a plugin's name, wheel, folder or git URL, or --extra NAME.")
    wanted = [package(text, editable=editable) for text in packages or ()]
    entries = changes.install([*wanted, *(library for extra in extras or () for library in extra_packages(extra))])
    for extra in extras or ():
        say(f"Installed the extra {extra}.")
    for entry in entries:
        typer.echo(_described(entry))
    if packages and not entries:
        say("Notice: no plugin was added or changed. A plugin has an entry point in the group `pointsmith`.")
    if broken := " ".join(entry.name for entry in entries if entry.problems):
        raise PointsmithError(f"It is installed, but broken. To remove it: pointsmith plugins uninstall {broken}")


@plugins.command()
def uninstall(names: Names) -> None:
    """Remove plugins."""
    from pointsmith.registry.installing import changes
    from pointsmith.registry.inventory import find

    changes.uninstall(found := find(names))
    typer.echo(f"Uninstalled {', '.join(found)}.", err=True)


@plugins.command()
def disable(names: Names) -> None:
    """Stop loading plugins for this user, and leave them installed."""
    from pointsmith.registry import disabled
    from pointsmith.registry.inventory import find

    disabled.add(found := find(names))
    typer.echo(f"Disabled {', '.join(found)}.", err=True)


@plugins.command()
def enable(names: Names) -> None:
    """Load disabled plugins again."""
    from pointsmith.registry import disabled
    from pointsmith.registry.inventory import find

    disabled.remove(found := find(names))
    typer.echo(f"Enabled {', '.join(found)}.", err=True)


@plugins.command()
def new(name: Annotated[Path, typer.Argument(metavar="NAME", help="The plugin's name, and its folder.")]) -> None:
    """Write the folder NAME: an installable plugin, with tests."""
    import shlex

    from pointsmith.authoring.plugin_scaffold import write_plugin

    for file in write_plugin(name):
        typer.echo(file)
    folder = shlex.quote(str(name))
    typer.echo(f"Test it:    python -m pytest {folder}", err=True)
    typer.echo(f"Install it: pointsmith plugins install --editable {folder}", err=True)


def _described(entry: "Entry") -> str:
    lines = [f"{entry.name} {entry.version}" + ("" if entry.status == "ok" else f" ({entry.status})")]
    lines += [f"  {kind.replace('_', ' ')}: {', '.join(names)}" for kind, names in entry.adds.items()]
    return "\n".join(lines + [f"  problem: {problem}" for problem in entry.problems])

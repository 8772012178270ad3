from pathlib import Path
from typing import Annotated

import typer

from pointsmith import library
from pointsmith.base.errors import JobError, PointsmithError

plugins = typer.Typer(help="List, install, disable and write plugins.", no_args_is_help=True)

Names = Annotated[list[str], typer.Argument(metavar="NAME...", help="Plugins, as `plugins list` names them.")]


@plugins.command("list")
def list_(as_json: Annotated[bool, typer.Option("--json", help="Print a JSON array.")] = False) -> None:
    """Show each installed distribution, its version, and what it adds."""
    import json

    entries = library.inventory()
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

    if not packages and not extras:
        raise JobError("Give a plugin's name, wheel, folder or git URL, or --extra NAME.")
    entries = library.install_plugins(packages or (), extras=extras or (), editable=editable)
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
    typer.echo(f"Uninstalled {', '.join(library.uninstall_plugins(names))}.", err=True)


@plugins.command()
def disable(names: Names) -> None:
    """Stop loading plugins for this user, and leave them installed."""
    typer.echo(f"Disabled {', '.join(library.enable_plugins(names, enabled=False))}.", err=True)


@plugins.command()
def enable(names: Names) -> None:
    """Load disabled plugins again."""
    typer.echo(f"Enabled {', '.join(library.enable_plugins(names))}.", err=True)


@plugins.command()
def new(name: Annotated[Path, typer.Argument(metavar="NAME", help="The plugin's name, and its folder.")]) -> None:
    """Write the folder NAME: an installable plugin, with tests."""
    import shlex

    for file in library.write_plugin(name):
        typer.echo(file)
    folder = shlex.quote(str(name))
    typer.echo(f"Test it:    python -m pytest {folder}", err=True)
    typer.echo(f"Install it: pointsmith plugins install --editable {folder}", err=True)


def _described(entry: "library.Entry") -> str:
    lines = [f"{entry.name} {entry.version}" + ("" if entry.status == "ok" else f" ({entry.status})")]
    lines += [f"  {kind.replace('_', ' ')}: {', '.join(names)}" for kind, names in entry.adds.items()]
    return "\n".join(lines + [f"  problem: {problem}" for problem in entry.problems])

from pathlib import Path
from typing import Annotated

import typer

from pointsmith import library
from pointsmith.base.terminal import harmless


def import_(
    file: Annotated[Path, typer.Argument(help="The other tool's job file.", exists=True, dir_okay=False)],
    out: Annotated[Path, typer.Option(help="The folder for the new job folders.")] = Path("user_scripts"),
    table: Annotated[str | None, typer.Option(help="The table to load, if the file does not name it.")] = None,
) -> None:
    """Convert another tool's jobs into job folders, and list what could not be carried over."""
    from pointsmith.cli.console import ConsoleReporter, say

    for folder, notes in library.import_jobs(file, out, table=table, reporter=ConsoleReporter()).items():
        typer.echo(harmless(str(folder)))
        for note in notes:
            say(f"  note: {note}")

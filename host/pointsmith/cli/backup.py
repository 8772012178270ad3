from pathlib import Path
from typing import Annotated

import typer

from pointsmith import library
from pointsmith.base.errors import counted
from pointsmith.cli.options import StoreOption


def backup(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="A new folder.")], store: StoreOption = None
) -> None:
    """Copy the store and its journals to a new folder. It works beside running jobs."""
    made = library.backup(folder, store=store)
    typer.echo(f"Copied the store and {counted(made.journals, 'journal')}, {made.size / 2**20:,.1f} MiB.", err=True)
    typer.echo(made.store)

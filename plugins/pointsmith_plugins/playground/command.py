"""The options of `playground`. `--help` imports this, so the page is imported only when it runs."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def playground(
    folder: Annotated[Path, Argument(metavar="[FOLDER]", help="Holds the jobs and their samples.")] = Path(),
    port: Annotated[int, Option(min=0, max=65535, show_default=False, help="Default: any free one.")] = 0,
    no_open: Annotated[bool, Option("--no-open", help="Only print the URL; open no browser.")] = False,
    store: Annotated[
        Path | None, Option(envvar="POINTSMITH_STORE", metavar="FILE", help="The store. Default: the jobs' own.")
    ] = None,
) -> None:
    """Open a page on which to watch jobs, see their data and rejects, and edit their scripts."""
    from pointsmith.kit import require

    require("nicegui", "playground")
    from pointsmith_plugins.playground.server import serve

    serve(folder, store, port, open_browser=not no_open)

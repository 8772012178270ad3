from pathlib import Path
from typing import Annotated

import typer

from pointsmith import library
from pointsmith.cli.options import StoreOption


def serve(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="The folder that holds the jobs, at any depth.")],
    store: StoreOption = None,
    workers: Annotated[
        int | None, typer.Option(min=1, help="Worker processes of each run. Default: the cores, up to 4.")
    ] = None,
    host: Annotated[str, typer.Option(help="The address for /metrics and /health.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="Their port. 0 takes a free one, and logs it.")] = 9464,
) -> None:
    """Run every job in a folder, on its schedule or as a listener."""
    from pointsmith.cli.console import stop_on_signals

    library.log_libraries()
    with stop_on_signals() as stop:
        library.serve(folder, stop, store=store, workers=workers, host=host, port=port)

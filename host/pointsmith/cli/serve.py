import os
from pathlib import Path
from typing import Annotated

import typer

from pointsmith.base.errors import JobError
from pointsmith.cli.options import DEFAULT_STORE, StoreOption


def serve(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="The folder that holds the jobs, at any depth.")],
    store: StoreOption = DEFAULT_STORE,
    workers: Annotated[
        int | None, typer.Option(min=1, help="Worker processes of each run. Default: the cores, up to 4.")
    ] = None,
    host: Annotated[str, typer.Option(help="The address for /metrics and /health.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="Their port. 0 takes a free one, and logs it.")] = 9464,
) -> None:
    """Run every job in a folder, on its schedule or as a listener."""
    from pointsmith.cli.console import stop_on_signals
    from pointsmith.engine.run import RunOptions
    from pointsmith.service.catalog import find_jobs
    from pointsmith.service.log import log, log_libraries
    from pointsmith.service.monitor import Monitor, published
    from pointsmith.service.service import Service
    from pointsmith.store.database import Store

    if not folder.is_dir():
        raise JobError(f"There is no folder {folder}. Name the one that holds the jobs, such as user_scripts.")
    folder, monitor = Path(os.path.abspath(folder)), Monitor()
    with stop_on_signals() as stop, published(monitor, host, port) as address:
        log_libraries()
        log("info", "started", f"Serving {folder}. See {address}/health and /metrics.", address=address)
        if not find_jobs(folder):
            log("warning", "notice", f"There is no job.yaml under {folder} yet.")
        Service(folder, Store(store), RunOptions(workers=workers), monitor).run(stop)
    log("info", "stopped", "Every run has ended.")

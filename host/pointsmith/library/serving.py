"""Runs every job of a folder."""

import os
from pathlib import Path
from threading import Event

from pointsmith.base.errors import JobError
from pointsmith.engine.run import RunOptions
from pointsmith.jobs.loader import job_name_or_folder
from pointsmith.jobs.paths import find_jobs
from pointsmith.library.errors import own_errors
from pointsmith.library.stores import StorePath, find_store
from pointsmith.service.discovery import announced
from pointsmith.service.log import log
from pointsmith.service.monitor import published
from pointsmith.service.service import Service


@own_errors
def serve(
    folder: str | Path,
    stop: Event,
    *,
    store: StorePath = None,
    workers: int | None = None,
    host: str = "127.0.0.1",
    port: int = 9464,
) -> None:
    """Runs every job in a folder, on its schedule or as a listener, until `stop` is set. It logs to standard error."""
    if not os.path.isdir(folder):
        raise JobError(f"There is no folder {folder}. Name the one that holds the jobs, such as user_scripts.")
    folder = Path(os.path.abspath(folder))
    jobs = find_jobs(folder)
    found = find_store(store, list(map(job_name_or_folder, jobs)), folder)
    service = Service(folder, found, RunOptions(workers=workers))
    with published(service.jobs, host, port) as address, announced(folder, found.path):
        log("info", "started", f"Serving {folder}. See {address}/health and /metrics.", address=address)
        if not found.exists:
            log("info", "new_store", f"Starting a new store, {found.path}.")
        if not jobs:
            log("warning", "notice", f"There is no job.yaml under {folder} yet.")
        service.run(stop)
    log("info", "stopped", "Every run has ended.")

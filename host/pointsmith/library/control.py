"""Sees how jobs are doing, and hands work to the process that runs them."""

import os
from collections.abc import Mapping
from pathlib import Path
from threading import Event
from typing import Any

from pointsmith.base.errors import JobError, PointsmithError, did_you_mean
from pointsmith.engine.report import Reporter
from pointsmith.engine.runtime import JobRuntime
from pointsmith.jobs.loader import JobReference, job_name, job_name_or_folder, load_processing
from pointsmith.jobs.paths import job_file
from pointsmith.library.errors import own_errors
from pointsmith.library.stores import StorePath, find_store
from pointsmith.service.control.client import remote_jobs
from pointsmith.service.hosting import HostedJob
from pointsmith.service.operations import OPERATIONS
from pointsmith.service.status import JobStatus, journal_names, past_runs, status_of
from pointsmith.store.database import Store


def perform(store: Store, name: str, operation: str, reporter: Reporter, stop: Event, /, **arguments: Any) -> Any:
    """In the process that runs the job, or else in this one."""
    if (remote := remote_jobs(store.path).get(name)) and remote.takes_work:
        return remote.ask(operation, reporter, stop, **arguments)
    with JobRuntime(name, store) as runtime:
        return OPERATIONS[operation](HostedJob(runtime), reporter, stop, **arguments)


@own_errors
def status(job: JobReference | None = None, *, store: StorePath = None) -> list[JobStatus]:
    """Of one job, or of all that run or have run on the store. It works with or without `serve`, on a held store too.

    Here and in the calls on a served job, `job` may also be the job's name.
    """
    name, found = (None, find_store(store)) if job is None else find_job(job, store)
    remote = remote_jobs(found.path)
    if not (name or remote or found.exists):
        raise PointsmithError(f"There is no store at {found.path}. Run a job first, or name one with --store.")

    def one(name: str) -> JobStatus:
        if name in remote and (fields := remote[name].status()):
            return JobStatus.from_json(fields)
        return status_of(found.path, name, broken=_why_broken(job))

    return list(map(one, [name] if name else sorted({*remote, *journal_names(found.path)})))


@own_errors
def runs(job: JobReference, *, store: StorePath = None) -> list[dict[str, Any]]:
    """A job's latest 200 runs, newest first: `ended`, `status` and the fields of its summary."""
    name, found = find_job(job, store)
    return past_runs(found.path, name)


@own_errors
def pause(job: JobReference, *, store: StorePath = None) -> bool:
    """Has `serve` end the job's run, and start none until `resume`. False if it was paused already."""
    return bool(_ask_serve(job, store, "pause"))


@own_errors
def resume(job: JobReference, *, store: StorePath = None) -> bool:
    """Ends a pause. False if there was none."""
    return bool(_ask_serve(job, store, "resume"))


@own_errors
def run_now(job: JobReference, *, store: StorePath = None) -> None:
    """Has `serve` run a job that is no listener, whatever its schedule. It does not wait for the run."""
    _ask_serve(job, store, "run_now")


@own_errors
def recent_log(job: JobReference, *, store: StorePath = None) -> list[dict[str, Any]]:
    """The latest 200 entries that `serve` has logged for a job, oldest first."""
    return list(_ask_serve(job, store, "log"))


def _ask_serve(job: JobReference, store: StorePath, operation: str) -> Any:
    name, found = find_job(job, store)
    if not (remote := remote_jobs(found.path).get(name)):
        raise PointsmithError(
            f"No `pointsmith serve` runs the job {name!r} on the store {found.path}. Start it, or name its --store."
        )
    return remote.ask(operation)


def find_job(job: JobReference, store: StorePath) -> tuple[str, Store]:
    """The name and the store of a job, which may be given by its name."""
    if isinstance(job, Mapping):
        name = job_name(job)
        return name, find_store(store, [name], job)
    try:
        file = job_file(Path(job))
    except JobError as error:
        name, found = os.fspath(job), find_store(store)
        if name not in (known := {*remote_jobs(found.path), *journal_names(found.path)}):
            raise JobError(f"{error} The store has no job of that name either.{did_you_mean(name, known)}") from None
        return name, found
    name = job_name_or_folder(file)
    return name, find_store(store, [name], job)


def _why_broken(job: JobReference | None) -> str | None:
    """The source and sinks are left alone, since their secrets may be set only for the service."""
    if job is None:
        return None
    if not isinstance(job, Mapping):
        try:
            job_file(Path(job))
        except JobError:  # It is given by its name in the store.
            return None
    try:
        load_processing(job)
    except JobError as error:
        return str(error)
    return None

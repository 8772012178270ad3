"""Runs a job."""

import os
from collections.abc import Collection
from functools import partial
from threading import Event
from typing import TypedDict, Unpack

from pointsmith.base.errors import JobError, did_you_mean
from pointsmith.engine.report import Summary
from pointsmith.engine.run import RunOptions
from pointsmith.jobs.loader import JobReference, describe_job, load_job
from pointsmith.library.errors import own_errors
from pointsmith.library.reporting import Reporter, succeeded
from pointsmith.library.stores import StorePath, find_store
from pointsmith.service.foreground import run_in_foreground


class Options(TypedDict, total=False):
    workers: int | None
    cluster: str | None
    dry_run: bool
    reprocess: bool
    full_refresh: bool
    reset_since: bool
    discard: bool
    accept_loss: bool


@own_errors
def run(
    job: JobReference,
    *,
    store: StorePath = None,
    input: str | os.PathLike[str] | None = None,
    now: int | None = None,
    reject_waiting: Collection[str] = (),
    reporter: Reporter | None = None,
    stop: Event | None = None,
    **options: Unpack[Options],
) -> Summary:
    """Runs a job in this thread, until its source ends or `stop` is set. A run that fails raises `RunFailed`.

    `job` is a job file, its folder, or a dict of its settings. `now` fixes the clock, in microseconds since 1970.
    `input`, `reject_waiting` and the `options` are those of `pointsmith run`.
    """
    if unknown := sorted(options.keys() - Options.__annotations__.keys()):
        raise JobError(f"run() has no option {unknown[0]!r}.{did_you_mean(unknown[0], Options.__annotations__)}")
    if (workers := options.get("workers")) is not None and workers < 1:
        raise JobError(f"workers should be 1 or more, not {workers}.")
    reporter = reporter or Reporter()
    loaded = load_job(job, input_path=None if input is None else os.fspath(input), now=now)
    reporter.started(loaded.name, loaded.source.listens)
    found = find_store(store, [loaded.name], job)
    if not found.exists and not options.get("dry_run"):
        reporter.notice(f"Starting a new store, {found.path}.")
    sinks = frozenset([reject_waiting] if isinstance(reject_waiting, str) else reject_waiting)
    chosen, describe = RunOptions(reject_waiting=sinks, **options), partial(describe_job, job, now=now)
    return succeeded(run_in_foreground(loaded, describe, found, chosen, reporter, stop or Event()))

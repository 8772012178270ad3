"""Runs a job."""

import os
from collections.abc import Collection
from dataclasses import asdict
from functools import partial
from threading import Event
from typing import Any, TypedDict, Unpack

from pointsmith.base.errors import JobError, did_you_mean
from pointsmith.engine.report import Summary
from pointsmith.engine.reprocess import Request
from pointsmith.engine.run import RunOptions
from pointsmith.jobs.loader import JobReference, describe_job, job_name, load_job
from pointsmith.library.control import perform
from pointsmith.library.errors import own_errors
from pointsmith.library.reporting import Reporter, succeeded
from pointsmith.library.stores import StorePath, find_store
from pointsmith.service.control.wire import summary_from
from pointsmith.service.foreground import run_in_foreground
from pointsmith.service.operations import job_argument


class Options(TypedDict, total=False):
    workers: int | None
    cluster: str | None
    dry_run: bool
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
    reprocess: bool = False,
    since: int | None = None,
    resend: Collection[str] = (),
    leave_out: Collection[str] = (),
    reject_waiting: Collection[str] = (),
    reporter: Reporter | None = None,
    stop: Event | None = None,
    **options: Unpack[Options],
) -> Summary:
    """Runs a job in this thread, until its source ends or `stop` is set. A run that fails raises `RunFailed`.

    `job` is a job file, its folder, or a dict of its settings. `now` fixes the clock. It and `since` are microseconds
    since 1970. The others are the options of `pointsmith run`. If a process is running the job, it does a `reprocess`.
    """
    if unknown := sorted(options.keys() - Options.__annotations__.keys()):
        raise JobError(f"run() has no option {unknown[0]!r}.{did_you_mean(unknown[0], Options.__annotations__)}")
    if (workers := options.get("workers")) is not None and workers < 1:
        raise JobError(f"workers should be 1 or more, not {workers}.")
    if not reprocess and (since is not None or leave_out):
        raise JobError("--since and --leave-out go with --reprocess.")
    if resend and not (reprocess or input or options.get("full_refresh") or options.get("reset_since")):
        raise JobError("--resend goes with --reprocess, --full-refresh, --reset-since or --input.")
    reporter, stop, sinks = reporter or Reporter(), stop or Event(), _names(reject_waiting)
    request = Request(since=since, resend=_names(resend), leave_out=_names(leave_out)) if reprocess else None
    if request and input is None and not (options.get("dry_run") or options.get("cluster")):
        reporter.started(name := job_name(job), listens=False)
        work: dict[str, Any] = {"job": job_argument(job), "now": now, "request": asdict(request)}
        work["options"] = {**options, "reject_waiting": sinks}
        return succeeded(
            summary_from(perform(find_store(store, [name], job), name, "reprocess", reporter, stop, **work))
        )
    loaded = load_job(job, input_path=None if input is None else os.fspath(input), now=now)
    reporter.started(loaded.name, loaded.source.listens)
    found = find_store(store, [loaded.name], job)
    if not found.exists and not options.get("dry_run"):
        reporter.notice(f"Starting a new store, {found.path}.")
    chosen = RunOptions(reprocess=request, resend=_names(resend), reject_waiting=frozenset(sinks), **options)
    return succeeded(run_in_foreground(loaded, partial(describe_job, job, now=now), found, chosen, reporter, stop))


def _names(given: Collection[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)

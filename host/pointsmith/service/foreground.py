"""A plain `run`. Other commands can see it, and hand work to a listener, as under `serve`."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields
from threading import Event

from pointsmith.base.errors import JobError
from pointsmith.engine.report import Reporter, Summary
from pointsmith.engine.run import RunOptions, run_in, run_job
from pointsmith.engine.runtime import JobRuntime
from pointsmith.jobs.job import Job, JobDescription
from pointsmith.service.control.server import offering
from pointsmith.service.hosting import HostedJob
from pointsmith.store.database import Store


def run_in_foreground(
    job: Job, describe: Callable[[], JobDescription], store: Store, options: RunOptions, reporter: Reporter, stop: Event
) -> Summary:
    """A listener that was interrupted, as for a reprocess, carries on with its files as `describe` then reads them."""
    if options.dry_run:
        return run_job(job, store, options, reporter, stop)
    described = describe() if job.source.listens and not options.full_refresh else None
    with JobRuntime(job.name, store, shutdown=stop) as runtime:
        hosted = HostedJob(runtime, listens=bool(described))
        with offering(store.path, lambda: {hosted.name: hosted}, reporter.warning):
            with hosted.turn(endless=hosted.listens) as run_stop:
                total = run_in(runtime, job, options, reporter, run_stop)
            options = RunOptions(workers=options.workers, accept_loss=options.accept_loss)
            while described and hosted.interrupted and not (total.errors or stop.is_set()):
                with hosted.turn(endless=True) as run_stop:
                    with suppress(JobError):  # Whoever interrupted it was told.
                        described = newer if (newer := describe()).name == hosted.name else described
                    _add(total, run_in(runtime, described.build(), options, reporter, run_stop))
    return total


def _add(total: Summary, more: Summary) -> None:
    for field in fields(Summary):
        setattr(total, field.name, getattr(total, field.name) + getattr(more, field.name))

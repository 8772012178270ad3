"""One run of a job, from taking its lock to its summary."""

import time
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from threading import Event

from pointsmith.api.cluster import Cluster
from pointsmith.base.errors import JobError, PointsmithError
from pointsmith.engine import rewind
from pointsmith.engine.dry import DryLedger
from pointsmith.engine.ledger import Ledger
from pointsmith.engine.loop import Loop, StartPool
from pointsmith.engine.pool import Pool, default_workers
from pointsmith.engine.refresh import REFRESHED
from pointsmith.engine.remote import RemoteLedger, RemotePool, cluster_for
from pointsmith.engine.report import Reporter, Summary
from pointsmith.engine.retry import Retry
from pointsmith.engine.trial import start_up
from pointsmith.jobs.job import Job
from pointsmith.journal.rejects import printable
from pointsmith.store import memory
from pointsmith.store.database import Store


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    workers: int | None = None
    dry_run: bool = False
    reprocess: bool = False
    full_refresh: bool = False
    reset_since: bool = False
    discard: bool = False
    """Whether a full refresh may delete what the source cannot give again."""
    accept_loss: bool = False
    """Whether to go on with a sink that has lost records."""
    cluster: str | None = None
    """The address of a scheduler, whose workers then take the place of the local ones."""


def run_job(job: Job, store: Store, options: RunOptions, reporter: Reporter, stop: Event) -> Summary:
    """Runs in the calling thread until the source ends or `stop` is set.

    A failure after the start is in the summary's `errors`. It raises `PointsmithError` only if the job is running
    already, its init fails or its cluster cannot be used, and `JobError` if the job and the options do not go together.
    """
    if job.full_load and job.source.listens:
        raise JobError("A target with `mode: replace` is swapped in when the source ends, and a listener never does.")
    if options.reprocess and (job.full_load or options.full_refresh):
        raise JobError("This run reads everything again as it is, so leave out --reprocess.")
    if options.discard and not options.full_refresh:
        raise JobError("--discard goes with --full-refresh.")
    if options.workers and options.cluster is not None:
        raise JobError("With --cluster, the cluster's workers do the work, so leave out --workers.")
    cluster = None if options.cluster is None else cluster_for(job, options.cluster, stop)
    if options.reprocess or options.full_refresh or job.source.listens:
        start_up(job)  # A broken init must show before records are deleted, and not at a listener's first message.
    summary = Summary()
    kind = DryLedger if options.dry_run else RemoteLedger if cluster else Ledger
    ledger = kind(job, store, retry_for(job, reporter, stop))
    with ExitStack() as held:
        if not options.dry_run:
            held.enter_context(store.locked(job.name))
        if cluster:
            held.enter_context(closing(cluster)).connect()
        drive(ledger, options, reporter, summary, cluster, own_source=True)
    return summary


def retry_for(job: Job, reporter: Reporter, stop: Event) -> Retry:
    seconds = None if job.source.listens else job.settings.retry_for
    return Retry(seconds, stop, lambda text: reporter.notice(printable(text)))


def _pools(job: Job, options: RunOptions, reporter: Reporter, cluster: Cluster | None) -> StartPool:
    if cluster is None:
        return partial(Pool, job.plan(), size=options.workers or default_workers())
    pool = RemotePool(cluster, job.plan(), reporter.notice)
    return lambda state: pool


def drive(
    ledger: Ledger,
    options: RunOptions,
    reporter: Reporter,
    summary: Summary,
    cluster: Cluster | None = None,
    *,
    own_source: bool = False,
) -> None:
    """Takes the ledger's source through the loop, and adds to the summary. A replay has not the job's `own_source`."""
    job, started = ledger.job, time.monotonic()
    loop = Loop(ledger, _pools(job, options, reporter, cluster), reporter, summary)
    finished = False
    with closing(ledger):
        try:
            with closing(job.source), closing(loop):
                ledger.open(full_refresh=options.full_refresh, accept_loss=options.accept_loss)
                if ledger.owes_refresh and (options.reprocess or not own_source):
                    raise JobError("A --full-refresh of this job was cut short. Finish it first, with a plain `run`.")
                if ledger.refresh:
                    if ledger.owes_refresh:
                        loop.notice("A --full-refresh was cut short while it swapped its data in. Doing it again.")
                    elif not options.discard:
                        ledger.refresh.refuse_loss(loop)
                    ledger.refresh.start()
                rewind.settle(ledger)
                if options.reprocess:
                    rewind.reprocess(ledger, loop)
                if options.reset_since:
                    job.source.reset_since(loop)
                nothing_since_refresh = REFRESHED in ledger.saved[memory.JOB] and not ledger.positions
                loop.from_start |= bool(ledger.refresh) or nothing_since_refresh
                if not loop.run(ledger.retry.stop) and not job.source.listens:
                    loop.fail("Stopped before the end. Nothing is lost: the next run goes on from here.")
                if (ledger.refresh or job.full_load) and not ledger.dry and _only_rejects(summary, job):
                    loop.fail(
                        "The load gave nothing but rejects, so the old data stays. Mend the cause, and run again."
                    )
                _swap_refresh(ledger, loop, options, reporter, summary)
                # What the acknowledgements changed, such as a deleted file's position.
                loop.commit()
            summary.seconds += time.monotonic() - started
            if not summary.errors and not ledger.refresh:
                ledger.finish(summary)
                finished = True
        except JobError:
            raise
        except PointsmithError as error:
            loop.fail(str(error))
            summary.seconds = summary.seconds or time.monotonic() - started
        finally:
            if not finished:
                ledger.abort(summary)


def _only_rejects(summary: Summary, job: Job) -> bool:
    return bool(summary.rejected) and not (summary.written.total() or summary.errors or job.source.listens)


def _swap_refresh(ledger: Ledger, loop: Loop, options: RunOptions, reporter: Reporter, summary: Summary) -> None:
    if not ledger.refresh or ledger.dry:
        return
    # A listener that is still here is behind, or has had no message, perhaps because it never reached its broker.
    source = ledger.job.source
    if summary.errors or (source.listens and not (options.discard and source.caught_up(loop))):
        loop.notice("The refresh did not finish, so the job keeps its old data and position. Repeat --full-refresh.")
        return
    refused = ledger.refresh.swap(loop)
    summary.add_refused(refused, sinks=len(ledger.job.sinks))
    for reject in refused:
        reporter.rejected(reject)

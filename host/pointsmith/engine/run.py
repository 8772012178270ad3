"""One run of a job, from taking its lock to its summary."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from threading import Event
from typing import Any

from pointsmith.api.cluster import Cluster
from pointsmith.api.sink import Replacement
from pointsmith.api.source import Source
from pointsmith.base.errors import JobError, PointsmithError
from pointsmith.base.times import clock, iso, to_datetime
from pointsmith.engine.backfill import Backfill
from pointsmith.engine.cluster import ClusterPool, cluster_for
from pointsmith.engine.commit import Committer, DryCommitter
from pointsmith.engine.delivery import fresh_sink
from pointsmith.engine.ending import ending
from pointsmith.engine.health import Health
from pointsmith.engine.loop import Loop, StartPool
from pointsmith.engine.pool import Pool, default_workers
from pointsmith.engine.receiver import InboxSource
from pointsmith.engine.recovery import read_memory, reading_journal
from pointsmith.engine.refresh import RefreshCommitter, refuse_loss, was_cut_short
from pointsmith.engine.report import Reporter, Summary
from pointsmith.engine.reprocess import ReprocessCommitter, Request, Scope, rewinds, scope_of
from pointsmith.engine.retry import retry_for
from pointsmith.engine.runtime import JobRuntime
from pointsmith.engine.source_run import SourceRun
from pointsmith.engine.trial import start_up
from pointsmith.engine.unsent import withheld_sinks
from pointsmith.jobs.job import Job
from pointsmith.jobs.loader import new_source
from pointsmith.journal import memory
from pointsmith.journal.commits import Commit, Replaced
from pointsmith.store import records
from pointsmith.store.database import Store


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    workers: int | None = None
    dry_run: bool = False
    reprocess: Request | None = None
    full_refresh: bool = False
    reset_since: bool = False
    discard: bool = False
    """Whether a full refresh may delete what the source cannot give again."""
    accept_loss: bool = False
    """Whether to go on with a sink that has lost records."""
    reject_waiting: frozenset[str] = frozenset()
    """The sinks for which what earlier runs left waiting is to become rejects."""
    resend: Sequence[str] = ()
    """The sinks that publish, and are to do so although the run's messages are from the past."""
    cluster: str | None = None
    """The address of a scheduler, whose workers then take the place of the local ones."""


def run_job(job: Job, store: Store, options: RunOptions, reporter: Reporter, stop: Event) -> Summary:
    """Runs in the calling thread until the source ends or `stop` is set.

    A failure after the start is in the summary's `errors`. It raises `PointsmithError` only if the job is running
    already, its init fails, or its journal or cluster cannot be used, and `JobError` if the job and the options do
    not go together.
    """
    with JobRuntime(job.name, store) as runtime:
        return run_in(runtime, job, options, reporter, stop)


def run_in(runtime: JobRuntime, job: Job, options: RunOptions, reporter: Reporter, stop: Event) -> Summary:
    """As `run_job`, for a caller that keeps the runtime."""
    _check_options(job, options)
    cluster = None if options.cluster is None else cluster_for(job, options.cluster, stop)
    if options.reprocess or options.full_refresh or job.source.listens:
        start_up(job)  # A broken init must show before records are deleted, and not at a listener's first message.
    with ExitStack() as held:
        if cluster:
            held.enter_context(closing(cluster)).connect()
        if not options.dry_run:
            runtime.open(retry_for(job, reporter, stop), reporter)
        run = _Run(runtime, job, options, reporter, stop, cluster)
        if options.dry_run:
            run.dry()
        elif options.reprocess:
            _publish_new_messages(run, options.reprocess)
            if not run.summary.errors:
                run.reprocess(options.reprocess)
        else:
            _finish_reprocess(run)
            run.for_real()
    return run.summary


def _finish_reprocess(run: "_Run") -> None:
    """One that was killed, with a source and sinks of its own. If it fails, the job goes on with its old records."""
    assert run.runtime.journal
    if run.options.full_refresh or not (request := Request.unfinished(run.runtime.journal)):
        return
    run.reporter.notice("Finishing a --reprocess that was cut short.")
    if run.job.source.uses_inbox:  # It may take long, and a broker queues only so much.
        run.runtime.listen(replace(run.job, source=new_source(run.job)), run.reporter, run.stop)
    first = run.another()
    try:
        _publish_new_messages(first, request)
        if not first.summary.errors:
            first.reprocess(request)
    except JobError as error:
        run.reporter.warning(f"The --reprocess is given up. {error}")
    run.summary = first.summary
    run.summary.errors.clear()  # They were reported, and this run tries the sinks again.


def _publish_new_messages(run: "_Run", request: Request) -> None:
    """A source that is rewound also gives what no run has read, and a reprocess would never publish that."""
    job = run.job
    if job.backfill_path or not (rewinds(job, request.since) and withheld_sinks(job, request.resend)):
        return
    if run.another().can_rewind(request):
        run.reporter.notice("Reading what is new first, so that it is published.")
        plain = run.another()
        plain.for_real()
        if plain.summary.errors:
            run.summary = plain.summary
            run.reporter.notice("The --reprocess was not started.")


def _check_options(job: Job, options: RunOptions) -> None:
    if job.full_load and job.source.listens:
        raise JobError("A target with `mode: replace` is swapped in when the source ends, and a listener never does.")
    if options.reprocess and (job.full_load or options.full_refresh):
        raise JobError("This run reads everything again as it is, so leave out --reprocess.")
    if options.reprocess and options.cluster is not None and (options.reprocess.since is not None or job.history):
        raise JobError("A cluster cannot read a range of history. Leave out --cluster.")
    if options.discard and not options.full_refresh:
        raise JobError("--discard goes with --full-refresh.")
    if options.workers and options.cluster is not None:
        raise JobError("With --cluster, the cluster's workers do the work, so leave out --workers.")


@dataclass
class _Run:
    runtime: JobRuntime
    job: Job
    options: RunOptions
    reporter: Reporter
    stop: Event
    cluster: Cluster | None

    def __post_init__(self) -> None:
        self.summary = Summary()
        self._started = time.monotonic()

    def another(self) -> "_Run":
        """With a source and sinks that no run has used."""
        sinks = {name: fresh_sink(sink) for name, sink in self.job.sinks.items()}
        return replace(self, job=replace(self.job, source=new_source(self.job), sinks=sinks), cluster=None)

    def can_rewind(self, request: Request) -> bool:
        """Changes nothing. If it cannot, `reprocess` says why."""
        runtime = self.runtime
        assert runtime.journal
        committer = DryCommitter(self.job, runtime.journal.memory())
        with suppress(PointsmithError), closing(self.job.source):
            scope = scope_of(self.job, runtime.store, runtime.journal, None, self.reporter, self.stop)
            scope.begin(committer.saved, self._loop(committer).run)
            request.sinks(self.job, scope.replacement())
            return not was_cut_short(committer.saved)
        return False

    def dry(self) -> None:
        store, job = self.runtime.store, self.job
        saved = read_memory(store, job.name)
        refreshes = self.options.full_refresh or was_cut_short(saved)
        with ExitStack() as held:
            scope = None
            if request := self.options.reprocess:
                journal = held.enter_context(reading_journal(store, job.name))
                scope = scope_of(job, store, journal, request.since, self.reporter, self.stop)
            committer = DryCommitter(scope.job if scope else job, memory.empty() if refreshes else saved)
            loop = self._loop(committer)
            with loop.reporting_errors(), closing(job.source), closing(loop):
                if scope:
                    scope.begin(committer.saved, loop.run)
                elif job.reads_points and store.exists and not (refreshes or saved[memory.LAST_POINT]):
                    saved[memory.LAST_POINT] = self._last_points()
                self._read(loop, committer, committer.job.source, from_start=refreshes, scope=scope)
        self.summary.seconds = time.monotonic() - self._started

    def reprocess(self, request: Request) -> None:
        runtime, options = self.runtime, self.options
        assert runtime.journal
        if was_cut_short(runtime.journal.memory([memory.JOB])):
            raise JobError("A --full-refresh of this job was cut short. Finish it first, with a plain `run`.")
        with runtime.delivering(), closing(self.job.source), request.noted(runtime.journal, self.stop):
            scope = scope_of(self.job, runtime.store, runtime.journal, request.since, self.reporter, self.stop)
            job, retry = scope.job, retry_for(scope.job, self.reporter, self.stop)
            deliveries = runtime.start_deliveries(
                job, self.reporter, accept_loss=options.accept_loss, reject_waiting=options.reject_waiting
            )
            committer = ReprocessCommitter(job, runtime, deliveries, self.reporter, self.stop)
            committer.withheld = withheld_sinks(job, request.resend)
            loop = self._loop(committer)
            with ending(loop, committer, self._notes_at_end if scope.is_rewound else dict):
                committer.begin()
                scope.begin(committer.saved, loop.run)
                request.check_sinks(job, scope.replacement(), runtime.store, committer.journal, retry)
                committer.stage(request, scope)
                self._read(loop, committer, job.source, from_start=False, scope=scope)
                if not self.summary.errors:
                    committer.decide()
                    loop.commit(through_outages=True)  # Acknowledges.
                    loop.commit()  # Saves what the acknowledgements changed.
        if not committer.is_decided:
            self.summary.written.clear()
            again = "The next run starts the --reprocess again." if self.stop.is_set() else "The old records stay."
            self.reporter.notice(f"Nothing was replaced. {again}")
        self._close()

    def for_real(self) -> None:
        runtime, job, options = self.runtime, self.job, self.options
        assert runtime.journal
        cut_short = was_cut_short(runtime.journal.memory([memory.JOB]))
        refreshes = options.full_refresh or cut_short
        start = partial(runtime.start_deliveries, reporter=self.reporter, accept_loss=options.accept_loss)
        with runtime.delivering():
            deliveries = start(job, full_refresh=refreshes, reject_waiting=options.reject_waiting)
            parts = job, runtime, deliveries, self.reporter, self.stop
            if refreshes:
                afterwards = replace(job, sinks={name: fresh_sink(sink) for name, sink in job.sinks.items()})
            committer = RefreshCommitter(*parts, partial(start, afterwards)) if refreshes else Committer(*parts)
            # The messages in an inbox are new ones, even in a refresh.
            if (refreshes and not job.source.uses_inbox) or options.reset_since or job.backfill_path:
                committer.withheld = withheld_sinks(job, options.resend)
            loop = self._loop(committer)
            with ending(loop, committer, self._notes_at_end), self._source(committer, loop.run, cut_short) as source:
                self._read(loop, committer, source, from_start=refreshes)
                if isinstance(committer, RefreshCommitter) and committer.is_staged:
                    self._swap(committer, source, loop.run)
                loop.commit()  # Acknowledges a refresh.
                loop.commit()  # Saves what the acknowledgements changed, such as a deleted file's position.
        self._close()

    def _close(self) -> None:
        assert self.runtime.journal
        self.summary.seconds = time.monotonic() - self._started
        with suppress(PointsmithError):  # The run has told of a full disk, or a store that is held.
            self.runtime.journal.add_run(run_record(self.summary))
            self.runtime.journal.database.shrink()

    def _loop(self, committer: DryCommitter) -> Loop:
        runtime = self.runtime
        health = Health() if isinstance(committer, ReprocessCommitter) else runtime.health
        return Loop(committer, runtime.store, health, self._pools(committer), self.reporter, self.summary, self.stop)

    def _pools(self, committer: DryCommitter) -> StartPool:
        if self.cluster is None:
            return partial(Pool, committer.job.plan(), size=self.options.workers or default_workers())
        sinks = []
        if isinstance(committer, Committer) and not isinstance(committer, ReprocessCommitter):
            sinks = [sink.files for sink in committer.deliveries.sinks]
        return partial(ClusterPool, self.cluster, committer.job, sinks, self.reporter.notice)

    @contextmanager
    def _source(self, committer: Committer, run: SourceRun, cut_short: bool) -> Iterator[Source[Any]]:
        """Makes all ready, and gives what to read from: the job's source, or the inbox that it fills."""
        job, runtime = self.job, self.runtime
        with ExitStack() as held:
            held.enter_context(closing(job.source))
            if cut_short:
                run.notice("A --full-refresh was cut short while it swapped its data in. Doing it again.")
            elif committer.is_staged and not self.options.discard:
                refuse_loss(job, runtime, run, retry_for(job, self.reporter, self.stop))
            committer.begin()
            if isinstance(committer, RefreshCommitter):
                committer.forget()
            else:
                self._catch_up(committer)
            if not job.source.uses_inbox:
                yield job.source
                return
            held.pop_all()  # The receiver closes it.
            receiver = runtime.listen(job, self.reporter, self.stop)
            held.callback(receiver.hand_over, self.summary)
            held.callback(runtime.run_ended)
            yield InboxSource(job, committer.journal, receiver, self.stop, committer.note)

    def _catch_up(self, committer: Committer) -> None:
        job, saved = self.job, committer.saved
        if streams := saved[memory.JOB].get(memory.UNSETTLED):
            committer.note(memory.UNSETTLED, None)
            whole = dict.fromkeys(json.loads(streams), (0, Replacement.END))
            committer.write(Commit(replaced=Replaced(ranges=whole, is_latest=False)))
        # A script that starts to use ReadPoint finds the points that were stored before it did.
        if job.reads_points and not saved[memory.LAST_POINT]:
            committer.wait(through_outages=False)
            retry = retry_for(job, self.reporter, self.stop)
            committer.write(Commit(memory={memory.LAST_POINT: {**retry("The store", self._last_points)}}))
        elif saved[memory.LAST_POINT] and not job.reads_points:
            committer.write(Commit(memory={memory.LAST_POINT: dict.fromkeys(saved[memory.LAST_POINT])}))

    def _last_points(self) -> dict[str, str]:
        with self.runtime.store.reading() as connection:
            return records.last_points(connection, self.job.name)

    def _read(
        self, loop: Loop, committer: DryCommitter, source: Source[Any], *, from_start: bool, scope: Scope | None = None
    ) -> None:
        job, run, summary = self.job, loop.run, self.summary
        if self.options.reset_since:
            job.source.reset_since(run)
        nothing_since_refresh = memory.REFRESHED in committer.saved[memory.JOB] and not run.positions
        run.from_start = job.full_load or from_start or nothing_since_refresh
        if job.backfill_path and job.acts_on_time and not scope:
            committer.begin_backfill(Backfill(job.backfill_path))
        ended = loop.read(source, scope)
        if source.listens:
            return
        if not ended:
            run.fail("Stopped before the end. Nothing is lost: the next run goes on from here.")
        if committer.backfill and not summary.errors:
            committer.write(Commit(memory=committer.backfill.deletion(committer.saved)))
        only_rejects = summary.rejected and not (summary.written.total() or summary.errors)
        if only_rejects and (from_start or job.full_load or scope) and not run.dry:
            run.fail("The load gave nothing but rejects, so the old data stays. Mend the cause, and run again.")

    def _swap(self, committer: RefreshCommitter, source: Source[Any], run: SourceRun) -> None:
        # A listener that is still here is behind, or has had no message, perhaps because it never reached its broker.
        if self.summary.errors or (source.listens and not (self.options.discard and source.caught_up(run))):
            run.notice("The refresh did not finish, so the job keeps its old data and position. Repeat --full-refresh.")
        else:
            committer.swap()

    def _notes_at_end(self) -> dict[str, str | None]:
        self.summary.seconds = time.monotonic() - self._started
        return {memory.LAST_RUN: json.dumps(run_record(self.summary))}


def run_record(summary: Summary) -> dict[str, Any]:
    """Of a run that ends now, for the job's history."""
    return {"ended": iso(to_datetime(clock())), "status": summary.exit_status, **summary.as_json()}

"""Lists a job's rejects, makes test cases of them, and runs them again."""

from collections.abc import Sequence
from threading import Event

import pyarrow as pa

from pointsmith.base.errors import JobError, counted
from pointsmith.engine.replay import replay
from pointsmith.engine.report import Summary
from pointsmith.jobs.loader import JobReference, describe_job, job_name, load_processing
from pointsmith.jobs.paths import shown
from pointsmith.journal.rejects import Rejected
from pointsmith.library.errors import own_errors
from pointsmith.library.reporting import Reporter, succeeded
from pointsmith.library.stores import StorePath, find_store
from pointsmith.store import rejects
from pointsmith.testing.meta import meta_of
from pointsmith.testing.running import save_case


@own_errors
def list_rejects(job: JobReference, *, store: StorePath = None) -> pa.Table:
    """The `id`, `time`, `origin`, `stage`, `sink` and `reason` of a job's rejects, oldest first."""
    sql = "SELECT id, time, origin, stage, sink, reason FROM rejects WHERE job = ? ORDER BY id"
    name = job_name(job)
    return find_store(store, [name], job).query_table(sql, [name])


@own_errors
def read_rejects(
    job: JobReference, ids: Sequence[int] = (), *, latest: int = 10, store: StorePath = None
) -> tuple[list[Rejected], int]:
    """Those rejects in full, or else the `latest` ones, and how many the job has."""
    name = job_name(job)
    with find_store(store, [name], job).reading() as connection:
        known = [reject_id for reject_id, *_ in rejects.listing(connection, name)]
        if unknown := set(ids) - set(known):
            raise JobError(f"The job {name!r} has no reject {min(unknown)}. `rejects list` shows its rejects.")
        return rejects.fetch(connection, name, ids or known[::-1][:latest]), len(known)


@own_errors
def save_rejects(job: JobReference, found: Sequence[Rejected]) -> list[str]:
    """Saves each reject as a test case in the job's samples. Returns a sentence on what became of each."""
    loaded = load_processing(job)

    def save(reject: Rejected) -> str:
        if not reject.raw:
            return f"Reject {reject.id} is an empty message, which a sample cannot hold."
        if any(file.read_bytes() == reject.raw for file in loaded.samples.glob(f"reject-{reject.id}[.-]*")):
            return f"Reject {reject.id} is among the samples already."
        result = save_case(loaded, f"reject-{reject.id}", reject.raw, meta_of(reject.as_batch()))
        now = "is rejected" if result.outcomes[0].rejects else f"gives {counted(len(result.actual), 'record')}"
        partly = " The source could not read it, so it may be only a part." if reject.stage == "read" else ""
        return f"Saved {shown(result.case.sample)}. As the job is now, it {now}, and its test expects that.{partly}"

    return list(map(save, found))


@own_errors
def replay_rejects(
    job: JobReference,
    ids: Sequence[int] = (),
    *,
    store: StorePath = None,
    now: int | None = None,
    reporter: Reporter | None = None,
    stop: Event | None = None,
) -> Summary:
    """Runs those rejects again, or all of the job's, and removes the ones that now pass. It fails as `run` does."""
    reporter = reporter or Reporter()
    described = describe_job(job, now=now)
    reporter.started(described.name, listens=False)
    return succeeded(replay(described, find_store(store, [described.name], job), ids, reporter, stop or Event()))

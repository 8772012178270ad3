"""Lists a job's rejects, makes test cases of them, runs them again, and dismisses them."""

from collections.abc import Sequence
from contextlib import suppress
from threading import Event
from typing import TYPE_CHECKING

import pyarrow as pa

from pointsmith.base.errors import JobError, Unavailable, counted
from pointsmith.engine.report import Summary
from pointsmith.jobs.loader import JobReference, job_name, load_processing
from pointsmith.jobs.paths import shown
from pointsmith.journal.rejects import Rejected
from pointsmith.library.control import perform
from pointsmith.library.errors import own_errors
from pointsmith.library.reporting import Reporter, succeeded
from pointsmith.library.stores import StorePath, find_store
from pointsmith.service.control.wire import summary_from
from pointsmith.service.operations import job_argument
from pointsmith.store import rejects
from pointsmith.testing.meta import meta_of
from pointsmith.testing.running import save_case

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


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
        known = _known_ids(connection, name, ids)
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
    """Runs those rejects again, or all of the job's, and removes the ones that now pass. It fails as `run` does.

    If a process is running the job, that process does the work.
    """
    reporter, name = reporter or Reporter(), job_name(job)
    reporter.started(name, listens=False)
    found, arguments = find_store(store, [name], job), {"job": job_argument(job), "ids": list(ids), "now": now}
    return succeeded(summary_from(perform(found, name, "replay", reporter, stop or Event(), **arguments)))


@own_errors
def dismiss_rejects(job: JobReference, ids: Sequence[int] | None, *, store: StorePath = None) -> int:
    """Removes those rejects for good, or with None all of the job's. Returns how many went."""
    name = job_name(job)
    found = find_store(store, [name], job)
    with found.reading() as connection:
        known = _known_ids(connection, name, ids or ())
    if wanted := known if ids is None else sorted(set(ids)):
        with found.transaction() as connection:
            rejects.remove(connection, name, wanted)
        with suppress(Unavailable):  # The change stands in the store's log all the same.
            found.checkpoint()
    return len(wanted)


def _known_ids(connection: "DuckDBPyConnection", name: str, wanted: Sequence[int]) -> list[int]:
    known = [reject_id for reject_id, *_ in rejects.listing(connection, name)]
    if unknown := set(wanted) - set(known):
        raise JobError(f"The job {name!r} has no reject {min(unknown)}. `rejects list` shows its rejects.")
    return known

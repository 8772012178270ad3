"""Runs a job's past messages again, to see what they would give."""

from collections.abc import Mapping
from pathlib import Path
from threading import Event

from pointsmith.base.unsaved import unsaved
from pointsmith.engine.history import diff as diffs
from pointsmith.engine.history.diff import Difference
from pointsmith.engine.history.past import no_journal
from pointsmith.engine.pool import default_workers
from pointsmith.engine.recovery import reading_journal
from pointsmith.jobs.loader import JobReference, load_processing
from pointsmith.library.errors import own_errors
from pointsmith.library.reporting import Reporter
from pointsmith.library.stores import StorePath, find_store


@own_errors
def diff(
    job: JobReference,
    *,
    since: int | None = None,
    texts: Mapping[Path, str] | None = None,
    store: StorePath = None,
    workers: int | None = None,
    reporter: Reporter | None = None,
    stop: Event | None = None,
) -> Difference:
    """Runs today's files on past messages, and compares with what the job made of them then. It writes nothing.

    `since` is in microseconds since 1970. `texts` are an editor's, by path, and stand in for those files.
    """
    with unsaved(texts or {}):
        processing = load_processing(job)
    reporter = reporter or Reporter()
    reporter.started(processing.name, listens=False)
    found = find_store(store, [processing.name], job)
    with reading_journal(found, processing.name) as journal:
        if journal is None:
            raise no_journal(found)
        return diffs.diff(processing, found, journal, since, workers or default_workers(), reporter, stop or Event())

"""Runs a job's past messages again, to see what they would give, or to make test cases of them."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from threading import Event

from pointsmith.api.message import Batch
from pointsmith.authoring.capture import saving
from pointsmith.authoring.capture.saving import Captured
from pointsmith.base.errors import JobError, PointsmithError
from pointsmith.base.unsaved import unsaved
from pointsmith.engine.history import diff as diffs
from pointsmith.engine.history.diff import Difference
from pointsmith.engine.history.past import Past, PastBatch, no_journal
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


@own_errors
def save_differences(job: JobReference, difference: Difference) -> list[str]:
    """Saves messages that show the differences as test cases, which expect what today's files give.

    It saves up to 20, which between them show each name that differs, and rejects that come or go. Returns a sentence
    on what became of each.
    """
    return saving.save_differences(load_processing(job), difference)


@own_errors
def capture(
    job: JobReference,
    *,
    since: int | None = None,
    count: int = 50,
    redact: Sequence[str] = (),
    store: StorePath = None,
    reporter: Reporter | None = None,
    stop: Event | None = None,
) -> Captured:
    """Adds up to `count` samples from past messages: the fewest that cover what the job's samples do not.

    The files hold production data, but for the values at the JSON Pointers in `redact`. Nothing is overwritten.
    """
    if count < 1:
        raise JobError(f"count should be 1 or more, not {count}.")
    processing, told, stopped = load_processing(job), reporter or Reporter(), stop or Event()
    told.started(processing.name, listens=False)
    found = find_store(store, [processing.name], job)

    def batches(past: Past) -> Iterator[Batch]:
        done = 0
        for each in past.batches(told, stopped):
            if stopped.is_set():
                break
            if isinstance(each, PastBatch):
                yield each.batch
                told.progress(done := done + len(each.batch), past.total)
        if stopped.is_set():
            raise PointsmithError("Stopped before the end. Nothing was written.")
        for notice in past.notices():
            told.notice(notice)

    with reading_journal(found, processing.name) as journal:
        if journal is None:
            raise no_journal(found)
        past = Past(processing, found, journal, since, with_state=False)  # A case starts from empty state.
        return saving.capture(
            processing, batches(past), count, [redact] if isinstance(redact, str) else redact, told.advice
        )

"""Runs a job's past messages again, to see what they would give, or to make test cases of them."""

from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from threading import Event

from pointsmith.api.message import Batch
from pointsmith.authoring.capture import differences, saving
from pointsmith.authoring.capture.saving import Captured
from pointsmith.base.errors import JobError, PointsmithError
from pointsmith.base.unsaved import unsaved
from pointsmith.engine.history import diff as diffs
from pointsmith.engine.history.diff import Difference
from pointsmith.engine.history.latest import Search, latest
from pointsmith.engine.history.past import Past, PastBatch, no_journal
from pointsmith.engine.pool import default_workers
from pointsmith.engine.recovery import reading_journal
from pointsmith.jobs.job import Processing
from pointsmith.jobs.loader import JobReference, load_processing, load_without_code
from pointsmith.journal.memory import FETCHED
from pointsmith.library.errors import own_errors
from pointsmith.library.reporting import Reporter
from pointsmith.library.stores import StorePath, find_store
from pointsmith.store.database import Store


@own_errors
def diff(
    job: JobReference,
    *,
    since: int | None = None,
    texts: Mapping[Path, str] | None = None,
    lines: bool = False,
    store: StorePath = None,
    workers: int | None = None,
    reporter: Reporter | None = None,
    stop: Event | None = None,
) -> Difference:
    """Runs today's files on past messages, and compares with what the job made of them then. It writes nothing.

    `since` is in microseconds since 1970. `texts` are an editor's, by path, and stand in for those files.
    With `lines`, each series that differs has its numbers before and after, for a chart.
    """
    with unsaved(texts or {}):
        processing = load_processing(job)
    reporter = reporter or Reporter()
    reporter.started(processing.name, listens=False)
    found = find_store(store, [processing.name], job)
    with reading_journal(found, processing.name) as journal:
        if journal is None:
            raise no_journal(found)
        workers = workers or default_workers()
        return diffs.diff(processing, found, journal, since, workers, reporter, stop or Event(), lines=lines)


@own_errors
def past_messages(
    job: JobReference,
    *,
    count: int = 50,
    containing: str = "",
    until: int | None = None,
    store: StorePath = None,
    stop: Event | None = None,
) -> list[Batch]:
    """The latest messages in a job's history, newest first and a batch each. It works while the job's script is broken.

    With `containing`, only those that have that text in their payload or topic. With `until`, in microseconds since
    1970, only those that had arrived by then.
    """
    processing = load_without_code(job)
    found = find_store(store, [processing.name], job)
    with reading_journal(found, processing.name) as journal:
        if journal is None:
            raise no_journal(found)
        return latest(processing, found, journal, Search(count, containing, until), stop or Event())


@own_errors
def save_differences(
    job: JobReference, difference: Difference, *, redact: Sequence[str] = (), store: StorePath = None
) -> list[str]:
    """Saves messages that show the differences as test cases, which expect what today's files give.

    It saves up to 20, which between them show each name that differs, and rejects that come or go. Returns a sentence
    on what became of each. `redact` is as for `capture`.
    """
    processing = load_processing(job)
    found = find_store(store, [processing.name], job)
    read_past = partial(_past, processing, found, None, Reporter(), Event())
    pointers = [redact] if isinstance(redact, str) else redact
    return differences.save_differences(_with_fetched(processing, found), difference, read_past, pointers)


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
    processing, reporter = load_processing(job), reporter or Reporter()
    reporter.started(processing.name, listens=False)
    pointers = [redact] if isinstance(redact, str) else redact
    found = find_store(store, [processing.name], job)
    with closing(_past(processing, found, since, reporter, stop or Event())) as past:
        return saving.capture(_with_fetched(processing, found), past, count, pointers, reporter.advice)


def _with_fetched(job: Processing, store: Store) -> Processing:
    with reading_journal(store, job.name) as journal:
        return replace(job, fetched=journal.memory([FETCHED])[FETCHED]) if journal else job


def _past(
    job: Processing, store: Store, since: int | None, reporter: Reporter, stop: Event
) -> Generator[Batch, None, None]:
    with reading_journal(store, job.name) as journal:
        if journal is None:
            raise no_journal(store)
        past, done = Past(job, store, journal, since, with_state=False), 0  # A case starts from empty state.
        for each in past.batches(reporter, stop):
            if stop.is_set():
                break
            if isinstance(each, PastBatch):
                yield each.batch
                reporter.progress(done := done + len(each.batch), past.total)
        if stop.is_set():
            raise PointsmithError("Stopped before the end. Nothing was written.")
        for notice in past.notices():
            reporter.notice(notice)

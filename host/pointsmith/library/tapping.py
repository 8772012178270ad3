"""Watches a job's messages as they arrive."""

from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from threading import Event
from typing import TYPE_CHECKING

from pointsmith.base.errors import JobError, counted
from pointsmith.engine.run import RunOptions, run_job
from pointsmith.engine.taps import Tapped, describe
from pointsmith.jobs.loader import JobReference, load_job
from pointsmith.library.control import find_job
from pointsmith.library.errors import own_errors
from pointsmith.library.reporting import Reporter, succeeded
from pointsmith.library.stores import StorePath
from pointsmith.service.control.client import Gone, RemoteJob, remote_jobs
from pointsmith.service.control.wire import tapped_from
from pointsmith.service.hosting import AnyOf
from pointsmith.store.database import Store

if TYPE_CHECKING:
    from pointsmith.engine.tasks import Outcome

Show = Callable[[Sequence[Tapped]], None]


@own_errors
def tap(
    job: JobReference,
    on_message: Callable[[Tapped], None],
    *,
    topics: Sequence[str] = (),
    count: int | None = None,
    store: StorePath = None,
    reporter: Reporter | None = None,
    stop: Event | None = None,
) -> int:
    """Calls `on_message` for each message on those topics, or on any, with what it became. Returns how many there were.

    It ends after `count` messages, when `stop` is set, or with the job's process. It takes nothing from the job, which
    never waits for it. If no process runs the job, it shows a dry run.
    """
    if count is not None and count < 1:
        raise JobError(f"count should be 1 or more, not {count}.")
    reporter, ending, shown = reporter or Reporter(), AnyOf(stop), 0
    topics = [topics] if isinstance(topics, str) else list(topics)

    def show(messages: Sequence[Tapped]) -> None:
        nonlocal shown
        for message in messages[: None if count is None else count - shown]:
            on_message(message)
            shown += 1
        if shown == count:
            ending.set()

    name, found = find_job(job, store)
    reporter.started(name, listens=True)
    if not (remote := remote_jobs(found.path).get(name)):
        _dry_run(job, found, topics, show, reporter, ending)
        return shown
    # The job hangs up on a reader that has stood still for long, as in a pager.
    while remote and not _follow(remote, topics, show, reporter, ending):
        remote = remote_jobs(found.path).get(name)
    if not ending.is_set():
        reporter.notice(f"The job {name!r} has stopped.")
    return shown


def _follow(remote: RemoteJob, topics: list[str], show: Show, reporter: Reporter, stop: Event) -> bool:
    """False if the connection broke."""
    with suppress(Gone), closing(remote.follow("tap", reporter, stop, topics=topics)) as parts:
        for part in parts:
            if isinstance(part, int):
                reporter.warning(f"Passed over {counted(part, 'message')}, which came faster than they are shown.")
            else:
                show(list(map(tapped_from, part)))
            if stop.is_set():
                break
        return True
    return stop.is_set()


def _dry_run(job: JobReference, store: Store, topics: list[str], show: Show, reporter: Reporter, stop: Event) -> None:
    class Showing(Reporter):
        def processed(self, outcome: "Outcome") -> None:
            for messages in describe(outcome, topics):
                if stop.is_set():
                    return
                show(messages)

        def notice(self, text: str) -> None:
            reporter.notice(text)

    loaded = load_job(job)
    reporter.notice(f"No process runs {loaded.name!r} on {store.path}. This is a dry run, which stores nothing.")
    summary = run_job(loaded, store, RunOptions(dry_run=True, workers=1), Showing(), stop)
    if not stop.is_set():
        succeeded(summary)

"""The end of a run or a replay: the sinks finish or are aborted, and the summary says what they still lack."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager

from pointsmith.base.errors import JobError, counted
from pointsmith.engine.commit import Committer
from pointsmith.engine.delivery import Delivery
from pointsmith.engine.loop import Loop

Notes = Callable[[], dict[str, str | None]]


@contextmanager
def ending(loop: Loop, committer: Committer, notes: Notes = dict) -> Iterator[None]:
    """An error in the block goes into the summary. `notes` gives what the last commit saves of the job."""
    try:
        with loop.reporting_errors(), closing(loop):
            yield
    except Exception as error:
        with loop.reporting_errors():
            committer.end(finished=False, notes=dict if isinstance(error, JobError) else notes)
        raise

    def after_sinks() -> dict[str, str | None]:
        loop.report_refusals()
        _report(loop, committer, committer.deliveries.sinks)
        return notes()

    with loop.reporting_errors():
        committer.end(finished=not loop.run.summary.errors, notes=after_sinks)
        loop.report_refusals()
        _report(loop, committer, [committer.deliveries.store])


def _report(loop: Loop, committer: Committer, deliveries: Sequence[Delivery]) -> None:
    backlogs = committer.journal.backlogs()
    for delivery in deliveries:
        backlog = backlogs[delivery.id]
        waiting = (
            f"The journal keeps {counted(backlog.records, 'record')} for it, and the next run delivers them first."
        )
        if delivery.failure:
            with loop.reporting_errors():
                raise delivery.failure
        elif delivery.error:
            loop.run.fail(delivery.error)
        elif backlog.commits and not committer.is_staged:
            tell = loop.run.notice if committer.job.source.listens else loop.run.fail
            tell(f"{delivery.who} was still behind at the stop. {waiting}")
        if delivery.error and backlog.records and not committer.is_load:
            advice = f" If it can never take them: run --reject-waiting {delivery.name}"
            loop.run.notice(f"{delivery.who} is behind. {waiting}{'' if delivery.is_down else advice}")

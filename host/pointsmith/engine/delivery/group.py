"""The deliveries of one session: the store's, and one for each other sink."""

import hashlib
import json
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

from pointsmith.api.sink import Sink
from pointsmith.base.errors import JobError, PointsmithError, counted
from pointsmith.engine.delivery.base import Delivery, DeliveryContext
from pointsmith.engine.delivery.sink import SinkDelivery
from pointsmith.engine.delivery.store import StoreDelivery
from pointsmith.engine.refusals import refuse_all
from pointsmith.engine.staging import SinkFiles, StagedFileLost
from pointsmith.journal.commits import Commit
from pointsmith.journal.journal import Journal
from pointsmith.journal.rejects import Rejected
from pointsmith.journal.sinks import STORE


class Deliveries:
    def __init__(self, context: DeliveryContext) -> None:
        """Starts them."""
        self.session, self._context, self._journal = context.session, context, context.journal
        self.store_sink, self.for_listener = context.store_sink, context.job.source.listens
        job, journal = context.job, context.journal
        sinks = {name: sink for name, sink in job.sinks.items() if name != self.store_sink}
        self.ids = journal.sinks.register({name: _fingerprint(sink, journal) for name, sink in sinks.items()})
        """Of the sinks other than the store, by name."""
        self.store = StoreDelivery(context)
        self.sinks = [SinkDelivery(context, self.ids[name], name, sink) for name, sink in sinks.items()]
        self.all: list[Delivery] = [*self.sinks, self.store]
        self._settle_backlogs()
        for delivery in self.all:
            delivery.start()

    def oldest_pending(self) -> int | None:
        """The number of the first commit that the store or one of the job's sinks lacks."""
        return self._journal.oldest_pending([STORE, *self.ids.values()])

    def raise_failure(self, *, outages: bool) -> None:
        """Of a sink that has given up. One that was only down counts if `outages` do."""
        for delivery in self.all:
            if delivery.failure and (outages or not delivery.is_down):
                raise delivery.failure

    def claim_refusals(self, author: str) -> None:
        """From now on, those of that author's commits are kept for it alone."""
        self._context.refused[author] = deque()

    def refusals(self, author: str) -> Iterator[Rejected]:
        """The rejects for what the sinks have refused since the last call."""
        waiting = self._context.refused_of(author)
        while waiting:
            yield waiting.popleft()

    def close(self, deliveries: Sequence[Delivery] | None = None) -> None:
        """Each ends after the commit that it is sending. A sink that has not finished is aborted."""
        for delivery in self.all if deliveries is None else deliveries:
            delivery.ask_to_close()
        for delivery in self.all if deliveries is None else deliveries:
            delivery.join()

    def _settle_backlogs(self) -> None:
        """Deals with those that are to become rejects, and tells of those that no sink will take."""
        context, backlogs = self._context, self._journal.backlogs()
        known = {backlog.name or self.store_sink for backlog in backlogs.values()}
        if unknown := context.reject_waiting - known:
            raise JobError(f"--reject-waiting: the job has no sink {min(unknown)!r}, and nothing waits for one.")
        for sink, backlog in backlogs.items():
            if sink != STORE and backlog.name in context.reject_waiting:
                self._reject_backlog(sink, backlog.name)
            elif sink not in (STORE, *self.ids.values()) and backlog.commits:
                context.reporter.warning(
                    f"The journal keeps {counted(backlog.records, 'record')} for the sink {backlog.name!r}, which the "
                    f"job no longer has. Add it again, or turn them into rejects: run --reject-waiting {backlog.name}"
                )

    def _reject_backlog(self, sink: int, name: str) -> None:
        context, lost = self._context, 0
        files = SinkFiles.of(self._journal, sink, name, context.job.sinks.get(name))
        # One at a time, so that a staging file which is lost costs only its own commit.
        while number := self._journal.oldest_pending([sink]):
            commits, refused = self._journal.next_for(sink, number), []
            if commits[0].replaced:
                context.reporter.warning(
                    f"A --reprocess was waiting for the sink {name!r}, which does not get its new records. "
                    "Run the --reprocess again once the sink works."
                )
            try:
                refused = files.rejects(refuse_all(context.job.route(name).select(files.records(commits))), commits)
            except StagedFileLost:
                lost += commits[0].record_count
            checkpoint = self._journal.sinks.attempt(sink).checkpoint
            self._journal.delivered(sink, number, checkpoint, Commit(rejects=refused))
            context.refused[None].extend(refused)
        if lost:
            raise PointsmithError(
                f"{counted(lost, 'record')} for the sink {name!r} could not become rejects, as files that a "
                "cluster staged are gone. They wait no longer. To load them again, run the job with --full-refresh."
            )


def _fingerprint(sink: Sink[Any], journal: Journal) -> str:
    """Enough to tell a job's sinks apart, and too short to give a secret away."""

    def plain(value: Any) -> str:
        return str(value.get_secret_value() if hasattr(value, "get_secret_value") else value)

    text = json.dumps(
        [journal.fact("id"), type(sink).__name__, sink.settings.model_dump(warnings=False)], default=plain
    )
    return hashlib.sha256(text.encode()).hexdigest()[:5]

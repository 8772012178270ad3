"""A job's latest past messages, for a person to choose from."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice, takewhile
from threading import Event

from pointsmith.api.message import Batch
from pointsmith.engine.history.past import Past, PastBatch
from pointsmith.engine.report import Reporter
from pointsmith.jobs.job import Processing
from pointsmith.journal.journal import Journal
from pointsmith.journal.messages import without_credentials
from pointsmith.store.database import Store


@dataclass(frozen=True)
class Search:
    count: int
    containing: str
    until: int | None

    def among(self, batches: Iterable[Batch], stop: Event, *, backwards: bool = False) -> Iterator[Batch]:
        text = self.containing.encode(errors="replace")
        for batch in takewhile(lambda _: not stop.is_set(), batches):
            for index in range(len(batch))[:: -1 if backwards else 1]:
                is_in_time = self.until is None or batch.times[index] <= self.until
                if is_in_time and (self.containing in batch.topic or text in bytes(batch.payloads[index])):
                    yield batch.slice(index, index + 1)


def latest(job: Processing, store: Store, journal: Journal, search: Search, stop: Event) -> list[Batch]:
    """Newest first, a batch each. A stop gives what was found until then."""
    periods = journal.history.periods()
    if periods and all(period.keeps_messages for period in periods):
        return list(islice(search.among(journal.history.newest(), stop, backwards=True), search.count))
    since = None if search.containing or search.until is not None else _start_of_last(journal, search.count)
    past = Past(job, store, journal, since, with_state=False)
    batches = (each.batch for each in past.batches(Reporter(), stop) if isinstance(each, PastBatch))
    return list(map(without_credentials, reversed(deque(search.among(batches, stop), search.count))))


def _start_of_last(journal: Journal, count: int) -> int | None:
    """A source reads only forwards, so it starts as late as still gives that many messages."""
    for extent in sorted(journal.history.extents(), key=lambda extent: -extent.earliest):
        if (count := count - extent.count) <= 0:
            start = extent.earliest - count if extent.clocked else extent.earliest
            return start if start >= journal.history.start else None
    return None

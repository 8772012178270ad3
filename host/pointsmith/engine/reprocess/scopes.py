"""The messages that run again: a range of history, or all that a source can rewind."""

import json
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from threading import Event
from typing import Any

from pointsmith.api.message import Batch
from pointsmith.api.settings import Settings
from pointsmith.api.sink import Replacement
from pointsmith.api.source import Run, Source
from pointsmith.base.errors import JobError, PointsmithError
from pointsmith.base.times import iso, to_datetime
from pointsmith.engine.arrivals import Arrivals
from pointsmith.engine.history.past import Extents, Past, PastBatch, clocked_times, no_journal
from pointsmith.engine.history.recorder import snapshot
from pointsmith.engine.report import Reporter
from pointsmith.engine.ticks import end_of_run, tick
from pointsmith.engine.transforms import going_back
from pointsmith.jobs.job import Job
from pointsmith.journal import memory
from pointsmith.journal.history import Period, Rewrite
from pointsmith.journal.journal import Journal
from pointsmith.journal.memory import Memory
from pointsmith.store.database import Store

_WHOLE = range(Replacement.END)


class Scope(ABC):
    job: Job
    """With the source that gives the messages."""
    is_rewound: bool
    """Whether that is the job's own, which then moves its positions as in any run."""
    arrivals: Arrivals | None = None
    arrived: tuple[int, int] | None = None
    """The first and last arrival of the messages that have no stream."""

    @abstractmethod
    def begin(self, saved: Memory, run: Run) -> None:
        """Takes the job's memory back to where the messages start."""

    @abstractmethod
    def replacement(self) -> Replacement:
        """Before the messages are read, it may cover a few more than it does afterwards."""

    @abstractmethod
    def rewrite(self) -> Rewrite:
        """Of history, after the messages are read."""

    def last_tick(self, usual: Batch, latest: int) -> Batch:
        """The one after the messages. `usual` ends a finite run, and `latest` is the time of the job's last."""
        return usual

    def _has_ticks(self, saved: Memory) -> bool:
        """Whether the journal's own stream has records that time caused, or will have."""
        return self.job.acts_on_time or memory.LAST_TICK in saved[memory.JOB]


def rewinds(job: Job, since: int | None) -> bool:
    """Rewinding needs no history, and follows a change in how the source cuts its input into messages."""
    return since is None and not (job.history or job.source.listens or type(job.source).rewind is Source.rewind)


def scope_of(
    job: Job, store: Store, journal: Journal | None, since: int | None, reporter: Reporter, stop: Event
) -> Scope:
    job = replace(job, in_the_past=job.context.fixed_time is None)
    if rewinds(job, since):
        return _Rewound(job, journal)
    if journal is None:
        raise no_journal(store)
    return _Range(job, Past(job, store, journal, since, with_state=job.keeps_state), journal, reporter, stop)


class _Rewound(Scope):
    is_rewound = True

    def __init__(self, job: Job, journal: Journal | None) -> None:
        self.job = job
        self._extents = journal.history.extents() if journal else []
        self._periods = journal.history.periods() if journal else []
        self.arrivals = _FirstArrivals(job, Extents(self._extents))
        self._streams: set[str] = set()
        self._journal = journal
        self._ticks: dict[str, range] = {}

    def begin(self, saved: Memory, run: Run) -> None:
        self._streams = set(self.job.source.rewind(run))
        gone = [json.loads(text) for stream, text in saved[memory.STATE_SOURCE].items() if stream not in self._streams]
        if gone and self.job.keeps_state:
            more = f" and {len(gone) - 1:,} more" if len(gone) > 1 else ""
            raise PointsmithError(
                f"--reprocess starts from empty state, but the job's state came from input that is gone or rewritten "
                f"({gone[0]}{more}). Put it back, add a later --since, or start afresh with --full-refresh."
            )
        if self._journal and self._has_ticks(saved):
            self._ticks = {self._journal.stream: _WHOLE[int(saved[memory.JOB].get(memory.ONLY_TICKS_FROM, 0)) :]}
        saved |= {kind: {} for kind in (*memory.COMPUTED, memory.STATE_SOURCE)}

    def replacement(self) -> Replacement:
        return Replacement(dict.fromkeys(self._streams, _WHOLE) | self._ticks, is_latest=False)

    def rewrite(self) -> Rewrite:
        return Rewrite(
            revision=self.job.saved_as.id,
            files=self.job.saved_as.pack(),
            removed=[extent.id or 0 for extent in self._extents if extent.stream in self._streams],
            snapshots=dict.fromkeys((period.id or 0 for period in self._periods if self.job.keeps_state), None),
        )


class _FirstArrivals(Arrivals):
    """A message that history knows keeps its arrival time, which a reading with no time of its own has."""

    def __init__(self, job: Job, extents: Extents) -> None:
        super().__init__(job.context.now)
        self._extents = extents

    def times(self, batch: Batch) -> Sequence[int]:
        times = super().times(batch)
        for extent, start, stop in self._extents.cut(batch.stream, batch.sequences):
            if extent.clocked and not batch.times:
                known = clocked_times(extent, batch.sequences[start:stop])
                times = known if len(known) == len(batch) else [*times[:start], *known, *times[stop:]]
        return times


class _Range(Scope):
    is_rewound = False

    def __init__(self, job: Job, past: Past, journal: Journal, reporter: Reporter, stop: Event) -> None:
        self.job = replace(job, source=_Given(job, self))
        self._past, self._own_stream = past, journal.stream
        self._reporter, self._stop = reporter, stop
        self._saved = memory.empty()
        self._snapshots: dict[int, bytes | None] = {period.id or 0: None for period in past.periods[1:]}
        self._is_read = False
        self._listens = job.source.listens

    def begin(self, saved: Memory, run: Run) -> None:
        self._saved = saved
        if self.job.keeps_state and self._past.periods:
            saved |= going_back(saved, self._past.state)

    def batches(self, run: Run) -> Iterator[Batch | None]:
        past, done = self._past, 0
        for each in past.batches(self._reporter, self._stop):
            if isinstance(each, PastBatch):
                done += len(each.batch)
                run.progress(done, past.total)
                if each.first_sequence is not None:
                    times = [*each.batch.times, *(self.arrived or ())]
                    self.arrived = min(times), max(times)
                yield replace(each.batch, receipt=each)
                continue
            if isinstance(each, Period) and self.job.keeps_state and each.snapshot_size and each.id in self._snapshots:
                run.commit()
                self._snapshots[each.id or 0] = snapshot(self.job, self._saved)
            yield None
        yield None  # A stop is then seen as one, and not as the end.
        self._is_read = True
        self._check_and_tell(run)

    def replacement(self) -> Replacement:
        past = self._past
        ranges: dict[str, range] = {}
        for extent in past.given.values() if self._is_read else past.extents:
            known = ranges.get(extent.stream, range(extent.first, extent.last + 1))
            ranges[extent.stream] = range(min(known.start, extent.first), max(known.stop, extent.last + 1))
        if past.periods and self._has_ticks(self._saved):
            own = ranges.get(self._own_stream, _WHOLE[-1:])
            ranges[self._own_stream] = _WHOLE[min(own.start, self._first_tick()) :]
        return Replacement(ranges, is_latest=True)

    def last_tick(self, usual: Batch, latest: int) -> Batch:
        """Not the present, since newer messages may be waiting. A listener's windows stay open."""
        return tick(latest, end=None if self._listens or not self._past.periods else end_of_run(usual))

    def _first_tick(self) -> int:
        """The sequence from which ticks are in the range: that of its first period that is not cut."""
        past = self._past
        is_whole = past.since is None or (self.job.keeps_state and past.periods[0].changes_state)
        starts = (period.next_sequence for period in past.periods[0 if is_whole else 1 :])
        return next(starts, int(self._saved[memory.JOB].get(memory.NEXT_SEQUENCE, 0)))

    def rewrite(self) -> Rewrite:
        past, revision = self._past, self.job.saved_as
        rewrite = Rewrite(revision=revision.id, files=revision.pack())
        for extent in past.extents:
            if given := past.given.get(extent.id):
                rewrite.removed.append(extent.id or 0)
                rewrite.added.append(replace(given, revision=revision.id))
                if given.first > extent.first:
                    count, latest = extent.count - given.count, min(extent.latest, given.earliest - 1)
                    rewrite.added.append(replace(extent, last=given.first - 1, count=count, latest=latest))
        if self.job.keeps_state:
            rewrite.snapshots, rewrite.changed_state = self._snapshots, [period.id or 0 for period in past.periods]
        return rewrite

    def _check_and_tell(self, run: Run) -> None:
        past = self._past
        if past.has_others:
            raise JobError(
                "Another host has processed some of that range's messages, and this one would replace their "
                "records too. Nothing was changed. Use a later --since, or --full-refresh with the others stopped."
            )
        for notice in past.notices():
            run.notice(notice)
        start = min((extent.earliest for extent in past.given.values()), default=None)
        if start is not None and past.since is not None and start < past.since and self.job.keeps_state:
            run.notice(f"The job has state, so this starts at its saved state of {iso(to_datetime(start))}.")


class _Given(Source[Settings]):
    max_rejects = sys.maxsize
    """They were counted when they first came, over many runs."""

    def __init__(self, job: Job, scope: _Range) -> None:
        super().__init__(Settings(), job.context)
        source: Source[Any] = job.source
        self.overlaps, self.uses_inbox, self._scope = source.overlaps, source.uses_inbox, scope

    def read(self, run: Run) -> Iterator[Batch | None]:
        return self._scope.batches(run)

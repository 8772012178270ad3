"""A job's past messages from some time on: from history's blocks, or else read again from their source."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import chain, groupby, pairwise
from threading import Event
from typing import Any

from pointsmith.api.message import Batch
from pointsmith.api.sink import Replacement
from pointsmith.api.source import Source
from pointsmith.base.errors import JobError, PointsmithError, counted
from pointsmith.base.times import iso, to_datetime
from pointsmith.engine.health import Health
from pointsmith.engine.report import Reporter, Summary
from pointsmith.engine.source_run import SourceRun
from pointsmith.jobs.job import Processing
from pointsmith.jobs.loader import new_source
from pointsmith.journal import memory
from pointsmith.journal.history import UNKNOWN_PAST, Extent, Period
from pointsmith.journal.journal import Journal
from pointsmith.journal.memory import Memory, Positions
from pointsmith.store import records
from pointsmith.store.database import Store


@dataclass(frozen=True)
class PastBatch:
    """Messages of one extent, with their arrival times."""

    batch: Batch
    extent: Extent
    first_sequence: int | None
    """In the journal's stream, for a batch that has none of its own."""

    @property
    def sequences(self) -> Sequence[int]:
        first = self.first_sequence
        return self.batch.sequences if first is None else range(first, first + len(self.batch))

    def count_before(self, time: int) -> int:
        """The messages before its first one that arrived at that time or later."""
        return next((index for index, arrival in enumerate(self.batch.times) if arrival >= time), len(self.batch))

    def after(self, count: int) -> "PastBatch":
        first = None if self.first_sequence is None else self.first_sequence + count
        return PastBatch(self.batch.slice(count, len(self.batch)), self.extent, first) if count else self


class Extents:
    """Finds the one that a message is in."""

    def __init__(self, extents: Sequence[Extent]) -> None:
        self.by_stream: dict[str, list[Extent]] = defaultdict(list)
        for extent in sorted(extents, key=lambda extent: extent.first):
            self.by_stream[extent.stream].append(extent)

    def cut(self, stream: str, sequences: Sequence[int]) -> Iterator[tuple[Extent, int, int]]:
        """For each extent that has some of these sequences: where they start and stop among them."""
        extents = self.by_stream.get(stream, ())
        at = max(bisect_right(extents, sequences[0], key=lambda extent: extent.first) - 1, 0) if sequences else 0
        while sequences and at < len(extents) and (extent := extents[at]).first <= sequences[-1]:
            start, stop = bisect_right(sequences, extent.first - 1), bisect_right(sequences, extent.last)
            if start < stop:
                yield extent, start, stop
            at += 1


def ranges_of(extents: Iterable[Extent]) -> dict[str, range]:
    """By stream, from their first sequence to their last."""
    ranges: dict[str, range] = {}
    for extent in extents:
        known = ranges.get(extent.stream, range(extent.first, extent.last + 1))
        ranges[extent.stream] = range(min(known.start, extent.first), max(known.stop, extent.last + 1))
    return ranges


class _Partitions:
    """Streams with time stamps of their own are read again in turns, so the clock must wait for the one behind."""

    def __init__(self, extents: Sequence[Extent]) -> None:
        by_stream = Extents([extent for extent in extents if not extent.clocked]).by_stream
        self._reached = {stream: some[0].earliest for stream, some in by_stream.items()}
        self._following = {one.id: later.earliest for some in by_stream.values() for one, later in pairwise(some)}

    def set_watermark(self, batch: Batch, extent: Extent) -> None:
        if self._reached.pop(extent.stream, None) is None:
            return
        if batch.watermark is None:
            batch.watermark = min(self._reached.values(), default=None)
        if batch.sequences[-1] < extent.last:
            self._reached[extent.stream] = batch.times[-1]
        elif extent.id in self._following:
            self._reached[extent.stream] = self._following[extent.id]


def clocked_times(extent: Extent, sequences: Sequence[int]) -> range:
    first = extent.earliest + min(sequences[0] - extent.first, extent.count - 1)
    return range(first, first + len(sequences))


class Past:
    """Raises JobError if history does not go back that far. With no `since`, it starts as early as it can."""

    def __init__(self, job: Processing, store: Store, journal: Journal, since: int | None, *, with_state: bool) -> None:
        self._job, self._store, self._journal, self.since = job, store, journal, since
        self._with_state = with_state
        with journal.database.reading():
            periods, extents = journal.history.periods(), journal.history.extents()
            fetched = journal.memory([memory.FETCHED])
            known_from = journal.history.start
            self.periods, self.extents = self._choose(periods, extents, known_from)
            state = journal.history.state(self.periods[0]) if self.periods and with_state else None
        self.state: Memory = {kind: {} for kind in memory.COMPUTED} | (state or {}) | fetched
        """What the job had before these messages."""
        if job.reads_points and self.periods and not self.state[memory.LAST_POINT]:
            self._recall_points()
        self.misses_start = since is None and (bool(known_from) or len(self.extents) < len(extents))
        """Whether all was asked for, and the job has had earlier messages than these."""
        self.total = sum(extent.count for extent in self.extents)
        self.given: dict[int | None, Extent] = {}
        """By id, the part of each extent that has been given."""
        self.gone = 0
        """After the last batch: how many messages their source no longer has."""
        self.has_others = False
        """Whether the source has messages among these that the job did not process, as another host did."""
        self._found: Counter[int | None] = Counter()
        self._first_found: dict[int | None, tuple[int, int]] = {}
        self._started: set[str] = set()
        self._partitions = _Partitions([each for each in self.extents if each.stream != journal.stream and with_state])

    def batches(self, reporter: Reporter, stop: Event) -> Iterator[PastBatch | Period | None]:
        """In order. A period is given before its messages, unless they come among another's. None while it waits."""
        by_period: dict[int | None, list[Extent]] = defaultdict(list)
        for extent in self.extents:
            by_period[extent.period].append(extent)
        # Reading a source that cannot seek once for each period would take quadratic time.
        seeks = self._with_state and self._job.sample_source.source_class.read_past is not Source.read_past
        for _, alike in groupby(self.periods, lambda period: period.id if period.keeps_messages or seeks else None):
            periods = list(alike)
            yield periods[0]
            extents = Extents([extent for period in periods for extent in by_period[period.id]])
            if periods[0].keeps_messages:
                found: Iterator[tuple[Batch, int | None] | None] = self._journal.history.messages(periods[0])
            else:
                found = self._from_source(extents, reporter, stop)
            for each in found:
                yield from self._in_range(extents, *each) if each else [None]
        if not stop.is_set():
            self._check_found()

    def notices(self) -> Iterator[str]:
        """After the last batch: how the range differs from the one that was asked for."""
        start = min((extent.earliest for extent in self.given.values()), default=None)
        if start is None:
            yield "History has no message in that range."
        elif self.misses_start:
            yield f"This starts at {iso(to_datetime(start))}, since history goes back no further."
        if self.gone:
            yield f"This leaves out {counted(self.gone, 'message')} that the source no longer has."

    def _recall_points(self) -> None:
        """A script that starts to use ReadPoint finds the points that were stored before these messages."""
        with self._store.reading() as connection:
            points = records.last_points(connection, self._job.name, Replacement(ranges_of(self.extents), True))
        self.state[memory.LAST_POINT] = points
        self.periods[0].changes_state = True  # These are of the period's start, so the range cannot start later.

    def _choose(
        self, periods: list[Period], extents: list[Extent], known_from: int
    ) -> tuple[list[Period], list[Extent]]:
        since, job = self.since, self._job
        if not (job.history or job.source_reads_past):
            raise JobError(
                "This job keeps no history, and its source cannot read its messages again. "
                "To keep them from now on, add `history: 7d` to the job."
            )
        if since is not None and since < known_from:
            raise _not_covered(None if known_from == UNKNOWN_PAST else known_from)
        if since is not None:
            wanted = (extent.period or 0 for extent in extents if extent.latest >= since)
            if (first := min(wanted, default=None)) is None:
                return [], []
            start = next(number for number, period in enumerate(periods) if period.id == first)
        with_state = [number for number, period in enumerate(periods) if period.snapshot_size]
        if not self._with_state:
            start = 0 if since is None else start
        elif since is None:
            start = min(with_state, default=len(periods))
        elif earlier := [number for number in with_state if number <= start]:
            start = earlier[-1]
        else:
            raise _not_covered(_first_with_state(periods, extents, 0), "has no saved state from that early")
        ids = {period.id for period in periods[start:]}
        extents = [extent for extent in extents if extent.period in ids]
        if since is not None and not self._with_state:
            # A stream's times need not rise, and what follows its first message in range is in range too.
            firsts: dict[str, int] = {}
            for extent in extents:
                if extent.latest >= since:
                    firsts[extent.stream] = min(extent.first, firsts.get(extent.stream, extent.first))
            extents = [extent for extent in extents if extent.first >= firsts.get(extent.stream, extent.last + 1)]
        return periods[start:], extents

    def _may_cut(self, extent: Extent) -> bool:
        """Whether the range may start inside it. With state, that needs a period in which the state stood still."""
        first = self.periods[0]
        return self.since is not None and not (self._with_state and (extent.period != first.id or first.changes_state))

    def _in_range(self, extents: Extents, batch: Batch, first: int | None) -> Iterator[PastBatch]:
        stream = batch.stream or self._journal.stream
        sequences = batch.sequences if first is None else range(first, first + len(batch))
        for extent, start, stop in extents.cut(stream, sequences):
            part = batch.slice(start, stop) if stop - start < len(batch) else batch
            if extent.clocked or not part.times:
                part.times = clocked_times(extent, part.sequences)
            self._partitions.set_watermark(part, extent)
            self._found[extent.id] += len(part)
            self._first_found.setdefault(extent.id, (sequences[start], part.times[0]))
            past = PastBatch(part, extent, None if first is None else first + start)
            if stream not in self._started and self._may_cut(extent):
                if (early := past.count_before(self.since or 0)) == len(part):
                    continue
                past = past.after(early)
            self._started.add(stream)
            if given := self.given.get(extent.id):
                given.count += len(past.batch)
            else:
                place = {"first": past.sequences[0], "count": len(past.batch)}
                earliest = past.batch.times[0] if past.sequences[0] > extent.first else extent.earliest
                self.given[extent.id] = replace(extent, **place, earliest=earliest)  # type: ignore[arg-type]
            yield past

    def _check_found(self) -> None:
        """A stream may have lost its start, where that was not asked for. Nothing else may be missing."""
        lost_until: int | None = None
        whole_so_far: set[str] = set()
        for extent in self.extents:
            missing = extent.count - self._found[extent.id]
            self.has_others |= missing < 0
            sequence, time = self._first_found.get(extent.id, (extent.last + 1, extent.latest + 1))
            is_start = extent.stream not in whole_so_far and missing <= sequence - extent.first
            if self._found[extent.id]:
                whole_so_far.add(extent.stream)
            if missing <= 0 or (is_start and self._may_cut(extent) and time <= (self.since or 0)):
                continue
            self.gone += missing
            if not is_start or self._with_state or self.since is not None:
                lost_until = max(lost_until or 0, time if is_start else extent.latest + 1)
        if lost_until is not None:
            raise self._lost(lost_until)

    def _lost(self, until: int) -> JobError:
        if self._with_state:
            oldest = _first_with_state(self.periods, self.extents, until)
        else:
            oldest = until if any(extent.latest >= until for extent in self.extents) else None
        return _not_covered(oldest, f"cannot read {counted(self.gone, 'message')} of that range again")

    def _from_source(self, extents: Extents, reporter: Reporter, stop: Event) -> Iterator[tuple[Batch, None] | None]:
        job = self._job
        wanted = ranges_of(chain.from_iterable(extents.by_stream.values()))
        wanted.pop(self._journal.stream, None)
        if not (wanted and job.source_reads_past):
            return
        positions = Positions(self._journal.memory([memory.POSITION])[memory.POSITION])
        quiet: dict[str, Any] = {"reporter": Reporter(), "summary": Summary(), "health": Health(), "commit": bool}
        run = SourceRun(job=job, store=self._store, positions=positions, dry=True, **quiet)
        with closing(new_source(job)) as source:
            for batch in source.read_past(run, wanted):
                if stop.is_set():
                    return
                if batch is not None and (span := wanted.get(batch.stream)):
                    inside = bisect_left(batch.sequences, span.stop) - bisect_left(batch.sequences, span.start)
                    known = sum(stop - start for _, start, stop in extents.cut(batch.stream, batch.sequences))
                    self.has_others |= inside > known
                yield None if batch is None else (batch, None)
        if run.summary.errors:
            raise PointsmithError(run.summary.errors[0])


def _first_with_state(periods: list[Period], extents: list[Extent], after: int) -> int | None:
    """The first arrival, from that time on, that begins a period whose state is saved."""
    earliest: dict[int | None, int] = {}
    for extent in extents:
        earliest[extent.period] = min(extent.earliest, earliest.get(extent.period, extent.earliest))
    starts = (earliest[period.id] for period in periods if period.snapshot_size and period.id in earliest)
    return min((time for time in starts if time >= after), default=None)


def no_journal(store: Store) -> JobError:
    return JobError(f"The job has no history beside the store {store.path}. Run it first, or name its --store.")


def _not_covered(oldest: int | None, problem: str = "does not go back that far") -> JobError:
    if oldest is None:
        return JobError(f"The job's history {problem}, and has no later range that it can run. Nothing was changed.")
    time = iso(to_datetime(oldest))
    return JobError(f"The job's history {problem}. Nothing was changed. The oldest time that it has is {time}.")

"""Decides what each commit adds to a job's history, and what leaves it."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import accumulate, pairwise

from pointsmith.api.message import Batch
from pointsmith.base.times import clock
from pointsmith.engine.tasks import Outcome, Span, spans_of
from pointsmith.engine.ticks import is_tick
from pointsmith.jobs.job import Job
from pointsmith.journal import memory
from pointsmith.journal.blocks import pack_block, shortened
from pointsmith.journal.history import UNKNOWN_PAST, Addition, Extent, Period, pack_state
from pointsmith.journal.journal import Journal
from pointsmith.journal.memory import Memory
from pointsmith.journal.messages import pack_messages, without_credentials

_LONGEST_PERIOD, _PERIODS_IN_AGE = 3600.0, 24
_SMALL_SNAPSHOT = 2**18
"""A larger state is saved once in `_PERIODS_IN_AGE` periods."""
_SNAPSHOT_DAYS = 30
"""For messages that their source keeps. Where history holds them, a state lasts as long as they do."""
_SHARE, _INDEX_SHARE, _PERIOD_SHARE, _SNAPSHOT_SHARE = 1 / 2, 1 / 16, 1 / 32, 1 / 8
"""Of `journal.size`: for history, for one that holds no messages, for one period's, and for one state."""


class Recorder:
    def __init__(self, job: Job, journal: Journal) -> None:
        self._job, self._history, self._stream = job, journal.history, journal.stream
        self.staged = False
        """Whether what it adds counts only once a load is swapped in."""
        self.keeps_messages = job.history > 0
        self.is_on = self.keeps_messages or job.source_reads_past
        self._seconds = min(_LONGEST_PERIOD, max(job.history / _PERIODS_IN_AGE, 1) if job.history else math.inf)
        self._period: Period | None = None
        self._room = 0.0
        self._next_trim = 0.0
        if not self.is_on and self._history.start != UNKNOWN_PAST:
            with journal.database.writing() as connection:
                self._history.clear(connection, had_messages=True)

    def addition(
        self, outcomes: Sequence[Outcome], packed: bytes | memoryview, before: Memory, *, with_messages: bool
    ) -> Addition | None:
        """`packed` holds their messages, if it is not empty. `before` is the job's memory without them."""
        spans = _without_ticks(outcomes) if with_messages else []
        changes_state = any(outcome.state.get(kind) for outcome in outcomes for kind in memory.COMPUTED)
        if not (self.is_on and (spans or changes_state)):
            return None
        extents = _extents(spans, self._stream, self._job.saved_as.id, are_kept=self.keeps_messages)
        addition = self._in_period(before, anew=self.keeps_messages and any(map(self._comes_again, extents)))
        addition.changes_state, addition.extents = changes_state, extents
        if self.keeps_messages and spans:
            if not packed or any(is_tick(span.batch) or _has_credentials(span.batch) for span in spans_of(outcomes)):
                packed = pack_messages(list(map(_as_kept, spans)))
            starts = ((span.sequence(span.start), len(span)) for span in spans if not span.batch.stream)
            addition.block = pack_block(packed, shortened(starts))
            self._room -= len(addition.block[0])
        return addition

    def extents(self, outcomes: Sequence[Outcome]) -> list[Extent]:
        return _extents(_without_ticks(outcomes), self._stream, self._job.saved_as.id, are_kept=self.keeps_messages)

    def new_period(self, before: Memory, *, with_snapshot: bool) -> Addition:
        now = clock()
        self._room, self._next_trim = self._job.settings.journal.size * _PERIOD_SHARE, 0.0
        self._period = Period(
            started=now,
            until=now + round(self._seconds * 1e6),
            revision=self._job.saved_as.id,
            keeps_messages=self.keeps_messages,
            next_sequence=int(before[memory.JOB].get(memory.NEXT_SEQUENCE, 0)),
            staged=self.staged,
        )
        saved = snapshot(self._job, before) if with_snapshot else None
        return Addition(period=self._period, snapshot=saved, files=self._files)

    def trim(self) -> None:
        """By age and by size. It may be called often."""
        if not self.is_on or time.monotonic() < self._next_trim:
            return
        self._next_trim = time.monotonic() + self._seconds
        periods, now = self._history.periods(), clock()
        sizes, size = self._history.sizes(), self._job.settings.journal.size
        limit = size * (_SHARE if self.keeps_messages or self._job.keeps_state else _INDEX_SHARE)
        totals = accumulate(sizes[period.id or 0] for period in reversed(periods))
        count = max(sum(total > limit for total in totals), self._expired(periods, now))
        if count:
            self._history.drop_through(periods[count - 1].id or 0)
        before = now - _SNAPSHOT_DAYS * 86_400 * 10**6
        self._history.drop_snapshots(
            period.id
            for period in periods[count + 1 :]
            if period.changes_state and period.snapshot_size and not period.keeps_messages and period.until < before
        )

    def _expired(self, periods: list[Period], now: int) -> int:
        """How many go by their age. The oldest that stays should have its state, so a few more may wait for one."""
        age = self._job.history * 1e6

        def older_than(span: float) -> int:
            is_old = (period.keeps_messages and (not age or period.until < now - span) for period in periods)
            return max((number for number, old in enumerate(is_old, 1) if old), default=0)

        most = older_than(age)
        least = older_than(age + 2e6 * _PERIODS_IN_AGE * self._seconds)
        ends = (count for count in range(most, least - 1, -1) if count == len(periods) or periods[count].snapshot_size)
        return next(ends, most)

    def _comes_again(self, extent: Extent) -> bool:
        """One period's blocks must not hold a sequence twice."""
        latest = extent.stream != self._stream and self._history.latest(extent.stream, staged=self.staged)
        return bool(latest and latest.last >= extent.first)

    def _in_period(self, before: Memory, *, anew: bool) -> Addition:
        now, revision, size = clock(), self._job.saved_as.id, self._job.settings.journal.size
        if not (self._period and self._period.staged == self.staged) and (
            latest := self._history.periods(staged=self.staged, newest=1)
        ):
            self._period = latest[0]
            self._room = size * _PERIOD_SHARE - self._history.sizes()[latest[0].id or 0]
        last = self._period
        is_same = last and (last.revision, last.keeps_messages, last.staged) == (
            revision,
            self.keeps_messages,
            self.staged,
        )
        if last and last.id and is_same and last.started <= now < last.until and self._room > 0 and not anew:
            return Addition(period=last, files=self._files)
        recent = self._history.periods(staged=self.staged, newest=_PERIODS_IN_AGE)
        saved = next((period.snapshot_size for period in reversed(recent) if period.snapshot_size), 0)
        return self.new_period(before, with_snapshot=saved <= _SMALL_SNAPSHOT or not is_same)

    @cached_property
    def _files(self) -> bytes:
        return self._job.saved_as.pack()


def snapshot(job: Job, saved: Memory) -> bytes | None:
    """None for a state that would crowd out the messages."""
    packed = pack_state({kind: saved[kind] for kind in memory.COMPUTED})
    return packed if len(packed) <= job.settings.journal.size * _SNAPSHOT_SHARE else None


def _without_ticks(outcomes: Sequence[Outcome]) -> list[Span]:
    """When messages run again, their arrivals fire what the ticks between them did."""
    return [span for span in spans_of(outcomes) if not is_tick(span.batch)]


def _as_kept(span: Span) -> Batch:
    batch = span.batch
    is_as_it_came = span.times is batch.times and len(span) == len(batch) and not _has_credentials(batch)
    return batch if is_as_it_came else without_credentials(span.messages())


def _extents(spans: Sequence[Span], own_stream: str, revision: str, *, are_kept: bool) -> list[Extent]:
    found: list[Extent] = []
    latest: dict[str, Extent] = {}
    for run in _runs(spans):
        batch = run[0].batch
        stream, clocked = batch.stream or own_stream, bool(batch.stream) and not (batch.times or are_kept)
        for part in ([span] for span in _unbroken(run[0])) if clocked else (run,):
            first, last = part[0], part[-1]
            times = first.times[first.start : first.stop] if clocked else _times(part)
            extent = Extent(
                stream=stream,
                first=first.sequence(first.start),
                last=last.sequence(last.stop - 1),
                count=len(times),
                earliest=times[0] if clocked else min(times),
                latest=times[-1] if clocked else max(times),
                clocked=clocked,
                revision=revision,
            )
            if not (stream in latest and latest[stream].takes(extent)):
                found.append(extent)
                latest[stream] = extent
    return found


def _runs(spans: Sequence[Span]) -> list[list[Span]]:
    """Joins neighbours in the journal's own stream, since MQTT gives a span for nearly every message."""
    runs: list[list[Span]] = []
    following = math.inf
    for span in spans:
        first = None if span.batch.stream else span.first_sequence
        if first is not None and first + span.start >= following:
            runs[-1].append(span)
        else:
            runs.append([span])
        following = math.inf if first is None else first + span.stop
    return runs


def _times(spans: Sequence[Span]) -> list[int]:
    return [each for span in spans for each in span.times[span.start : span.stop]]


def _unbroken(span: Span) -> Iterator[Span]:
    """Its parts whose arrival times are a microsecond apart."""
    times = span.times
    inside = () if isinstance(times, range) else range(span.start + 1, span.stop)
    breaks = [index for index in inside if times[index] != times[index - 1] + 1]
    for start, stop in pairwise([span.start, *breaks, span.stop]):
        yield replace(span, start=start, stop=stop) if breaks else span


def _has_credentials(batch: Batch) -> bool:
    return bool(batch.params) or any(batch.headers)

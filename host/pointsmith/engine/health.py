"""What is known of a job only while a process runs it. Each field has one writer, and anyone may read."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from pointsmith.journal.rejects import Rejected


@dataclass
class Streak:
    """The messages, or records, that have failed since one last passed."""

    length: int = 0
    last_passed: float | None = None
    """On the monotonic clock."""
    reason: str = ""
    """The latest one's."""

    def add(self, total: int, failed: int, reasons: Sequence[str]) -> None:
        """Of some that went together."""
        if failed < total:
            self.length, self.last_passed = 0, time.monotonic()
        elif reasons:
            self.length, self.reason = self.length + total, reasons[-1]


@dataclass
class LastMinute:
    """How many messages the last 60 s had."""

    _by_second: dict[int, int] = field(default_factory=dict)
    """Replaced whole, so that any thread may read it."""

    def add(self, messages: int) -> None:
        now = int(time.monotonic())
        kept = {second: count for second, count in self._by_second.items() if second >= now - 60}
        self._by_second = kept | {now: kept.get(now, 0) + messages}

    @property
    def total(self) -> int:
        now = time.monotonic()
        # The oldest second is only partly within the minute.
        return round(sum(count * min(max(second + 61 - now, 0), 1) for second, count in self._by_second.items()))


@dataclass
class Health:
    receiving: bool = False
    """Whether more may come into the inbox."""
    connected: bool = False
    """Whether the source has said so. Not every source does."""
    source_error: str | None = None
    """Why the source is away."""
    decoder_error: str | None = None
    """Why the job waits for something that a decoder needs."""
    source_lag: int | None = None
    """The messages that wait at the source, if it can tell."""
    last_message: int | None = None
    """When one last arrived, in microseconds since 1970."""
    processed: LastMinute = field(default_factory=LastMinute)
    rejects: Streak = field(default_factory=Streak)
    """Of messages."""
    refusals: dict[int, Streak] = field(default_factory=dict)
    """Of records, by each sink's id."""
    commits_blocked: str | None = None
    """Why no commit can be written: the journal, or the disk, is full."""
    inbox_blocked: str | None = None
    """The same, for the inbox."""
    sink_errors: dict[int, str | None] = field(default_factory=dict)
    """By each sink's id. The journal has them too, unless the disk is full."""

    def count_messages(self, messages: int, reasons: Sequence[str]) -> None:
        """`reasons` has one for each that was rejected."""
        self.processed.add(messages)
        self.rejects.add(messages, len(reasons), reasons)

    def count_refusals(self, sink: int, records: int, rejects: Sequence[Rejected]) -> None:
        refused = sum(len(reject.refused["records"]) for reject in rejects if reject.refused)
        self.refusals.setdefault(sink, Streak()).add(records, refused, [reject.reason for reject in rejects])

    def reset_streaks(self) -> None:
        """For a new version of the job, which may mend what was rejected."""
        for streak in self.rejects, *self.refusals.values():
            streak.length = 0

    def forget_source(self) -> None:
        """It is closed."""
        self.connected, self.source_error, self.source_lag, self.inbox_blocked = False, None, None, None
        self.receiving = False

"""What is known of a job only while a process runs it. Each field has one writer, and anyone may read."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field


@dataclass
class Health:
    connected: bool = False
    """Whether the source has said so. Not every source does."""
    source_error: str | None = None
    """Why the source is away."""
    source_lag: int | None = None
    """The messages that wait at the source, if it can tell."""
    last_message: int | None = None
    """When one last arrived, in microseconds since 1970."""
    rejected_in_a_row: int = 0
    """The messages since the last one that was not rejected."""
    last_passed: float | None = None
    """When that one was committed, on the monotonic clock."""
    last_reject: str | None = None
    """The latest one's reason."""
    commits_blocked: str | None = None
    """Why no commit can be written: the journal, or the disk, is full."""
    inbox_blocked: str | None = None
    """The same, for the inbox."""
    sink_errors: dict[int, str | None] = field(default_factory=dict)
    """By each sink's id. The journal has them too, unless the disk is full."""

    def count_rejects(self, messages: int, reasons: Sequence[str]) -> None:
        """Of some messages that were committed together."""
        if reasons:
            self.last_reject = reasons[-1]
        if len(reasons) < messages:
            self.rejected_in_a_row, self.last_passed = 0, time.monotonic()
        else:
            self.rejected_in_a_row += messages

    def forget_source(self) -> None:
        """It is closed."""
        self.connected, self.source_error, self.source_lag, self.inbox_blocked = False, None, None, None

"""What is known of a job only while a process runs it. Each field has one writer, and anyone may read."""

from dataclasses import dataclass, field


@dataclass
class Health:
    source_error: str | None = None
    """Why the source is away."""
    source_lag: int | None = None
    """The messages that wait at the source, if it can tell."""
    last_message: int | None = None
    """When one last arrived, in microseconds since 1970."""
    rejected_in_a_row: int = 0
    """The messages since the last one that was not rejected."""
    commits_blocked: str | None = None
    """Why no commit can be written: the journal, or the disk, is full."""
    inbox_blocked: str | None = None
    """The same, for the inbox."""
    sink_errors: dict[int, str | None] = field(default_factory=dict)
    """By each sink's id. The journal has them too, unless the disk is full."""

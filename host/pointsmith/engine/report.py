"""What a run tells its caller: events as it goes, and a summary."""

import json
from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pointsmith.engine.tasks import Outcome
    from pointsmith.journal.rejects import Rejected

KINDS = ("point", "property", "event", "row")


@dataclass
class Summary:
    """Only what is committed is counted, but for what the source skipped."""

    read: int = 0
    written: Counter[str] = field(default_factory=Counter)
    """By kind of record. A record counts unless every sink refused it."""
    refused: Counter[str] = field(default_factory=Counter)
    """Records, by sink."""
    skipped: Counter[str] = field(default_factory=Counter)
    """By reason."""
    rejected: int = 0
    errors: list[str] = field(default_factory=list)
    """Why the run failed, if it did."""
    seconds: float = 0.0

    @property
    def exit_status(self) -> int:
        return 1 if self.errors else 3 if self.rejected else 0

    def add(self, outcome: "Outcome") -> None:
        self.read += len(outcome.task)
        self.written += Counter(dict(zip(KINDS, outcome.counts(), strict=True)))
        for _, reason, count in outcome.skips:
            self.skipped[reason] += count
        self.rejected += len(outcome.rejects)

    def add_refused(self, rejects: "list[Rejected]", *, sinks: int) -> None:
        """Those of one commit."""
        refusals: Counter[tuple[str, int, str, int]] = Counter()
        for reject in rejects:
            records = reject.refused["records"] if reject.refused else []
            self.rejected += 1
            self.refused[str(reject.sink)] += len(records)
            refusals.update(
                (json.loads(one["record"])["kind"], reject.message, one["label"], one["nth"]) for one in records
            )
        self.written -= Counter(kind for (kind, *_), count in refusals.items() if count == sinks)


class Reporter:
    """Override the events that you want. They come on the run's thread, and their texts hold no secrets."""

    def processed(self, outcome: "Outcome") -> None:
        """Messages have become records, logs and rejects. Nothing of them is committed yet."""

    def rejected(self, reject: "Rejected") -> None:
        """A reject is committed."""

    def committed(self, summary: Summary) -> None:
        """A commit is done. The summary is the run's so far."""

    def notice(self, text: str) -> None: ...

    def error(self, text: str) -> None:
        """The run will fail. The text is in the summary's `errors` too."""

    def progress(self, done: int, total: int | None) -> None: ...

"""What a run tells its caller: events as it goes, and a summary."""

import json
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from pointsmith.records.kinds import CLASSES, NAMED_BY

if TYPE_CHECKING:
    from pointsmith.engine.tasks import Outcome
    from pointsmith.journal.rejects import Rejected

KINDS = tuple(CLASSES)


@dataclass
class Summary:
    """What a run read, wrote, skipped and rejected. Only what is committed counts, but for what the source skipped."""

    read: int = 0
    written: Counter[str] = field(default_factory=Counter)
    """By kind of record. A record counts unless no sink takes it, or all that do refused it."""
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
        self.read += outcome.task.messages
        self.written += Counter(dict(zip(KINDS, outcome.counts(), strict=True)))
        for _, reason, count in outcome.skips:
            self.skipped[reason] += count
        self.rejected += len(outcome.rejects)

    def add_refused(self, rejects: "list[Rejected]", seen: Counter[Any], takers: Callable[[str, str], int]) -> None:
        """Each sink tells of its own in its own time, so `seen` counts how many have refused a record so far."""
        for reject in rejects:
            records = reject.refused["records"] if reject.refused else []
            self.rejected += 1
            self.refused[str(reject.sink)] += len(records)
            for record in records:
                key = reject.message, reject.time, record["label"], record["nth"]
                seen[key] += 1
                fields = json.loads(record["record"])
                if seen[key] == takers(fields["kind"], fields.get(NAMED_BY.get(fields["kind"]), "")):
                    del seen[key]
                    self.written -= Counter([fields["kind"]])

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {"errors": self.errors[:20]}


class Reporter:
    """Override the events that you want. Their texts hold no secrets.

    They come on the run's thread, but for notices and warnings, which may come from any.
    """

    def processed(self, outcome: "Outcome") -> None:
        """Messages have become records, logs and rejects. Nothing of them is committed yet."""

    def rejected(self, reject: "Rejected") -> None:
        """A reject is committed."""

    def committed(self, summary: Summary) -> None:
        """A commit is in the journal, or a sink has refused some records. The summary is the run's so far."""

    def notice(self, text: str) -> None: ...

    def warning(self, text: str) -> None:
        """Something is wrong that may pass, such as an outage."""
        self.notice(text)

    def error(self, text: str) -> None:
        """The run will fail. The text is in the summary's `errors` too."""

    def progress(self, done: int, total: int | None) -> None: ...

"""What the source remembers of each item from one run to the next, and when it may."""

import hashlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from pointsmith.kit.placeholders import Scope

KEY_PREFIX = "http:"


def fingerprint(*parts: object) -> str:
    """Stands for a request in the store, which is not to hold its secrets."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


@dataclass(kw_only=True)
class Memory:
    since: Any = None
    walk: str = ""
    """The fingerprint of the settings by which `since` and `next_page` were found."""
    seen: list[str] = field(default_factory=list)
    """The fingerprints of the last run's pages."""
    revision: str = ""
    """The job's revision when a page of the item was last processed."""
    request: str = ""
    """The fingerprint of the request that `validators` are for."""
    validators: dict[str, str] = field(default_factory=dict)

    # For a listing that `max_pages` cut short:
    next_page: str | int | None = None
    started: int | None = None
    """The clock of the run that began it, so that the same question is asked."""
    pending_since: Any = None
    """What `since` becomes once it has been read to its end."""
    had_rejects: bool = False
    """Whether a response was unusable, so that the listing has to be read again."""

    def as_json(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value != getattr(_BLANK, name)}


_BLANK = Memory()


@dataclass(kw_only=True, eq=False)
class Visit:
    """One item in one run."""

    key: str
    scope: Scope
    params: Mapping[str, Any]
    before: Memory
    after: Memory | None = None
    """Set once all that it gave has been yielded. None leaves the memory as it is."""
    cut_off: bool = False
    """Whether a response could not be read to its end."""
    ended_in_reject: bool = False
    """Whether the last response was rejected whole. It may be a server's error in place of the data."""
    processed: bool = False
    """Whether any of its pages went to the job."""

    def to_remember(self) -> Memory | None:
        """A rejected message is kept, and need not come again. What a response never gave must, so `since` stays."""
        if self.after is None or not (self.cut_off or self.ended_in_reject or self.before.had_rejects):
            return self.after
        if self.after.next_page is None:
            return Memory(since=self.before.since)
        return Memory(
            since=self.before.since, next_page=self.after.next_page, started=self.after.started, had_rejects=True
        )


@dataclass(frozen=True)
class Receipt:
    visit: Visit
    opens_page: bool = False
    has_results: bool = False
    """Whether the response has something at `each` or `since.field`, which shows that it is no error."""

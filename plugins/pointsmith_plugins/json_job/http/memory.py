"""What the source remembers of each item from one run to the next, and when it may."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

from pointsmith import Batch
from pointsmith.kit.placeholders import Scope

KEY_PREFIX = "http:"
MOST_LOADED = 20_000
"""How many fingerprints of messages a job keeps. Its items share them equally."""
MOST_LOADED_UNPAGED = 1_000
"""The same with no `paging`. That is usually right, and every poll saves them again."""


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

    # Wrong or missing `paging` loads only first pages, which come again once it is corrected.
    paging_works: bool = False
    """Whether it has led to another page, or the server has said in its terms that there is none."""
    loaded: list[str] = field(default_factory=list)
    """Until then, the fingerprints of the messages that were loaded."""
    corrected: bool = False
    """Whether the listing is being read again under other settings, so that `loaded` are passed over."""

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

    room: int = 0
    """How many more messages may be noted in `loaded`."""
    loaded: list[str] = field(default_factory=list)

    @cached_property
    def _repeats(self) -> Counter[str]:
        return Counter(self.before.loaded if self.before.corrected else ())

    def new_parts(self, batch: Batch) -> Iterator[Batch]:
        """The batch, without the messages that were loaded before a correction."""
        start = 0
        for index, payload in enumerate(batch.payloads if self._repeats or len(self.loaded) < self.room else ()):
            if self._repeats[mark := hashlib.sha256(payload).hexdigest()[:16]]:
                self._repeats[mark] -= 1
                if start < index:
                    yield batch.slice(start, index)
                start = index + 1
            elif len(self.loaded) < self.room:
                self.loaded.append(mark)
        if start < len(batch):
            yield batch.slice(start, len(batch)) if start else batch

    def to_remember(self) -> Memory | None:
        """A rejected message is kept, and need not come again. What a response never gave must, so `since` stays."""
        before, memory = self.before, self.after
        if memory is None:
            return None
        paging_works = before.paging_works or memory.paging_works
        if again := self.cut_off or self.ended_in_reject or before.had_rejects:
            more = memory.next_page is not None
            memory = Memory(since=before.since, next_page=memory.next_page, started=memory.started, had_rejects=more)
        memory.paging_works = paging_works
        memory.corrected = before.corrected and (again or memory.next_page is not None)
        if memory.corrected or (memory.since is not None and not paging_works):
            memory.loaded = before.loaded + ([] if again or memory.corrected else self.loaded)
        return memory


@dataclass(frozen=True)
class Receipt:
    visit: Visit
    opens_page: bool = False
    has_results: bool = False
    """Whether the response has something at `each` or `since.field`, which shows that it is no error."""

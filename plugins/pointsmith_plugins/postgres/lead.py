"""Exactly once in a database that has no table for marks, and may not be given one."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field

from pointsmith_plugins.postgres.bookkeeping import MARKS, Bookkeeping
from pointsmith_plugins.postgres.database import TransactionId


@dataclass
class Lead:
    """How far PostgreSQL is ahead of the store. The store keeps it as the sink's note."""

    place: str = ""
    """A sink that is pointed elsewhere is not ahead there."""
    marks: dict[str, int] = field(default_factory=dict)
    """What a run committed here before it was killed, and the source will send again."""
    transaction: TransactionId | None = None
    """The one that is about to commit."""
    pending: dict[str, int] = field(default_factory=dict)
    """The marks of its records."""

    @classmethod
    def resume(cls, note: str | None, books: Bookkeeping) -> "Lead":
        lead, database = cls(**json.loads(note or "{}")), books.database
        if lead.place != database.place:
            return cls(database.place)
        if lead.transaction and books.warn_if_unsure(database.went_through(lead.transaction)):
            lead.marks |= {stream: mark for stream, mark in lead.pending.items() if mark > lead.marks.get(stream, -1)}
        return cls(lead.place, lead.marks)

    @property
    def note(self) -> str | None:
        return json.dumps(asdict(self)) if self.marks or self.transaction else None

    def before_commit(self, marks: Mapping[str, int], books: Bookkeeping) -> None:
        self.pending = dict(marks)
        self.transaction = books.database.transaction_id() if marks and MARKS not in books.present else None

    def after_commit(self) -> None:
        """The store saves the next note with its position, and so needs no marks up to there."""
        self.marks = {stream: mark for stream, mark in self.marks.items() if mark > self.pending.get(stream, -1)}
        self.transaction, self.pending = None, {}

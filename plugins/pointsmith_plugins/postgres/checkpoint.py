"""What the host keeps for the sink: enough to notice a restore, and to do without a table of marks."""

import json
import logging
from dataclasses import asdict, dataclass, field

from pointsmith import Records
from pointsmith_plugins.postgres.bookkeeping import MARKS, Bookkeeping
from pointsmith_plugins.postgres.database import TransactionId

log = logging.getLogger(__name__)


@dataclass
class Checkpoint:
    place: str = ""
    """The database and schema that the rest is about."""
    delivered: dict[str, int] = field(default_factory=dict)
    """The marks of the last commit. PostgreSQL has lost records if its own are lower."""
    marks: dict[str, int] = field(default_factory=dict)
    """Those of interrupted commits that went through, until their records have come again."""
    committed: dict[str, int] = field(default_factory=dict)
    """Without a table of marks: those of the last commit, which is the only one that may come again."""
    transaction: TransactionId | None = None
    """The one that is about to commit."""
    pending: dict[str, int] = field(default_factory=dict)
    """The marks of its records."""

    @classmethod
    def resume(cls, text: str | None, bookkeeping: Bookkeeping) -> "Checkpoint":
        saved, database = cls(**json.loads(text or "{}")), bookkeeping.database
        if saved.place != database.place:
            # A sink that is pointed at a database where the job has never been starts there from now.
            return cls(database.place, saved.delivered if bookkeeping.has_marks() else {})
        saved.settle(bookkeeping)
        return saved

    def settle(self, bookkeeping: Bookkeeping) -> bool:
        """Finds out whether a commit whose answer was lost went through."""
        if self.transaction is None:
            return False
        committed = bookkeeping.database.went_through(self.transaction)
        if committed is None:
            log.warning(
                "A commit was interrupted, and this is another server, or one that has forgotten how it ended. "
                "That batch is written again. To keep marks with the data, run there: %s;",
                bookkeeping.definition(MARKS),
            )
        if committed:
            self.marks |= {stream: max(mark, self.marks.get(stream, mark)) for stream, mark in self.pending.items()}
        self.transaction, self.pending = None, {}
        return bool(committed)

    @property
    def text(self) -> str | None:
        return json.dumps(asdict(self)) if self.delivered or self.marks or self.committed or self.transaction else None

    def unseen(self, records: Records) -> Records:
        return records.after(self.marks).after(self.committed)

    def before_commit(self, bookkeeping: Bookkeeping) -> None:
        self.transaction = bookkeeping.database.transaction_id() if MARKS not in bookkeeping.present else None

    def after_commit(self, bookkeeping: Bookkeeping) -> None:
        if self.pending and MARKS in bookkeeping.present:
            self.delivered = self.pending
        elif self.pending:
            self.committed = self.pending
        self.marks = {stream: mark for stream, mark in self.marks.items() if mark > self.pending.get(stream, -1)}
        self.transaction, self.pending = None, {}

"""`--dry-run`: the run starts where a real one would, and commits nothing."""

from collections.abc import Sequence

from pointsmith.api.source import Run
from pointsmith.engine.ledger import Ledger
from pointsmith.engine.report import Summary
from pointsmith.engine.supervisor import apply_changes
from pointsmith.engine.tasks import Outcome
from pointsmith.journal.rejects import Rejected
from pointsmith.store import memory, records


class DryLedger(Ledger):
    dry = True

    def open(self, *, full_refresh: bool, accept_loss: bool) -> None:
        if self.store.exists:
            with self.store.reading() as connection:
                self.load(connection)
                if self.job.reads_points and not self.saved[memory.LAST_POINT]:
                    self.saved[memory.LAST_POINT] = records.last_points(connection, self.job.name)
        self.choose_refresh(full_refresh)

    def commit(self, run: Run, outcomes: Sequence[Outcome]) -> list[Rejected]:
        for outcome in outcomes:
            apply_changes(self.saved, outcome.state)
        return []

    def finish(self, summary: Summary) -> None:
        pass

    def abort(self, summary: Summary) -> None:
        pass

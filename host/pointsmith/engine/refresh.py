"""`--full-refresh`: the job starts from nothing, and its old data stays until the new is whole.

Sinks that can stage the new records do. For the others, the records wait in a temporary file. A refresh that fails
before its swap changes nothing. One that fails during the swap leaves a note, and the next run does it again.
"""

import pickle
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from pointsmith.api.sink import Sink
from pointsmith.api.source import Progress, Run
from pointsmith.base.errors import JobError
from pointsmith.engine.tasks import Outcome, Task
from pointsmith.journal.rejects import Rejected
from pointsmith.records.batch import Records
from pointsmith.store import memory, rejects, staging

if TYPE_CHECKING:
    from pointsmith.engine.ledger import Ledger

OWED = "owed_by_sinks"
"""A note of the streams that the sinks have yet to delete, or null for a refresh whose swap has begun."""
REFRESHED = "refreshed"


class Refresh:
    def __init__(self, ledger: "Ledger") -> None:
        self._ledger = ledger
        self._job = ledger.job
        self._waiting = {name: sink for name, sink in ledger.outside.items() if not sink.stages_refresh}
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115
        self._unacknowledged: list[Progress] = []

    def refuse_loss(self, run: Run) -> None:
        """Raises JobError if the job holds data that its source cannot give again."""
        ledger = self._ledger
        if ledger.dry or not (reason := self._job.source.cannot_read_again(run)):
            return
        counts: dict[str, Mapping[str, int] | None] = {}
        with ledger.transaction() as connection:
            counts |= {name: sink.count() for name, sink in ledger.inside.items()}
            rejected = len(rejects.listing(connection, self._job.name))
        ledger.on_sinks(ledger.outside, lambda name, sink: counts.update({name: sink.count()}))
        held = []
        for name, tables in counts.items():
            if listed := ", ".join(f"{count:,} in {table}" for table, count in (tables or {}).items() if count):
                held.append(f"the sink {name!r} has {listed}")
            elif tables is None and type(self._job.sinks[name]).reset is not Sink.reset and any(ledger.saved.values()):
                held.append(f"the sink {name!r} would be emptied")
        if rejected:
            held.append(f"the job has {rejected:,} in rejects")
        if held:
            raise JobError(
                f"--full-refresh would delete records that cannot be read again, because {reason}: {'; '.join(held)}. "
                "Nothing was changed. To delete them all the same, add --discard."
            )

    def start(self) -> None:
        """From here on, the ledger saves its memory and rejects beside the job's own."""
        ledger = self._ledger
        lasting = {key: ledger.positions[key] for key in self._job.source.lasting_positions if key in ledger.positions}
        ledger.positions.clear()
        ledger.positions.update(lasting)
        ledger.saved = {kind: {} for kind in ledger.saved}
        ledger.saved_as = staging.name_for(self._job.name)

    def hold(self, outcomes: Sequence[Outcome], done: Sequence[Progress]) -> None:
        """Keeps what a commit cannot hand on yet. The source must not let go of messages that may be thrown away."""
        self._unacknowledged += [
            replace(each, batch=replace(each.batch, payloads=[b""] * len(each.batch))) for each in done
        ]
        if self._waiting and any(len(outcome.records) for outcome in outcomes):
            pickle.dump(list(map(_self_contained, outcomes)), self._spool)

    def swap(self, run: Run) -> list[Rejected]:
        """Returns the rejects for what the sinks that had to wait refused."""
        ledger, name = self._ledger, self._job.name
        if ledger.outside:
            with ledger.transaction() as connection:
                memory.save(connection, name, {memory.JOB: {OWED: "null"}})
        ledger.on_sinks(self._waiting, lambda _, sink: sink.reset())
        refused: list[Rejected] = []
        for outcomes in self._spooled():
            refused += ledger.send(self._waiting, Records.concat([each.records for each in outcomes]), outcomes)
        staged = {key: sink for key, sink in ledger.outside.items() if sink.stages_refresh}
        ledger.on_sinks(staged, lambda _, sink: sink.finish())
        with ledger.transaction() as connection:
            for sink in ledger.inside.values():
                sink.finish()
            rejects.add(connection, ledger.saved_as, ledger.unsaved(refused))
            ledger.save_memory(connection, {**ledger.notes(*ledger.outside), memory.JOB: {REFRESHED: "true"}})
            staging.swap(connection, name)
        ledger.end_refresh()
        self.close()
        self._job.source.acknowledge(run, self._unacknowledged)
        return refused

    def close(self) -> None:
        self._spool.close()

    def _spooled(self) -> Iterator[list[Outcome]]:
        end = self._spool.tell()
        self._spool.seek(0)
        while self._spool.tell() < end:
            yield pickle.load(self._spool)


def _self_contained(outcome: Outcome) -> Outcome:
    """The records, with the messages that a refusal's reject would need."""
    spans = [
        replace(span, batch=replace(span.batch, payloads=list(span.batch.payloads), receipt=None))
        for span in outcome.task.spans
    ]
    return Outcome(Task(spans, outcome.task.first), Records(*outcome.records.tables), [])

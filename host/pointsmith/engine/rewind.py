"""`--reprocess`: takes records back out and moves the positions back, before an ordinary run.

The store does its part in one transaction, with a note of what the other sinks must do. So after a crash at any
point, the next run, with or without the option, finishes the work.
"""

import json

from pointsmith.api.source import Run
from pointsmith.base.errors import JobError, PointsmithError
from pointsmith.engine.ledger import REDONE, Ledger
from pointsmith.engine.refresh import OWED
from pointsmith.journal.rejects import REPLAY_MARK
from pointsmith.store import memory, rejects
from pointsmith.worker.wire import StateChanges


def reprocess(ledger: Ledger, run: Run) -> None:
    if not ledger.dry and (unable := [name for name, sink in ledger.job.sinks.items() if not sink.can_delete]):
        raise JobError(f"--reprocess is not possible: the sink {unable[0]!r} cannot delete the records that it has.")
    streams = ledger.job.source.rewind(run)
    rewound = set(streams)
    gone = [json.loads(origin) for stream, origin in ledger.saved[memory.STATE_SOURCE].items() if stream not in rewound]
    if gone and ledger.job.stateful:
        more = f" and {len(gone) - 1:,} more" if len(gone) > 1 else ""
        raise PointsmithError(
            f"--reprocess starts from empty state, but the job's state came from input that is gone or rewritten "
            f"({gone[0]}{more}). Put it back, or start afresh with --full-refresh."
        )
    streams += [stream for stream in ledger.saved[memory.REPLAYED] if stream.partition(REPLAY_MARK)[0] in rewound]
    _take_back(ledger, streams)


def _take_back(ledger: Ledger, streams: list[str]) -> None:
    forgotten = (memory.STATE, memory.LAST_POINT, memory.STATE_SOURCE)
    changes: StateChanges = {kind: dict.fromkeys(ledger.saved[kind]) for kind in forgotten}
    ledger.ahead.take_back(streams)
    if ledger.dry:
        ledger.saved |= {kind: {} for kind in forgotten}
        return
    changes[memory.REPLAYED] = dict.fromkeys(ledger.saved[memory.REPLAYED].keys() & set(streams))
    changes |= ledger.notes(*ledger.outside)
    changes[memory.JOB] = dict.fromkeys((OWED, REDONE), json.dumps(streams))
    with ledger.transaction() as connection:
        for sink in ledger.inside.values():
            sink.delete(streams)
            sink.redone = streams
        rejects.remove_streams(connection, ledger.job.name, streams)
        ledger.save_memory(connection, changes)
    settle(ledger)


def settle(ledger: Ledger) -> None:
    """Has the other sinks do what the note says, if there is one."""
    if ledger.dry or OWED not in ledger.saved[memory.JOB]:
        return
    streams = json.loads(ledger.saved[memory.JOB][OWED])
    able = {name: sink for name, sink in ledger.outside.items() if sink.can_delete}
    ledger.on_sinks(able, lambda _, sink: sink.delete(streams))
    with ledger.transaction() as connection:
        ledger.save_memory(connection, {memory.JOB: {OWED: None}})

"""`--reprocess` and `--full-refresh`: take records back out and move the positions back, before an ordinary run.

The store does its part in one transaction, with a note of what the other sinks must do. So after a crash at any
point, the next run, with or without the option, finishes the work.
"""

import json
from typing import Any

from pointsmith.engine.ledger import REDONE, Ledger
from pointsmith.engine.rejects import REPLAY_MARK
from pointsmith.errors import JobError, PointsmithError
from pointsmith.plugins.sink import Sink
from pointsmith.plugins.source import Run
from pointsmith.store import memory, rejects
from pointsmith.worker.wire import StateChanges

_OWED = "owed_by_sinks"
"""The note: the streams to delete, or null for everything."""
_REFRESHED = "refreshed"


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


def full_refresh(ledger: Ledger) -> None:
    ledger.positions.clear()
    _take_back(ledger, None)


def starts_afresh(ledger: Ledger) -> bool:
    """Whether nothing has been read since a `--full-refresh`, in this run or in one that failed."""
    return _REFRESHED in ledger.saved[memory.JOB] and not ledger.positions


def _take_back(ledger: Ledger, streams: list[str] | None) -> None:
    forgotten = (memory.STATE, memory.LAST_POINT, memory.STATE_SOURCE)
    changes: StateChanges = {kind: dict.fromkeys(ledger.saved[kind]) for kind in forgotten}
    notes = {_REFRESHED: "true"} if streams is None else {REDONE: json.dumps(streams)}
    ledger.ahead.take_back(streams)
    if ledger.dry:
        ledger.saved |= {kind: {} for kind in forgotten}
        ledger.saved[memory.JOB] |= notes
        return
    replayed = ledger.saved[memory.REPLAYED].keys()
    changes[memory.REPLAYED] = dict.fromkeys(replayed if streams is None else replayed & set(streams))
    changes |= ledger.notes(*ledger.outside)
    changes[memory.JOB] = {_OWED: json.dumps(streams), **notes}
    with ledger.transaction() as connection:
        for sink in ledger.inside.values():
            _empty(sink, streams)
            if streams is not None:
                sink.redone = streams
        rejects.remove_streams(connection, ledger.job.name, streams)
        ledger.save_memory(connection, changes)
    settle(ledger)


def _empty(sink: Sink[Any], streams: list[str] | None) -> None:
    if streams is None:
        sink.reset()
    elif sink.can_delete:
        sink.delete(streams)


def settle(ledger: Ledger) -> None:
    """Has the other sinks do what the note says, if there is one."""
    if ledger.dry or _OWED not in ledger.saved[memory.JOB]:
        return
    streams = json.loads(ledger.saved[memory.JOB][_OWED])
    ledger.on_outside_sinks(lambda sink: _empty(sink, streams))
    with ledger.transaction() as connection:
        ledger.save_memory(connection, {memory.JOB: {_OWED: None}})

"""`--reprocess`: one commit takes records back out and moves the positions back, before an ordinary run.

So after a crash at any point, the next run, with or without the option, finishes the work.
"""

import json

from pointsmith.api.source import Run
from pointsmith.base.errors import JobError, PointsmithError
from pointsmith.engine.commit import DryCommitter
from pointsmith.journal import memory
from pointsmith.journal.commits import Commit
from pointsmith.journal.memory import Changes
from pointsmith.journal.rejects import REPLAY_MARK


def reprocess(committer: DryCommitter, run: Run) -> None:
    job, saved = committer.job, committer.saved
    if not run.dry and (unable := [name for name, sink in job.sinks.items() if not sink.can_delete]):
        raise JobError(f"--reprocess is not possible: the sink {unable[0]!r} cannot delete the records that it has.")
    streams = job.source.rewind(run)
    rewound = set(streams)
    gone = [json.loads(origin) for stream, origin in saved[memory.STATE_SOURCE].items() if stream not in rewound]
    if gone and job.stateful:
        more = f" and {len(gone) - 1:,} more" if len(gone) > 1 else ""
        raise PointsmithError(
            f"--reprocess starts from empty state, but the job's state came from input that is gone or rewritten "
            f"({gone[0]}{more}). Put it back, or start afresh with --full-refresh."
        )
    replayed = [stream for stream in saved[memory.REPLAYED] if stream.partition(REPLAY_MARK)[0] in rewound]
    changes: Changes = {
        kind: dict.fromkeys(saved[kind]) for kind in (memory.STATE, memory.LAST_POINT, memory.STATE_SOURCE)
    }
    changes[memory.REPLAYED] = dict.fromkeys(replayed)
    committer.note(memory.REPROCESSING, json.dumps(streams + replayed))
    committer.write(Commit(memory=changes, delete_streams=streams + replayed))

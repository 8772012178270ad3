"""A backfill's own timers and transform state, so that it neither fires nor moves those of the live job.

They commit with its position, so one that is cut short goes on where it was. They are deleted when it ends.
"""

import json

from pointsmith.engine.tasks import Outcome
from pointsmith.journal import memory
from pointsmith.journal.memory import Changes, Memory

_OWN_KINDS = (memory.TIMERS, memory.TRANSFORMS)
_RESUMES = "resumes"


class Backfill:
    def __init__(self, path: str) -> None:
        self._prefix = f"{json.dumps(path)} "

    def state(self, saved: Memory) -> Memory:
        return {kind: _under(saved, f"{self._prefix}{kind} ") for kind in _OWN_KINDS}

    def set_apart(self, outcome: Outcome) -> None:
        """Turns its changes of timers and transform state into changes of the backfill's."""
        own = {
            f"{self._prefix}{kind} {key}": text
            for kind in _OWN_KINDS
            for key, text in outcome.state.get(kind, {}).items()
        }
        if any(span.batch.stream for span in outcome.task.spans):
            own[self._prefix + _RESUMES] = "true"
        shared = {kind: texts for kind, texts in outcome.state.items() if kind not in _OWN_KINDS}
        outcome.state = shared | {memory.BACKFILLS: own}

    def resumes(self, saved: Memory) -> bool:
        """One that reads a pipe has no position, so it starts again."""
        return self._prefix + _RESUMES in saved[memory.BACKFILLS]

    def deletion(self, saved: Memory) -> Changes:
        return {memory.BACKFILLS: {self._prefix + key: None for key in _under(saved, self._prefix)}}


def _under(saved: Memory, prefix: str) -> dict[str, str]:
    return {key.removeprefix(prefix): text for key, text in saved[memory.BACKFILLS].items() if key.startswith(prefix)}

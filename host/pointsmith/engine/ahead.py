"""What the next run must know if this one dies after a transactional sink has committed, and before the store has.

That sink then drops every message up to its marks. So the next run has to give those numbers to the same messages,
and reject those that gave the sink nothing, even if the job has been mended since.
"""

import json
from collections.abc import Iterable, Mapping, Sequence

from pointsmith.api.source import Progress
from pointsmith.base.errors import shorten
from pointsmith.engine.tasks import Causes, Outcome
from pointsmith.jobs.job import Job

SOURCE, REJECTS = "source", "rejects"

_ADVICE = " (An interrupted run rejected it. `rejects replay` tries it again.)"


class Ahead:
    def __init__(self, job: Job, saved: Mapping[str, str]) -> None:
        """Hands the source and the sinks their notes."""
        self._job = job
        job.source.store_note = saved.get(SOURCE)
        for name, sink in job.sinks.items():
            sink.checkpoint = saved.get(f"sink {name}")
        self.rejects: dict[str, Causes] = {
            stream: {sequence: (stage, reason) for sequence, stage, reason in causes}
            for stream, causes in json.loads(saved.get(REJECTS, "{}")).items()
            if not job.full_load
        }

    def before_flush(self, outcomes: Sequence[Outcome], done: Sequence[Progress]) -> None:
        self._job.source.foresee(done)
        ends = _last_sequences(done)
        for reject in (reject for outcome in outcomes for reject in outcome.rejects):
            # No mark passes the last one, which may be a break that a repair of the file removes.
            if reject.stream and reject.sequence < ends[reject.stream]:
                stage = "decode" if reject.stage == "read" else reject.stage  # Once it is read, it can be replayed.
                cause = stage, shorten(reject.reason, 300) + _ADVICE
                self.rejects.setdefault(reject.stream, {}).setdefault(reject.sequence, cause)

    def with_position(self, done: Sequence[Progress]) -> None:
        """The store is catching up with these messages."""
        for stream, end in _last_sequences(done).items() if self.rejects else ():
            if left := {at: cause for at, cause in self.rejects.pop(stream, {}).items() if at > end}:
                self.rejects[stream] = left

    def take_back(self, streams: Sequence[str]) -> None:
        """The sinks are to forget these streams."""
        for stream in streams:
            self.rejects.pop(stream, None)

    def changes(self, saved: Mapping[str, str], sinks: Iterable[str]) -> dict[str, str | None]:
        """What to save. A sink that has flushed has a note that is true only together with the new position."""
        rejects = {stream: [(at, *cause) for at, cause in causes.items()] for stream, causes in self.rejects.items()}
        notes = {SOURCE: self._job.source.store_note, REJECTS: json.dumps(rejects) if rejects else None}
        notes |= {f"sink {name}": self._job.sinks[name].checkpoint for name in sinks}
        return {key: note for key, note in notes.items() if note != saved.get(key)}


def _last_sequences(done: Sequence[Progress]) -> dict[str, int]:
    return {each.batch.stream: each.batch.sequences[each.stop - 1] for each in done if each.stop > each.start}

"""Writes the commits of a `--reprocess` as parts, and then the one that decides."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from pointsmith.api.sink import Replacement
from pointsmith.api.source import Run, Source
from pointsmith.base.errors import JobError, PointsmithError
from pointsmith.base.times import iso, to_datetime
from pointsmith.engine.backup import backup_times
from pointsmith.engine.capacity import write_patiently
from pointsmith.engine.commit import Committer
from pointsmith.engine.reprocess.request import Request
from pointsmith.engine.reprocess.scopes import Scope
from pointsmith.engine.tasks import Outcome
from pointsmith.journal import memory
from pointsmith.journal.commits import Commit, Replaced, new_id
from pointsmith.journal.history import Addition
from pointsmith.journal.memory import Changes, apply_changes
from pointsmith.journal.rejects import REPLAY_MARK


class ReprocessCommitter(Committer):
    is_decided = False
    _scope: Scope | None = None
    """From `stage` until `decide`."""
    _records = 0
    _addition: Addition | None = None

    def stage(self, request: Request, scope: Scope) -> None:
        """From now on, the job's memory changes only here."""
        self._request, self._scope = request, scope
        if scope.is_rewound and self.recorder.is_on:
            self._addition = self.recorder.new_period(self.saved, with_snapshot=True)

    def note(self, key: str, text: str | None) -> None:
        # A last tick takes a new sequence, which no later message may get.
        is_new = key == memory.NEXT_SEQUENCE and int(text or 0) > int(self.saved[memory.JOB].get(key, 0))
        if self._scope and (self._scope.is_rewound or is_new):
            super().note(key, text)

    def record(self, commit: Commit, outcomes: Sequence[Outcome]) -> None:
        if self._addition:
            self._addition.extents += self.recorder.extents(outcomes)

    def write(self, commit: Commit) -> None:
        if not self._scope:
            return super().write(commit)
        apply_changes(self.saved, commit.memory)
        part = replace(commit, author=self.author, revision=self.job.revision, memory={})
        write_patiently(partial(self.journal.parts.add, part), self._blocked, bool)
        self._records += len(part.records)
        self.positions.changes = {}
        return None

    def acknowledge(self, source: Source[Any], run: Run) -> None:
        if self.is_decided and self.deliveries.oldest_pending() is None:
            super().acknowledge(source, run)

    def expire(self, *, now: bool = False) -> None:
        """That is left to the job's other runs. History must not shrink while it is read."""

    def decide(self) -> None:
        assert self._scope
        scope, self._scope = self._scope, None
        replacement = scope.replacement()
        names = self._request.sinks(self.job, replacement)
        self._refuse_gap(replacement, [name for name in self.deliveries.ids if name in names])
        ranges = {**replacement.ranges, **self._replays(replacement, scope.arrived)}
        replaced = Replaced(
            ranges={stream: (sequences.start, sequences.stop) for stream, sequences in ranges.items()},
            is_latest=replacement.is_latest,
            arrived=scope.arrived,
            record_count=self._records,
            left_out=[name for name in self.job.sinks if name not in names],
        )
        self.saved[memory.POSITION] = self.positions.texts
        changes = self._changes()
        changes[memory.JOB], self._notes = self._notes, {}
        if self._addition:
            self._addition.changes_state = self.job.keeps_state
        commit = Commit(
            session=replace(self.deliveries.session, id=new_id()),
            author=self.author,
            memory=changes,
            for_store=self.deliveries.store_sink in names,
            replaced=replaced,
            history=self._addition,
            rewrite=scope.rewrite(),
        )
        self.write_to_journal(
            commit, {sink: self._records for name, sink in self.deliveries.ids.items() if name in names}
        )
        self.is_decided = True

    def _wait_for_room(self) -> None:
        if self._scope and self.journal.size() >= self.job.settings.journal.size:
            raise PointsmithError(
                "The journal is full, since the sinks get the new records only when they are whole. "
                "Nothing was changed. Use a later --since, or raise journal.size."
            )

    def _refuse_gap(self, replacement: Replacement, sinks: Sequence[str]) -> None:
        """The journal's own sequences come from the clock, so a range across a restore has the original's too."""
        own = range(0) if self.job.source_reads_past else replacement.ranges.get(self.stream, range(0))
        backup = max((time for time in backup_times(self.journal) if time in own), default=None)
        for name in sinks:
            if backup and self.job.sinks[name].stages_replacement:
                raise JobError(
                    f"The store was restored from a backup of {iso(to_datetime(backup))}. The sink {name!r} may have "
                    "records from between then and the restore, which could not be made again, so nothing was changed. "
                    f"Use a --since after the restore, or add --leave-out {name}."
                )

    def _replays(self, replacement: Replacement, arrived: tuple[int, int] | None) -> dict[str, range]:
        """The streams under which `rejects replay` has written the records of some of those messages."""
        found = {}
        for stream, text in self.saved[memory.REPLAYED].items():
            place = json.loads(text)
            sequence, time = place if isinstance(place, list) else (0, 0)  # Store format 1 has only `true`.
            if first := stream.partition(REPLAY_MARK)[0]:
                is_replaced = sequence in replacement.ranges.get(first, ())
            else:
                is_replaced = arrived is not None and arrived[0] <= time <= arrived[1]
            if is_replaced:
                found[stream] = range(Replacement.END)
        if not self._request.leave_out:  # Such a sink still has them, for a later `--reprocess` to find.
            apply_changes(self.saved, {memory.REPLAYED: dict.fromkeys(found)})
        return found

    def _changes(self) -> Changes:
        """From the journal's memory to this."""
        changes: Changes = {}
        for kind, old in self.journal.memory(kind for kind in memory.KINDS if kind != memory.JOB).items():
            # An inbox's source saves its own positions, also meanwhile.
            if kind != memory.POSITION or not self.job.source.uses_inbox:
                new = self.saved[kind]
                changes[kind] = {key: new.get(key) for key in old.keys() | new.keys() if old.get(key) != new.get(key)}
        return changes

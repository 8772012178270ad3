"""Where one run starts and stops in each partition."""

import math
from collections.abc import Mapping
from typing import Any

from pointsmith import Run
from pointsmith.kit import clock
from pointsmith_plugins.kafka_job.cluster import Topic
from pointsmith_plugins.kafka_job.cursor import Cursor
from pointsmith_plugins.kafka_job.cuts import find_cuts
from pointsmith_plugins.kafka_job.positions import (
    STORE_ID,
    Log,
    Partition,
    Position,
    from_host,
    from_tool,
    furthest,
    is_from_store,
    known_epoch,
    resume,
)
from pointsmith_plugins.kafka_job.settings import KafkaSettings, selects


class ReadBounds:
    def __init__(
        self,
        settings: KafkaSettings,
        run: Run,
        topics: dict[str, Topic],
        ends: dict[Partition, int],
    ) -> None:
        self._settings = settings
        self._run = run
        self.started = clock()
        """About when the `ends` were taken."""
        self._ends = {each: Position(topics[each.topic].id, 0, end) for each, end in ends.items()}
        self._cursors: dict[Partition, Cursor] = {}
        self._first_offsets: dict[Partition, int] = {}
        self._latest: dict[str, list[str | int]] = {}
        self._afresh = run.from_start or settings.offset_reset == "last_n"
        if settings.offset_reset == "latest":
            self._save_latest()

    def _save_latest(self) -> None:
        """The ends as of the job's first run. A partition or topic that comes later is all new, and is read whole.

        They are kept apart from the positions: a host that joins a group must not skip what the group has yet to read.
        """
        for wanted in self._settings.topic:
            ends = {str(each): end for each, end in self._ends.items() if selects(wanted, each.topic)}
            self._run.positions.setdefault(f"latest:{wanted}", ends)
            self._latest = self._run.positions[f"latest:{wanted}"] | self._latest
        self._run.commit()

    def cursors(self, logs: dict[Partition, Log], commits: Mapping[Partition, Any]) -> dict[Partition, Cursor]:
        """`commits` has the group's offsets. Call it when all that was yielded is committed."""
        saved = {each: self._saved(each, log, commits.get(each)) for each, log in logs.items()}
        reached = {each: latest for each, log in logs.items() if (latest := furthest(saved[each], log))}
        cuts = find_cuts(self._settings, reached, logs)
        for partition, log in logs.items():
            cursor = self._cursor(partition, log, saved[partition], cuts.get(partition))
            if partition in cuts and not cursor.ends_at_cut:
                self._start_after_cut(cursor, reached[partition].offset)
            self._first_offsets.setdefault(partition, cursor.position.offset)
            self._cursors[partition] = cursor
        return {partition: self._cursors[partition] for partition in logs}

    def _start_after_cut(self, cursor: Cursor, reached: int) -> None:
        cut = cursor.position.offset
        self._run.notice(
            f"{cursor.partition} was cut back to offset {cut}, as by an unclean leader election. What was read from "
            f"offsets {cut} to {reached - 1} is no longer in Kafka, and its records stay. Reading goes on at {cut}."
        )
        if self._settings.offset_reset != "last_n":
            # The journal has to know of the new stream before any sink does.
            self._run.positions[str(cursor.partition)] = cursor.position
            self._run.commit()

    def read_elsewhere(self, partition: Partition, topic_id: str, commit: Any) -> bool:
        """Whether the group's offset is from a host that has read what this one has not."""
        group, own = from_host(commit.offset, known_epoch(commit.leader_epoch), commit.metadata), self._own(partition)
        if not group or not group.belongs_to(topic_id) or (self._afresh and not own) or self._is_own(commit):
            return False
        if not own or not own.belongs_to(topic_id):
            return True
        # After a full refresh, the group has this host's earlier offset until the first commit.
        return not self._afresh and (group.generation, group.offset) > (own.generation, own.offset)

    def _is_own(self, commit: Any) -> bool:
        """The group gets an offset only after the journal. So a later one means that this store is an older copy."""
        return is_from_store(commit.metadata, self._run.positions.get(STORE_ID))

    def _end(self, partition: Partition, log: Log) -> Position | None:
        end = self._ends.get(partition)
        return end if end and end.belongs_to(log.topic_id) else None

    def _cursor(self, partition: Partition, log: Log, saved: list[Position], cut: int | None) -> Cursor:
        resumed, end = resume(saved, log, cut), self._end(partition, log)
        if resumed.replaced:
            self._run.notice(
                f"{partition} was re-created or cut back since it was last read. Reading it from its start."
            )
        if resumed.expired:
            self._run.skip("offsets lost to retention", resumed.expired)
            self._run.notice(
                f"{partition}: Kafka deleted offsets {log.start - resumed.expired} to {log.start - 1} before they were "
                "read. Run the job more often, or raise the topic's retention."
            )
        stop = math.inf if self._settings.listen else min(end.offset, log.end) if end else 0
        if cut is not None and resumed.position.offset < cut <= stop:
            return Cursor(partition, resumed.position, cut, ends_at_cut=True)
        return Cursor(partition, resumed.position, stop)

    def _own(self, partition: Partition) -> Position | None:
        if partition in self._cursors:
            return self._cursors[partition].position
        stored = None if self._afresh else self._run.positions.get(str(partition))
        return Position(*stored) if stored else None

    def _saved(self, partition: Partition, log: Log, commit: Any) -> list[Position]:
        own, group = self._own(partition), None
        if self._afresh and not own:
            if self._settings.offset_reset == "last_n" and (end := self._end(partition, log)):
                return [end._replace(offset=max(log.start, end.offset - (self._settings.last_count or 0)))]
            return []
        if commit:
            epoch = known_epoch(commit.leader_epoch)
            group = from_host(commit.offset, epoch, commit.metadata) or from_tool(commit.offset, epoch, own, log)
            if group and furthest([own, group], log) is group:
                group = self._later_in_group(partition, own, group, is_own=self._is_own(commit))
        if own or group:
            return [each for each in (own, group) if each]
        latest = self._latest.get(str(partition))
        return [Position(*latest)] if latest else []  # type: ignore[arg-type]

    def _later_in_group(
        self, partition: Partition, own: Position | None, group: Position, *, is_own: bool
    ) -> Position | None:
        """The group's position, if that is where to go on."""
        if own and (own.generation, own.offset) >= (group.generation, group.offset):
            return group
        if is_own:
            self._run.notice(
                f"{partition}: the store is older than when it moved the group to offset {group.offset}, as after a "
                "restore. What it lacks is read again."
            )
            return None
        if own and group.follows(own):
            self._run.notice(
                f"{partition}: another host or tool has moved the group on, so this store will not have offsets "
                f"{own.offset} to {group.offset - 1}."
            )
        return group

    def has_stored_backlog(self, partition: Partition) -> bool:
        """Whether the saved position has reached the end that the partition had when the run began."""
        end, stored = self._ends.get(partition), self._run.positions.get(str(partition))
        if not end or not stored:
            return not end
        position = Position(*stored)
        return position.offset >= end.offset or not position.belongs_to(end.topic_id)

    def report_progress(self) -> None:
        if not self._settings.listen:
            firsts, cursors = self._first_offsets, self._cursors.values()
            done = sum(each.position.offset - firsts[each.partition] for each in cursors)
            self._run.progress(done, done + sum(max(0, int(each.end) - each.position.offset) for each in cursors))

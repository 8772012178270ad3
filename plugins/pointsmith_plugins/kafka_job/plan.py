"""Where one run starts and stops in each partition."""

import math

from pointsmith import Run
from pointsmith_plugins.kafka_job.cluster import Topic, selects
from pointsmith_plugins.kafka_job.cursor import Cursor
from pointsmith_plugins.kafka_job.positions import Log, Partition, Position, from_group, resume
from pointsmith_plugins.kafka_job.settings import KafkaSettings


class Plan:
    def __init__(self, settings: KafkaSettings, run: Run, topics: dict[str, Topic], ends: dict[Partition, int]) -> None:
        self._settings = settings
        self._run = run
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

    def cursor(self, partition: Partition, log: Log, group_offset: int, group_metadata: str | None) -> Cursor:
        """Call it when all that was yielded is committed."""
        end = self._ends.get(partition)
        if end and not end.belongs_to(log.topic_id):
            end = None
        resumed = resume(self._saved(partition, log, end, group_offset, group_metadata), log)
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
        self._first_offsets.setdefault(partition, resumed.position.offset)
        self._cursors[partition] = Cursor(partition, resumed.position, stop)
        return self._cursors[partition]

    def _saved(
        self, partition: Partition, log: Log, end: Position | None, group_offset: int, group_metadata: str | None
    ) -> list[Position]:
        if partition in self._cursors:
            own: Position | None = self._cursors[partition].position
        elif not self._afresh:
            stored = self._run.positions.get(str(partition))
            own = Position(*stored) if stored else None
        elif end and self._settings.offset_reset == "last_n":
            return [end._replace(offset=max(log.start, end.offset - (self._settings.last_count or 0)))]
        else:
            return []
        group = None if self._settings.offset_reset == "last_n" else from_group(group_offset, group_metadata, own, log)
        if own or group:
            return [each for each in (own, group) if each]
        latest = self._latest.get(str(partition))
        return [Position(*latest)] if latest else []  # type: ignore[arg-type]

    def report_progress(self) -> None:
        if not self._settings.listen:
            firsts, cursors = self._first_offsets, self._cursors.values()
            done = sum(each.position.offset - firsts[each.partition] for each in cursors)
            self._run.progress(done, done + sum(max(0, int(each.end) - each.position.offset) for each in cursors))

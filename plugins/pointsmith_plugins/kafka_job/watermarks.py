"""How far in time each partition has been read. They take turns, so timers must wait for the one that is behind."""

from collections.abc import Mapping

from pointsmith import Batch
from pointsmith.kit import clock
from pointsmith_plugins.kafka_job.cursor import Cursor, Fetched
from pointsmith_plugins.kafka_job.positions import Partition


class Watermarks:
    def __init__(self, cursors: Mapping[Partition, Cursor], started: int) -> None:
        """`started` is when a finite run chose the offsets to stop at."""
        self._cursors, self._started = cursors, started
        self._reached: dict[Partition, int] = {}
        self._at_end: set[Partition] = set()
        self.doubtful: set[Partition] = set()
        """Those that were at their end when Kafka stopped answering."""

    @property
    def lowest(self) -> int:
        times = (self._started if each.finished else self._reached.get(at, 0) for at, each in self._cursors.items())
        return min(times, default=0)

    def taken(self, cursor: Cursor, fetched: Fetched, batch: Batch | None) -> None:
        if fetched.at_end and fetched.log_end >= cursor.position.offset:
            self._at_end.add(cursor.partition)
            self._reached[cursor.partition] = clock()
        elif batch:
            self._at_end.discard(cursor.partition)
            self.doubtful.discard(cursor.partition)
            self._reached[cursor.partition] = batch.times[-1]

    def drained(self) -> None:
        """A poll has brought all that was fetched."""
        self._reached |= dict.fromkeys(self._at_end, clock())

    def doubt(self) -> None:
        self.doubtful, self._at_end = self.doubtful | self._at_end, set()

    def confirm(self, ends: Mapping[Partition, int]) -> None:
        """Kafka is back. It tells of a partition's end again only if that has moved."""
        cursors = self._cursors
        self._at_end |= {at for at, end in ends.items() if at in cursors and cursors[at].position.offset >= end}
        self.doubtful = set()

    def forget(self, partition: Partition) -> None:
        self._at_end.discard(partition)
        self.doubtful.discard(partition)
        self._reached.pop(partition, None)

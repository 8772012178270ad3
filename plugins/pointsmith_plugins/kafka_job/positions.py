"""Where a partition's reading stands, and which of the saved positions a run resumes at."""

from collections.abc import Iterable
from typing import NamedTuple

_MARK = "pointsmith"
NO_EPOCH = -1
STORE_ID = "store id"
"""Among the positions. It goes to the group with each offset, so that a store knows its own after a restore."""


def known_epoch(epoch: int | None) -> int:
    return NO_EPOCH if epoch is None else epoch


class Partition(NamedTuple):
    topic: str
    number: int

    def __str__(self) -> str:
        return f"{self.topic}/{self.number}"


class Position(NamedTuple):
    """Offsets mean something only within one log, which the first two fields name."""

    topic_id: str
    """Empty where the broker has none."""
    generation: int
    """How often the log has been found cut back under the same id."""
    offset: int
    """The next message to read."""
    epoch: int = NO_EPOCH
    """A leader epoch that no message before the offset is later than."""

    @property
    def order(self) -> tuple[int, int, int]:
        return self.generation, self.offset, self.epoch

    def stream(self, partition: Partition) -> str:
        return f"kafka:{partition}:{self.topic_id}:{self.generation}"

    def belongs_to(self, topic_id: str) -> bool:
        return self.topic_id == topic_id or not (self.topic_id and topic_id)

    def follows(self, other: "Position") -> bool:
        """Whether it is in the same log as the other, and not before it."""
        return (self.topic_id, self.generation) == (other.topic_id, other.generation) and self.offset >= other.offset

    def metadata(self, store_id: str) -> str:
        """Goes to the group with the offset, so that every host names the log alike."""
        return f"{_MARK}:{self.topic_id}:{self.generation}:{store_id}"


class Log(NamedTuple):
    """A partition as the broker has it now."""

    topic_id: str
    start: int
    end: int
    epoch: int = NO_EPOCH
    """Its leader's."""


class Resumed(NamedTuple):
    position: Position
    replaced: bool = False
    """Whether the log that was being read is gone."""
    expired: int = 0
    """How many offsets were deleted before they were read."""


def from_host(offset: int, epoch: int, metadata: str | None) -> Position | None:
    """The group's offset, if Pointsmith committed it."""
    match (metadata or "").split(":"):
        case [mark, topic_id, generation, *_] if mark == _MARK and generation.isdecimal():
            return Position(topic_id, int(generation), offset, epoch)
    return None


def is_from_store(metadata: str | None, store_id: str | None) -> bool:
    """Whether the group's offset was committed for the store with that id."""
    match (metadata or "").split(":"):
        case [mark, _, _, committer]:
            return (mark, committer) == (_MARK, store_id)
    return False


def from_tool(offset: int, epoch: int, own: Position | None, log: Log) -> Position | None:
    """An offset that another tool committed is taken to be of the current log, if it can be."""
    if not 0 <= offset <= log.end:
        return None
    if own and own.belongs_to(log.topic_id):
        return own if offset == own.offset else Position(own.topic_id, own.generation, offset, epoch)
    return Position(log.topic_id, 0, offset, epoch)


def furthest(positions: Iterable[Position | None], log: Log) -> Position | None:
    """Of those that are of this log."""
    current = [position for position in positions if position and position.belongs_to(log.topic_id)]
    return max(current, key=lambda position: position.order, default=None)


def resume(saved: list[Position], log: Log, cut: int | None = None) -> Resumed:
    """The furthest of the positions, or else the log's start. `cut` is where an election has cut the log back."""
    latest = furthest(saved, log)
    if not latest:
        return Resumed(Position(log.topic_id, 0, log.start, log.epoch), replaced=bool(saved))
    # Offsets that are given out again go in a new stream. In the same, transactional sinks would drop them as seen.
    if cut is not None and cut <= latest.offset:
        return Resumed(Position(log.topic_id, latest.generation + 1, cut, log.epoch))
    if latest.offset > log.end:
        return Resumed(Position(log.topic_id, latest.generation + 1, log.start, log.epoch), replaced=True)
    position = latest._replace(offset=max(latest.offset, log.start), epoch=max(latest.epoch, log.epoch))
    return Resumed(position, expired=max(0, log.start - latest.offset))

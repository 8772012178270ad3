"""Where a partition's reading stands, and which of the saved positions a run resumes at."""

from typing import NamedTuple

_MARK = "pointsmith"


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

    def stream(self, partition: Partition) -> str:
        return f"kafka:{partition}:{self.topic_id}:{self.generation}"

    def belongs_to(self, topic_id: str) -> bool:
        return self.topic_id == topic_id or not (self.topic_id and topic_id)

    def metadata(self) -> str:
        """Goes to the group with the offset, so that every host names the log alike."""
        return f"{_MARK}:{self.topic_id}:{self.generation}"


class Log(NamedTuple):
    """A partition as the broker has it now."""

    topic_id: str
    start: int
    end: int


class Resumed(NamedTuple):
    position: Position
    replaced: bool = False
    """Whether the log that was being read is gone."""
    expired: int = 0
    """How many offsets were deleted before they were read."""


def from_group(offset: int, metadata: str | None, own: Position | None, log: Log) -> Position | None:
    """The group's offset. One that another tool committed is taken to be of the current log, if it can be."""
    match (metadata or "").split(":"):
        case [mark, topic_id, generation] if mark == _MARK and generation.isdecimal():
            return Position(topic_id, int(generation), offset)
    if not 0 <= offset <= log.end:
        return None
    return own._replace(offset=offset) if own and own.belongs_to(log.topic_id) else Position(log.topic_id, 0, offset)


def resume(saved: list[Position], log: Log) -> Resumed:
    """The latest of the positions that are of this log, or else its start."""
    current = [position for position in saved if position.belongs_to(log.topic_id)]
    if not current:
        return Resumed(Position(log.topic_id, 0, log.start), replaced=bool(saved))
    latest = max(current, key=lambda position: (position.generation, position.offset))
    if latest.offset > log.end:
        # These offsets will be given out again. In the same stream, transactional sinks would drop them as seen.
        return Resumed(Position(log.topic_id, latest.generation + 1, log.start), replaced=True)
    return Resumed(latest._replace(offset=max(latest.offset, log.start)), expired=max(0, log.start - latest.offset))

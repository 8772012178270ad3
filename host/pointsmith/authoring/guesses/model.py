"""What a guess consists of."""

from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto
from typing import Any

from pointsmith.authoring.guesses.values import Keys, pointer_to


class Certainty(StrEnum):
    SURE = "Sure"
    LIKELY = "Likely"
    UNSURE = "Unsure"


@dataclass(frozen=True)
class GuessedField:
    keys: Keys
    example: Any
    certainty: Certainty = Certainty.LIKELY
    reason: str = ""
    """Why it is as certain as that."""
    reader: str = ""
    """For a time: "iso", a unit of `DateFromEpoch`, or a format of `ParseDate`."""
    zone: str = ""
    """For a time that has an abbreviation such as PDT: the zone that uses it."""
    time_of_day: "GuessedField | None" = None
    """For a date alone: the field beside it that has the rest."""
    in_envelope: bool = False
    """Whether it is outside the array whose elements are the messages."""

    @property
    def pointer(self) -> str:
        return pointer_to(self.keys)


@dataclass(frozen=True)
class PassedOver:
    """A field that looks the part, and failed on the samples."""

    keys: Keys
    role: str
    reason: str


@dataclass
class Layout:
    """Where an object, which is a message or one of its rows, keeps what tells its readings from others."""

    time: GuessedField | None = None
    device: GuessedField | None = None
    name: GuessedField | None = None
    """The field whose text names the point."""
    value: Keys | None = None
    """The field that has that point's value."""
    tags: list[GuessedField] = field(default_factory=list)
    rows: "list[Rows]" = field(default_factory=list)
    passed_over: list[PassedOver] = field(default_factory=list)

    @property
    def fields(self) -> list[GuessedField]:
        """Those that the object must have."""
        return [each for each in (self.time, self.time and self.time.time_of_day, self.device, self.name) if each]

    def has(self, role: str) -> bool:
        """Whether it, or any rows below it, has a device, time, name or tags."""
        return bool(getattr(self, role)) or self.rows_have(role)

    def rows_have(self, role: str) -> bool:
        return any(rows.layout.has(role) for rows in self.rows)

    @property
    def used(self) -> list[Keys]:
        """The fields that do not become points."""
        return list(dict.fromkeys(each.keys for each in (*self.fields, *self.tags) if not each.in_envelope))


class RowsKind(Enum):
    OBJECTS = auto()
    """`[{"ts": T, "v": 1}]`"""
    ARRAYS = auto()
    """`[[T, 1]]`"""
    COLUMNS = auto()
    """`{"time": [T], "v": [1]}`"""
    KEYED = auto()
    """`{T: {"v": 1}}`"""
    NAMED = auto()
    """`{"a": {"ts": T, "v": 1}, "b": {"ts": T, "v": 2}}`"""


@dataclass
class Rows:
    """A part of a message whose elements have a time, a device or a name of their own."""

    keys: Keys
    kind: RowsKind
    layout: Layout
    covers: list[Keys]
    """The parts of the holder that the rows stand for."""
    prefixed: bool = True
    """Whether its points' names start with its own."""


@dataclass(frozen=True)
class FromTopic:
    """What a script takes from a message's topic or key, as Python. The topic's levels are the list `levels`."""

    device: str = ""
    note: str = ""
    """On the device."""
    prefix: list[str] = field(default_factory=list)
    """The first parts of the points' names."""
    tags: dict[str, str] = field(default_factory=dict)


@dataclass
class Guess(Layout):
    """The layout of whole messages."""

    packed: list[Keys] = field(default_factory=list)
    """The texts that hold JSON."""
    quoted_numbers: bool = False
    """Whether all the numbers come as text."""
    is_bare: bool = False
    """Whether some message is a single value."""
    from_topic: FromTopic = field(default_factory=FromTopic)

    @property
    def required(self) -> list[str]:
        """The JSON Pointers that a parser needs in each message. A schema cannot see into a text."""
        needed = [each.keys for each in self.fields if not each.in_envelope]
        outer = (next((text for text in self.packed if keys[: len(text)] == text), keys) for keys in needed)
        return [pointer_to(keys) for keys in dict.fromkeys(outer) if keys]

    @property
    def keep(self) -> list[str]:
        """Those that it needs from around the messages."""
        return [each.pointer for each in self.fields if each.in_envelope]

"""The kinds of record, as Python objects. `Records` holds them by column."""

from base64 import b64decode, b64encode
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, ClassVar

from pointsmith.base.exact_json import parse_values as parse_values
from pointsmith.base.times import iso, read_iso

GOOD = 192
"""The OPC quality code of an ordinary reading."""


@dataclass(slots=True, kw_only=True)
class _Record:
    kind: ClassVar[str]
    FIELDS: ClassVar[tuple[str, ...]]

    stream: str = field(default="", compare=False, repr=False)
    sequence: int = field(default=0, compare=False, repr=False)
    message: int = field(default=0, compare=False, repr=False)
    """Numbers the messages of one run, from 0."""
    group: int = field(default=0, compare=False, repr=False)
    """Rises with each write of a message. Points that were written together share it."""
    command: str | None = field(default=None, compare=False, repr=False)
    """The network command that it was read from. The group's first record has the text, and the others ""."""

    def as_json(self) -> dict[str, Any]:
        """Its public fields, as `--format jsonl` prints them."""
        fields = {"kind": self.kind, **{name: getattr(self, name) for name in self.FIELDS}}
        if "time" in fields:
            fields["time"] = iso(getattr(self, "time"))  # noqa: B009
        return fields


@dataclass(slots=True, kw_only=True)
class Point(_Record):
    """One reading of a series, which is an entity, a name and tags."""

    kind = "point"
    FIELDS = ("entity", "name", "time", "value", "quality", "tags")

    entity: str
    name: str
    time: datetime
    value: bool | int | float | str | None
    """Finite, if a number. None only with a quality that is not Good."""
    quality: int = GOOD
    tags: dict[str, str] = field(default_factory=dict)
    replaces: bool | None = field(default=None, compare=False, repr=False)
    """True for a revision, which takes the place of its series' point at that time, whatever `on_duplicate` is.

    False for a result that may be revised later, and None for any other point.
    """


@dataclass(slots=True, kw_only=True)
class Property(_Record):
    """Facts about an entity at a time, such as its firmware version."""

    kind = "property"
    FIELDS = ("entity", "type", "time", "key", "values")

    entity: str
    type: str
    time: datetime
    key: dict[str, str] = field(default_factory=dict)
    values: dict[str, bool | int | float | str]


@dataclass(slots=True, kw_only=True)
class Event(_Record):
    """Something that happened to an entity, as text."""

    kind = "event"
    FIELDS = ("entity", "time", "text", "tags")

    entity: str
    time: datetime
    text: str
    tags: dict[str, str] = field(default_factory=dict)


@dataclass(slots=True, kw_only=True)
class Row(_Record):
    """A row of a table."""

    kind = "row"
    FIELDS = ("table", "values")

    table: str
    values: dict[str, Any]
    """JSON values. A number with more digits than a float keeps is a `Decimal`."""
    types: dict[str, str] | None = field(default=None, compare=False, repr=False)
    """The column types that JSON cannot show, such as `{"at": "timestamp"}` for what was a datetime."""


@dataclass(slots=True, kw_only=True)
class Publication(_Record):
    """A message to send, as `app.Publish` writes it. Its kind is `message`."""

    kind = "message"
    FIELDS = ("topic", "payload", "key", "retain", "headers")

    topic: str
    payload: bytes
    key: bytes | None = None
    retain: bool = False
    headers: dict[str, str] = field(default_factory=dict)

    def as_json(self) -> dict[str, Any]:
        """The payload and key are text. Unless both are UTF-8, they are in Base64, and `base64` is true."""
        fields = _Record.as_json(self)
        binary = {name: fields[name] for name in ("payload", "key") if fields[name] is not None}
        try:
            return fields | {name: data.decode() for name, data in binary.items()}
        except UnicodeDecodeError:
            return fields | {name: b64encode(data).decode() for name, data in binary.items()} | {"base64": True}


Record = Point | Property | Event | Row | Publication
"""A record of any kind."""

CLASSES: dict[str, Any] = {each.kind: each for each in (Point, Property, Event, Row, Publication)}
"""By kind, in the order of `Records.tables`."""
NAMED_BY = {"point": "name", "property": "type", "row": "table", "message": "topic"}
"""The field that says what a record of each kind is. An event has none."""


def from_json(fields: dict[str, Any]) -> Record:
    """The reverse of `as_json`."""
    fields = dict(fields)
    if "time" in fields:
        fields["time"] = read_iso(fields["time"])
    if fields["kind"] == "message":
        read = b64decode if fields.pop("base64", False) else str.encode
        fields |= {name: read(fields[name]) for name in ("payload", "key") if fields[name] is not None}
    record: Record = CLASSES[fields.pop("kind")](**fields)
    return record

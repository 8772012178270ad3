"""What placeholders are filled in from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo


class Missing(ValueError):
    """A placeholder has no value here. `!default` stands in for it."""


@dataclass(slots=True, kw_only=True)
class Scope:
    """What the placeholders of a `Template` are filled in from."""

    now: int
    """Microseconds since 1970."""
    zone: ZoneInfo
    item: str | None = None
    item_columns: Sequence[str] = ()
    item_separator: str = ","
    origin: str = ""
    """A URL, or a file's path."""
    lists: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The rows of each item list, for LOOKUP. Each is indexed on first use: replace a list, and never change it."""
    record: Any = None
    """The matched object."""
    path: Sequence[str | int] = ()
    """The keys and indexes from the document's root to `record`."""
    date: datetime | None = None
    """DATE_ITEM's current step. `Template.steps` sets it."""

"""Where on the page someone is. It is kept in the URL, so that a reload, Back or a link returns there."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import parse_qsl, urlencode

from pointsmith import PointsmithError
from pointsmith.kit import iso, to_datetime
from pointsmith.library import parse_moment

_TEXTS = ("view", "job", "tab", "name", "table", "range", "reason", "search")
_TIMES = {"since": "from", "until": "to"}
_TAG = "tag."


@dataclass(frozen=True)
class Place:
    """An empty field leaves the choice to the view."""

    view: str = ""
    job: str = ""
    """Its label in the bar's list. In a URL, its name will do too."""
    tab: str = ""
    name: str = ""
    table: str = ""
    entities: tuple[str, ...] = ()
    tags: tuple[tuple[str, str], ...] = ()
    range: str = ""
    since: int | None = None
    """With `until`, a range that stays put, in microseconds since 1970."""
    until: int | None = None
    reason: str = ""
    search: str = ""
    page: int = 0

    @classmethod
    def from_query(cls, query: str) -> "Place":
        """What makes no sense is left out."""
        pairs = parse_qsl(query.removeprefix("?"), keep_blank_values=True)
        given = dict(pairs)
        fields: dict[str, Any] = {name: given[name] for name in _TEXTS if name in given}
        for field, name in _TIMES.items():
            with suppress(KeyError, PointsmithError, OverflowError, ValueError):
                to_datetime(moment := parse_moment(given[name]))
                fields[field] = moment
        if (page := given.get("page", "")).isdecimal() and len(page) < 9:
            fields["page"] = max(int(page) - 1, 0)
        entities = tuple(value for name, value in pairs if name == "entity")
        tags = tuple((name.removeprefix(_TAG), value) for name, value in given.items() if name.startswith(_TAG))
        return cls(entities=entities, tags=tags, **fields)

    def query(self) -> str:
        pairs = [(name, getattr(self, name)) for name in _TEXTS if getattr(self, name)]
        pairs += [("entity", entity) for entity in self.entities]
        pairs += [(_TAG + name, value) for name, value in self.tags]
        times = {name: getattr(self, field) for field, name in _TIMES.items()}
        pairs += [(name, iso(to_datetime(moment))) for name, moment in times.items() if moment is not None]
        pairs += [("page", self.page + 1)] * bool(self.page)
        return urlencode(pairs, safe=":/", errors="replace")

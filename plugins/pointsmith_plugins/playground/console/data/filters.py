"""The Data view's choices of name, entities, tags, table and time range."""

from pointsmith import JobError
from pointsmith.kit import clock, to_datetime
from pointsmith.library import parse_moment
from pointsmith_plugins.playground.console.cells import moment
from pointsmith_plugins.playground.console.context import Context
from pointsmith_plugins.playground.console.data.answers import RANGES, Answer
from pointsmith_plugins.playground.console.parts.controls import Choice, Field
from pointsmith_plugins.playground.widgets import box, telling_errors

_FIXED = "fixed"
_RANGES = {"": "Automatic", **{key: f"Last {key}" for key in RANGES}, "all": "All time", _FIXED: "From and to"}


class Filters:
    def __init__(self, context: Context) -> None:
        self._context, change = context, context.change
        self._answer: Answer | None = None
        with box("filters") as self.root:
            self._name = Choice("Name", lambda name: change(name=name or ""), search=True, clearable=True)
            self._table = Choice("Table", lambda table: change(table=table), search=True)
            self._entities = Choice(
                "Entity",
                lambda chosen: change(entities=tuple(chosen or ())),
                search=True,
                multiple=True,
                clearable=True,
                new_value_mode="add-unique",
                key_generator=lambda typed: typed,
            )
            self._tags = Choice("Tags", self._choose_tags, search=True, multiple=True, clearable=True)
            self._search = Field("Search the rows", lambda words: change(search=words, is_step=False))
            self._range = Choice("Range", self._choose_range).classes("range")
            self._since = Field("From", lambda typed: self._enter_time("since", typed), live=False).classes("time")
            self._until = Field("To", lambda typed: self._enter_time("until", typed), live=False).classes("time")

    def offer(self, answer: Answer | None) -> None:
        self._answer = answer

    def show(self) -> None:
        place, known = self._context.place, self._answer
        tab = place.tab or "chart"
        is_fixed = place.since is not None or place.until is not None
        self._name.show(known.names if known else (), place.name or None)
        self._table.show(known.tables if known else (), place.table or None)
        self._entities.show(known.entities if known else (), list(place.entities))
        self._tags.show(known.tags if known else (), list(place.tags), "=".join)
        self._range.show(_RANGES, _FIXED if is_fixed else place.range * (place.range in _RANGES), _RANGES.__getitem__)
        self._search.show(place.search)
        for field, time in (self._since, place.since), (self._until, place.until):
            field.show("" if time is None else moment(time, exact=True))
        has_range = tab not in ("latest", "rows")
        offered = {
            self._name: tab in ("chart", "latest", "points", "text"),
            self._table: tab == "rows",
            self._search: tab == "rows",
            self._entities: tab != "rows",
            self._tags: tab != "rows" and bool(place.tags or (known and known.tags)),
            self._range: has_range,
            self._since: has_range and is_fixed,
            self._until: has_range and is_fixed,
        }
        for control, is_offered in offered.items():
            control.set_visibility(is_offered)

    def _choose_tags(self, chosen: list[tuple[str, str]] | None) -> None:
        """A tag has one value, so a second takes the place of the first."""
        self._context.change(tags=tuple(dict(chosen or ()).items()))

    def _choose_range(self, chosen: str) -> None:
        page = self._context.place.page * (self._context.place.tab == "chart")
        if chosen != _FIXED:
            self._context.change(range=chosen, since=None, until=None, page=page)
            return
        drawn = self._answer and self._answer.chart
        since, until = (
            (drawn["since"] / 1000, drawn["until"] / 1000) if drawn else (clock() / 1e6 - 3600, clock() / 1e6)
        )
        self._context.change(range="", since=int(since) * 10**6, until=int(until + 1) * 10**6, page=page)

    def _enter_time(self, end: str, typed: str) -> None:
        with self.root, telling_errors():
            place = self._context.place
            times = {"since": place.since, "until": place.until, end: _parsed(typed.strip()) if typed.strip() else None}
            if times["since"] is not None and times["until"] is not None and times["since"] >= times["until"]:
                raise JobError("From has to be before To.")
            self._context.change(range="", since=times["since"], until=times["until"])


def _parsed(typed: str) -> int:
    try:
        to_datetime(time := parse_moment(typed))
    except (OverflowError, ValueError):
        raise JobError(f"{typed!r} is too far off. Choose a time in the years 1 to 9999.") from None
    return time

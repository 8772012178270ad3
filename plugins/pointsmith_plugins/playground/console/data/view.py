"""A job's chart and tables. They follow the store by themselves."""

from dataclasses import replace
from typing import TYPE_CHECKING

from nicegui import run

from pointsmith import PointsmithError
from pointsmith.kit import counted
from pointsmith.library.browsing import reading
from pointsmith_plugins.playground.console.context import Context
from pointsmith_plugins.playground.console.data.answers import (
    MOST_LINES,
    MOST_ROWS,
    TABS,
    Answer,
    Question,
    answer,
    read_table,
)
from pointsmith_plugins.playground.console.data.chart import Chart
from pointsmith_plugins.playground.console.data.export import MOST_EXPORTED, export
from pointsmith_plugins.playground.console.data.filters import Filters
from pointsmith_plugins.playground.console.data.sql import SqlBox
from pointsmith_plugins.playground.console.following import Follower
from pointsmith_plugins.playground.console.parts.controls import Notice, Pager, Tabs, Vacancy, pane_title
from pointsmith_plugins.playground.console.parts.listing import Listing
from pointsmith_plugins.playground.place import Place
from pointsmith_plugins.playground.widgets import box, button, telling_errors, text

if TYPE_CHECKING:
    import pyarrow as pa

_NO_STORE = "database", "No store yet", "`pointsmith run` or `pointsmith serve` makes one. --store names another."
_NO_JOB = "search_off", "No such job", "Choose one in the bar at the top."
_NO_MATCH = "filter_alt_off", "Nothing matches", "Widen the range, or clear a filter."
_NOUNS = {"": "records", "chart": "points with numbers", "latest": "points", "text": "points with text"}


class DataView:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._shown: Answer | None = None
        with box("view console data") as self.root, box("pane data-pane"):
            with box("pane-head"):
                self._job = pane_title("Data")
                self._tabs = Tabs(TABS | ({"sql": "SQL"} if context.owner else {}), self._choose_tab)
                with box("actions"):
                    button("CSV", self._export, symbol="download", look="quiet").classes("once")
            self._filters = Filters(context)
            notice = Notice()
            with box("data-body") as self._body:
                with box("chart-area") as self._chart_area:
                    self._chart = Chart(self._zoom, self._zoom_out)
                    with box("chart-foot"):
                        self._extent = text("", "aside extent")
                        self._strays = button("Show all", lambda: self._keep_page(range="all"), look="quiet")
                        self._reset = button("Zoom out", self._zoom_out, symbol="zoom_out", look="quiet")
                        with box("actions chart-key") as self._key:
                            text("Uncertain", "aside key-uncertain")
                            text("Bad", "aside key-bad")
                with box("table-area"):
                    with box("pane-body"):
                        self._table = Listing("Records", self._pick)
                    self._pager = Pager(lambda page: context.change(page=page))
                self._vacancy = Vacancy()
            self._sql = SqlBox(context) if context.owner else None
        self._follower = Follower(context.store, answer, self._show_answer, self.root, notice)

    def show(self) -> None:
        place, job = self._context.place, self._context.job
        is_sql = bool(self._sql) and place.tab == "sql"
        self._job.text = place.job
        self._tabs.show(place.tab if is_sql or place.tab in TABS else "chart")
        for part in self._filters.root, self._body:
            part.set_visibility(not is_sql)
        if self._sql:
            self._sql.root.set_visibility(is_sql)
            self._sql.show()
        if self._shown and (is_sql or not job or _subject(self._shown.place) != _subject(place)):
            if self._shown.place.job != place.job:
                self._filters.offer(None)
            self._draw(None)
        if not job:
            self._vacancy.show(_NO_JOB)
        self._filters.show()
        self._follower.ask(Question(job.name, place) if job and not is_sql else None)

    def pulse(self) -> None:
        self._follower.pulse()

    def _show_answer(self, found: Answer | None) -> None:
        self._filters.offer(found)
        self._draw(found)
        question = self._follower.question
        if found is None or question is None:
            self._vacancy.show(_NO_STORE)
        elif self._context.place != question.place:  # The view was left meanwhile.
            return
        elif found.place.page and not found.rows:
            self._context.change(is_step=False)
        elif found.place != question.place:
            # What was chosen for the user stays chosen, even when the job stores something new.
            self._follower.question = replace(question, place=found.place)
            self._context.go(found.place, is_step=False)
        self._filters.show()

    def _draw(self, found: Answer | None) -> None:
        self._shown = found
        self._chart_area.set_visibility(bool(found and found.chart))
        self._chart.show(found.chart if found else None)
        if found is None:
            self._table.show((), [])
            self._pager.set_visibility(False)
            self._vacancy.show(None)
            return
        place = found.place
        self._table.props["pickable"] = bool(found.series)
        self._table.show(found.columns, found.rows, subject=f"{_subject(place)} {place.page}")
        self._pager.show(place.page, MOST_LINES if found.chart else MOST_ROWS, len(found.rows), found.total)
        self._extent.text = found.extent + f" · {counted(found.strays, 'point')} far outside" * bool(found.strays)
        self._key.set_visibility(bool(found.chart and any(line["doubtful"] for line in found.chart["lines"])))
        self._strays.set_visibility(bool(found.strays))
        self._reset.set_visibility(place.since is not None or place.until is not None)
        self._vacancy.show(None if found.rows else _why_empty(found))

    def _choose_tab(self, tab: str) -> None:
        """The chart and its points are two sides of one name."""
        place = self._context.place
        keeps_name = {place.tab, tab} <= {"chart", "points"} and (tab == "points" or self._is_numeric(place.name))
        self._context.change(tab=tab, name=place.name * keeps_name, search="")

    def _is_numeric(self, name: str) -> bool:
        return bool(self._shown and name in self._shown.numeric_names)

    def _pick(self, number: int) -> None:
        """Charts that series alone, or all of them again."""
        if not (self._shown and self._shown.series):
            return
        series, place = self._shown.series[number], self._context.place
        only = {"entities": (series.entity,), "tags": tuple(series.tag_values.items())}
        if place.tab == "chart" and (place.entities, place.tags) == tuple(only.values()):
            only = {"entities": (), "tags": ()}
        tab = "chart" if self._is_numeric(series.name) else "points"
        self._context.change(tab=tab, name=series.name, is_step=True, **only)

    def _zoom(self, since: int, until: int) -> None:
        unit = 10**6 if until - since > 60 * 10**6 else 1000
        self._keep_page(range="", since=since // unit * unit, until=(until // unit + 1) * unit)

    def _zoom_out(self) -> None:
        self._keep_page(since=None, until=None)

    def _keep_page(self, **fields: object) -> None:
        self._context.change(is_step=True, page=self._context.place.page, **fields)

    async def _export(self) -> None:
        with self.root, telling_errors():
            place, question = self._context.place, self._follower.question
            if self._sql and place.tab == "sql":
                await self._sql.export()
            elif question and self._shown and self._shown.rows:
                table = await run.io_bound(self._read_all, replace(question, place=self._shown.place))
                name = place.table if place.tab == "rows" else place.name or place.tab
                await export(table, question.job, name)
            else:
                raise PointsmithError("There is nothing here to export.")

    def _read_all(self, question: Question) -> "pa.Table":
        with reading(self._context.store.path) as reader:
            table = read_table(reader, question, MOST_EXPORTED + 1)
        if table is None:
            raise PointsmithError("That table has gone.")
        return table


def _subject(place: Place) -> tuple[object, ...]:
    """What is shown of one must never stand under the heading of another, however long the store takes."""
    return place.job, place.tab, place.name, place.table, place.entities, place.tags


def _why_empty(found: Answer) -> tuple[str, str, str]:
    place = found.place
    has_range = place.tab != "rows" and (place.range not in ("", "all") or place.since or place.until)
    if place.entities or place.tags or place.search or place.name or (has_range and found.entities):
        return _NO_MATCH
    return "monitoring", "Nothing yet", f"{place.job} has stored no {_NOUNS.get(place.tab, place.tab)}."

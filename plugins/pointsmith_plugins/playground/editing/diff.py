"""The diff of the editors' texts against history: a table of what differs, and one series before and after."""

from collections.abc import Callable
from functools import partial

from nicegui import ui

from pointsmith import PointsmithError
from pointsmith.kit import counted
from pointsmith.library import Difference, diff, parse_moment
from pointsmith_plugins.playground.editing.change import ChangePane
from pointsmith_plugins.playground.editing.interface import WorkspaceInterface
from pointsmith_plugins.playground.editing.progress import ProgressLine
from pointsmith_plugins.playground.editing.reprocess import Reprocessing
from pointsmith_plugins.playground.model.history import Change, changes_of, summary_of
from pointsmith_plugins.playground.model.preview import printable
from pointsmith_plugins.playground.model.watched import Watched
from pointsmith_plugins.playground.widgets import box, button, empty, telling_errors, text

_MOST_ROWS = 200


class DiffPane:
    def __init__(self, space: WorkspaceInterface, on_close: Callable[[], None]) -> None:
        self._space = space
        self._work = Watched()
        self._changes: list[Change] = []
        self._rows: dict[int, ui.element] = {}
        self._compared: object = None
        """The texts and the range that the table is about."""
        self._moment: tuple[str, int | None] = ("", None)
        with box("pane diff-pane") as self.root:
            with box("pane-head"):
                button("Back to the records", on_close, symbol="arrow_back", look="bare")
                text("Diff", "pane-title")
                self._since = ui.input(placeholder="all history", on_change=self.check_age).classes(
                    "choice boxed since"
                )
                self._since.props("dense borderless prefix=Since aria-label=Since").on("keydown.enter", self.compare)
                self._since.props["title"] = "An age, such as 2h or 7d, or an ISO 8601 time"
                self._compare = button("Compare", self.compare, symbol="refresh", look="quiet")
                with box("actions"):
                    self._summary = text("", "status")
                    reprocess = button("Reprocess", lambda: self._reprocessing.ask(), symbol="published_with_changes")
            self._reprocessing = Reprocessing(space, reprocess, self._range, self._is_current, self.reset)
            self._progress = ProgressLine()
            self._notices = box("diff-notices")
            with box("pane-body") as self._body:
                self._vacant = box("fill")
                with box("fill diff") as self._result:
                    with box("diff-list"):
                        self._find = ui.input(placeholder="Find a name, entity or tag", on_change=self._draw_table)
                        self._find.props("dense borderless debounce=200 aria-label='Find a series'")
                        self._find.classes("choice search")
                        self._table = box("scrolls diff-table")
                    self._change = ChangePane(space.take)
        ui.context.client.on_disconnect(lambda: self._work.stop.set())
        self.reset()

    def reset(self) -> None:
        self._work.stop.set()
        self._work, self._compared = Watched(), None
        self._progress.hide()
        self._say(
            "difference", "Not compared yet", "Compare runs past messages through these texts. It writes nothing."
        )

    def check_age(self) -> None:
        """Call it when the texts may have changed."""
        is_old = self._compared is not None and not self._is_current()
        self._body.classes(replace="pane-body" + " stale" * is_old)
        self._summary.classes(add="outdated" * is_old, remove="outdated" * (not is_old))
        self._compare.classes(add="on" * is_old, remove="on" * (not is_old))

    async def compare(self) -> None:
        self.reset()
        self._say("difference", "Comparing", "Each past message runs as it did then, and with these texts.")
        work, job, self._moment = self._work, self._space.job, ("", None)
        with self._space.root, telling_errors():
            try:
                compared, since, store = self._subject(), self._range(), self._space.store.path
                call = partial(diff, job.job_file.path, since=since, texts=job.texts(), lines=True, store=store)
                show = partial(self._show_progress, work)
                found = await work.run(partial(call, workers=1, reporter=work, stop=work.stop), show)
            except PointsmithError as error:
                if work is self._work:
                    self._say("error", "Not compared", self._space.folder.shown(printable(str(error))))
                return
            finally:
                if work is self._work:
                    self._progress.hide()
            if work is self._work:
                self._show(found, work.notices)
                self._compared = compared
                self.check_age()

    def _subject(self) -> object:
        return self._space.job.all_texts(), self._since.value.strip()

    def _is_current(self) -> bool:
        return self._compared == self._subject()

    def _range(self) -> int | None:
        """An age counts from the comparison, so that a reprocess takes in all that was compared."""
        if (given := self._since.value.strip()) != self._moment[0]:
            self._moment = given, parse_moment(given) if given else None
        return self._moment[1]

    def _show_progress(self, work: Watched) -> None:
        if work is self._work:
            self._progress.show("Comparing", work)

    def _say(self, symbol: str, title: str, advice: str) -> None:
        self._summary.set_visibility(False)
        self._notices.clear()
        self._result.set_visibility(False)
        with self._vacant.clear():
            empty(symbol, title, advice)
        self._vacant.set_visibility(True)
        self.check_age()

    def _show(self, found: Difference, notices: list[str]) -> None:
        self._changes = changes_of(found)
        if not found.messages:
            self._say("history", "Nothing to compare", printable(" ".join(notices)))
            return
        if found.is_equal:
            self._say("check_circle", "No difference", "These texts give the records that the job gave then.")
        else:
            self._vacant.set_visibility(False)
            self._result.set_visibility(True)
            self._find.set_visibility(len(self._changes) > 8)
            self._find.value = ""
            self._draw_table()
            self._select(next((n for n, each in enumerate(self._changes[:_MOST_ROWS]) if each.series), 0))
        self._summary.text = summary_of(found)
        self._summary.classes(
            replace="status " + ("bad" if found.now_rejected else "good" if found.is_equal else "warn")
        )
        self._summary.set_visibility(True)
        with self._notices:
            for notice in notices:
                text(printable(notice), "aside")

    def _draw_table(self) -> None:
        wanted = (self._find.value or "").strip().casefold()
        found = [(number, each) for number, each in enumerate(self._changes) if wanted in each.title.casefold()]
        self._rows = {}
        with self._table.clear():
            with box("diff-row diff-heading"):
                for heading in "series", "changed", "added", "removed", "such as":
                    text(heading)
            for number, change in found[:_MOST_ROWS]:
                self._rows[number] = self._draw_row(change).on("click", partial(self._select, number), [])
            if len(found) > _MOST_ROWS:
                text(f"{counted(len(found) - _MOST_ROWS, 'more row')}. Find shows any of them.", "aside diff-more")

    def _draw_row(self, change: Change) -> ui.element:
        with ui.element("button").classes("diff-row" if change.series else "diff-row of-rejects") as row:
            with box("diff-name"):
                text(change.name)
                text(change.where, "aside")
            for count, tone in zip(change.counts, ("changed", "added", "removed"), strict=True):
                text(f"{count:,}" if count else "", tone)
            text(change.such_as, "diff-such")
        return row

    def _select(self, chosen: int) -> None:
        for number, row in self._rows.items():
            row.classes(add="active" * (number == chosen), remove="active" * (number != chosen))
        self._change.show(self._changes[chosen])

"""The records' pane, with what went wrong above them."""

from collections.abc import Callable
from functools import partial

from nicegui import ui

from pointsmith.kit import counted
from pointsmith_plugins.playground.model.files import ProjectFolder
from pointsmith_plugins.playground.model.preview import Preview, Problem, RecordGrid
from pointsmith_plugins.playground.widgets import box, empty, fill_grid, grid, icon, tab, text

_MOST_PROBLEMS, _MOST_GRIDS = 20, 8
_HEADINGS = {
    "job": "The job cannot run",
    "read": "cannot be read",
    "topic": "has a topic that no block takes",
    "decode": "cannot be decoded",
    "schema": "fails the schema",
}


class RecordsPane:
    def __init__(self, folder: ProjectFolder, reveal: Callable[[Problem], None]) -> None:
        self._folder, self._reveal = folder, reveal
        self._tables: dict[str, RecordGrid] = {}
        self._grids: dict[str, ui.table] = {}
        """They are refilled and hidden, never replaced, so that each stays where it was scrolled to."""
        self._current = ""
        with box("pane records-pane"):
            with box("pane-head"):
                text("Records", "pane-title")
                self._tabs = box("tabs")
                with box("actions status") as self._status:
                    ui.spinner(size="12px", color=None)
                    self._summary = text("")
            self._problems = box("problems")
            with box("pane-body") as self._body:
                self._notes = box("")

    def start(self) -> None:
        self._status.classes("busy")

    def clear(self) -> None:
        for made in self._grids.values():
            made.delete()
        self._tables, self._grids = {}, {}

    def show(self, preview: Preview) -> None:
        broken = any(problem.stage == "job" for problem in preview.problems)
        rejected = len(preview.problems)
        summary = f"{counted(preview.messages, 'message')} · {counted(preview.records, 'record')}"
        self._summary.text = "Not run" if broken else summary + f" · {rejected:,} rejected" * bool(rejected)
        self._status.classes(replace="actions status" + (" bad" if rejected else " good" * bool(preview.records)))
        with self._problems.clear():
            for problem in preview.problems[:_MOST_PROBLEMS]:
                self._draw_problem(problem, preview.messages)
        # A half-typed line keeps the last records in view, greyed.
        self._body.classes(replace="pane-body" + " stale" * broken)
        if not broken:
            self._tables = preview.tables
        self._choose(self._current)
        if not self._tables and not preview.problems:
            with self._notes:
                advice = "Output says why." if preview.messages else "Paste a message, or pick a sample."
                empty("scatter_plot", "No records", advice)

    def _draw_problem(self, problem: Problem, messages: int) -> None:
        subject = f"Message {problem.message} " if messages > 1 else "The message "
        with box("problem").props("role=alert").on("click", partial(self._reveal, problem), []):
            icon("error")
            with box("problem-body"):
                with box("problem-head"):
                    text(
                        subject * (problem.stage != "job") + _HEADINGS.get(problem.stage, "was rejected"),
                        "problem-title",
                    )
                    if problem.file and problem.line:
                        text(f"{problem.file.path.name}:{problem.line}", "place")
                    if problem.pointer:
                        text(problem.pointer, "place")
                text(self._folder.shown(problem.text), "problem-text")

    def _choose(self, title: str) -> None:
        self._current = title if title in self._tables else next(iter(self._tables), title)
        with self._tabs.clear():
            for name, table in self._tables.items():
                tab(name, partial(self._choose, name), active=name == self._current, count=table.total)
        self._notes.clear()
        if shown := self._tables.get(self._current):
            self._fill(self._current, shown)
        for name, made in self._grids.items():
            is_hidden = not shown or name != self._current
            made.classes(add="put-away" * is_hidden, remove="put-away" * (not is_hidden))

    def _fill(self, title: str, table: RecordGrid) -> None:
        if title in self._grids:
            fill_grid(self._grids[title], table)
        else:
            if len(self._grids) >= _MOST_GRIDS:  # A table's name passes through many spellings as it is typed.
                self._grids.pop(next(reversed(self._grids))).delete()
            with self._body:
                self._grids[title] = grid(table)
        if table.total > len(table.rows):
            with self._notes:
                text(f"The first {len(table.rows):,} of {table.total:,}", "more")

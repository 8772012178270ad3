"""The SQL box. It can read all of the store, scripts' state and rejected messages too, so viewers do not get it."""

import time
from typing import TYPE_CHECKING

from nicegui import run, ui

from pointsmith import PointsmithError
from pointsmith.kit import counted
from pointsmith.library.browsing import confined_query
from pointsmith_plugins.playground.console.cells import table_rows
from pointsmith_plugins.playground.console.context import Context
from pointsmith_plugins.playground.console.data.export import MOST_EXPORTED, export
from pointsmith_plugins.playground.console.parts.controls import Notice, Vacancy
from pointsmith_plugins.playground.console.parts.listing import Listing
from pointsmith_plugins.playground.widgets import box, button, text

if TYPE_CHECKING:
    import pyarrow as pa

_SECONDS, _MOST_ROWS, _MOST_CELLS = 10, 1000, 30_000
_NO_PYTHON_VALUE = OverflowError, TypeError, ValueError
"""As for an infinite time, or a map whose keys are lists."""
_EXAMPLE = """\
SELECT entity, name, count(*) AS points, avg(value) AS mean, max(time) AS latest
FROM points WHERE job = '{}'
GROUP BY ALL ORDER BY ALL"""
_ADVICE = f"It reads points, properties, events, rejects and the row tables, and no files, for up to {_SECONDS} s."


class SqlBox:
    def __init__(self, context: Context) -> None:
        self._context, self._example = context, ""
        with box("sql") as self.root:
            with box("sql-entry"):
                self._text = ui.textarea().props("borderless dense spellcheck=false rows=5 aria-label=SQL")
                for keys in "ctrl", "meta":
                    self._text.on(f"keydown.{keys}.enter", self._run, [])
                with box("sql-actions"):
                    self._button = button("Run", self._run, symbol="play_arrow", look="primary").classes("once")
                    self._button.props["title"] = "Ctrl+Enter"
                    self._extent = text("", "aside")
            self._notice = Notice().classes("code")
            with box("pane-body"):
                self._result = Listing("Result")
                self._vacancy = Vacancy()
        self._vacancy.show(("database", "Ask the store", _ADVICE))

    def show(self) -> None:
        """The example follows the job until it is edited."""
        job = self._context.job
        if (self._text.value or "") == self._example:
            self._text.value = self._example = _EXAMPLE.format((job.name if job else "").replace("'", "''"))

    async def export(self) -> None:
        if (table := await self._query(MOST_EXPORTED + 1)) is not None:
            try:
                await export(table, "query")
            except _NO_PYTHON_VALUE as error:
                self._refuse(error)

    async def _run(self) -> None:
        if not self._button.enabled:
            return
        self._result.show((), [])
        self._vacancy.show(None)
        self._extent.text, started = "", time.monotonic()
        if (table := await self._query(_MOST_ROWS + 1)) is None:
            return
        most = min(_MOST_ROWS, max(_MOST_CELLS // table.num_columns, 1))
        try:
            rows = await run.io_bound(table_rows, table.slice(0, most))
        except _NO_PYTHON_VALUE as error:
            self._refuse(error)
            return
        self._result.show(table.column_names, rows, subject=str(started))
        self._vacancy.show(None if rows else ("database", "No rows", "The query ran, and found nothing."))
        counts = f"The first {counted(most, 'row')}" if len(table) > most else counted(len(rows), "row")
        self._extent.text = f"{counts} · {time.monotonic() - started:.1f} s"

    def _refuse(self, error: Exception) -> None:
        self._notice.show("bad", f"A value cannot be shown ({error}). Cast its column to VARCHAR.")

    async def _query(self, most: int) -> "pa.Table | None":
        self._notice.hide()
        self._button.disable()
        self.root.classes("loading")
        try:
            sql, store = self._text.value or "", self._context.store.path
            return await run.io_bound(confined_query, sql, most=most, seconds=_SECONDS, store=store)
        except PointsmithError as error:
            self._notice.show("bad", str(error))
            return None
        finally:
            self._button.enable()
            self.root.classes(remove="loading")

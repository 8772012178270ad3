"""The bar at the top: the job, the views, whether `serve` runs, and what is said when the page loses its server."""

import json
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from nicegui import ui

from pointsmith_plugins.playground.console.context import Context
from pointsmith_plugins.playground.console.overview import Snapshot
from pointsmith_plugins.playground.console.parts.controls import Choice, Tabs
from pointsmith_plugins.playground.dialogs import dialog
from pointsmith_plugins.playground.widgets import box, button, icon, text

_LOGO = Path(__file__).parent / "static" / "logo.svg"
_SERVING = {"good": "serve is running", "bad": "serve has stopped", "": "serve is not running"}
_AWAY = {
    "lost": "The playground does not answer, so what you see is out of date. This page keeps trying.",
    "restarted": "The playground was restarted, and this page's link has expired. Open the URL that it printed.",
}


class Bar:
    def __init__(
        self, context: Context, pick: Callable[[str], Awaitable[None]], switch: Callable[[str], Awaitable[None]]
    ) -> None:
        self._context, self._pick = context, pick
        self.views = {"jobs": "Jobs", "data": "Data", "rejects": "Rejects"}
        self.views |= {"editor": "Editor"} if context.owner else {}
        self.editors_job = ""
        """Its label, which the list shows while the editor does."""
        self.snapshot: Snapshot | None = None
        """The one that it shows."""
        self._title = ""
        with box("bar") as self.root:
            with box("bar-start") as self._start:
                ui.html(_LOGO.read_text(), sanitize=False).classes("logo")
                text("Pointsmith", "brand")
                self._picker = Choice("Job", self._picked).classes("picker")
                self._picker.on("popup-show", context.overview.expire)
            self._tabs = Tabs(self.views, switch).classes("switch")
            with box("actions") as self._actions:
                with box("serving") as self._serving:
                    self._serving_text = text("")
                if not context.owner:
                    text("View only", "badge")
                theme = button("Light or dark", lambda: None, symbol="contrast", look="bare")
                theme.on("click", js_handler="() => pointsmith.switchTheme()")
        for state, explanation in _AWAY.items():
            with box(f"away {state}").props("role=alert"):
                icon("cloud_off")
                text(explanation)

    def add_owners_buttons(self, new: Callable[[], Any], save: Callable[[], Any], viewers_token: str) -> ui.button:
        """Returns Save."""
        with self._start:
            button("New from a message", new, symbol="add", look="quiet").classes("new-job")
        with self._actions:
            button("View-only link", lambda: self._share(viewers_token), symbol="link", look="bare")
            return button("Save", save, symbol="save", look="primary")

    def show(self) -> None:
        self.snapshot = snapshot = self._context.overview.snapshot
        place, job = self._context.place, self._context.job
        current = self.editors_job if place.view == "editor" else place.job
        self._picker.show(sorted(each.label for each in snapshot.jobs), current or None)
        failing = sum(each.state.tone == "bad" for each in snapshot.jobs)
        self._tabs.show(place.view, {"jobs": failing, "rejects": job.rejects if job else 0})
        tone = "good" if snapshot.is_served else "bad" if snapshot.was_served else ""
        words = _SERVING[tone]
        self._serving.classes(replace=f"serving {tone}")
        self._serving_text.text = words
        self._serving.props["title"] = f"{words}. Store: {self._context.store.path}" if self._context.owner else words
        alarm = f"{words} · " if tone == "bad" else f"{failing} failing · " if failing else ""
        if (title := f"{alarm}{f'{current} · ' if current else ''}Pointsmith") != self._title:
            self._title = title
            self.root.client.run_javascript(f"document.title = {json.dumps(title)}")

    async def _picked(self, label: str) -> None:
        await self._pick(label)
        self.show()

    async def _share(self, token: str) -> None:
        query = json.dumps(self._context.place.query())
        url = await self.root.client.run_javascript(f"pointsmith.url({query}, {json.dumps(token)})", timeout=30)
        with dialog("View-only link") as showing:
            text(
                "It shows how the jobs are doing, their data and why messages were rejected. It shows no files, logs, "
                "rejected messages or SQL box, and changes nothing. It works on this machine, or through a tunnel to "
                "its port, until the playground stops.",
                "dialog-text",
            )
            text(url, "dialog-code link")
            with box("dialog-answers"):
                button("Close", showing.close, look="quiet")
                copy = button("Copy", showing.close, look="primary")
                copy.on("click", js_handler=f"() => navigator.clipboard.writeText({json.dumps(url)})")
        await showing

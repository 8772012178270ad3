"""One browser tab: the bar at the top, and the two views under it."""

from functools import partial
from pathlib import Path
from urllib.parse import quote

from nicegui import ui

from pointsmith.library import find_jobs
from pointsmith_plugins.playground.dialogs import ask
from pointsmith_plugins.playground.editing.shortcuts import actions_for
from pointsmith_plugins.playground.editing.workspace import Workspace
from pointsmith_plugins.playground.model.files import OpenFile, ProjectFolder
from pointsmith_plugins.playground.model.job import OpenJob
from pointsmith_plugins.playground.model.messages import Messages
from pointsmith_plugins.playground.model.store import ProjectStore
from pointsmith_plugins.playground.store_view import StoreView
from pointsmith_plugins.playground.widgets import box, button, select, tab, telling_errors, text

STATIC = Path(__file__).parent / "static"


def _load_static_files() -> None:
    """`page.css` and `page.js` come first, so that each view's files can build on them."""
    for suffix, tag in ("css", "style"), ("js", "script"):
        for path in sorted(STATIC.glob(f"*.{suffix}"), key=lambda path: (path.stem != "page", path.stem)):
            ui.add_head_html(f"<{tag}>{path.read_text()}</{tag}>")


class Page:
    def __init__(self, folder: ProjectFolder, store: ProjectStore) -> None:
        self._folder = folder
        self._jobs: dict[str, Path] = {}
        self._shown: tuple[Path, bool] | None = None
        _load_static_files()
        ui.colors(primary="#5b66dd")
        with box("bar") as self._bar:
            ui.html((STATIC / "logo.svg").read_text(), sanitize=False).classes("logo")
            text("Pointsmith", "brand")
            self._picker = select("Job", lambda event: self._pick(event.value)).classes("boxed picker")
            self._picker.props("prefix=Job").on("popup-show", self._list_jobs)
            button("New from a message", self._start_new, symbol="add", look="quiet")
            self._tabs = box("tabs switch")
            with box("actions"):
                theme = button("Light or dark", lambda: None, symbol="contrast", look="bare")
                theme.on("click", js_handler="() => setDark(!Quasar.Dark.isActive)")
                self._save = button("Save", lambda: self._workspace.save(), symbol="save", look="primary")
        self._workspace = Workspace(folder, store, self._show_state, actions_for)
        self._store = StoreView(store, self._edit, self._before_replay)
        self._show_view("Editor")
        ui.on("save", self._workspace.save)

    async def start(self, label: str) -> None:
        await ui.context.client.connected(timeout=60)
        self._list_jobs()
        job = self._workspace.job
        with telling_errors():
            if job_file := self._jobs.get(label) or next(iter(self._jobs.values()), None):
                job = OpenJob(OpenFile(job_file))
        await self._workspace.open(job)

    def _label(self, job_file: Path) -> str:
        inside = job_file.parent.relative_to(self._folder.path)
        return inside.as_posix().removeprefix("user_scripts/") if inside.parts else job_file.parent.name

    def _list_jobs(self) -> None:
        self._jobs = {self._label(path): path for path in find_jobs(self._folder.path)}
        job_file = self._workspace.job.job_file
        current = self._label(job_file.path)
        self._picker.set_options([*self._jobs, *[current] * (current not in self._jobs)], value=current)

    def _show_state(self) -> None:
        job = self._workspace.job
        self._save.set_enabled(bool(job.edited))
        if (shown := (job.job_file.path, job.job_file.is_new)) != self._shown:
            self._shown = shown
            self._list_jobs()
            query = "" if job.job_file.is_new else f"&job={quote(self._picker.value)}"
            # A reload comes back to the same job.
            self._bar.client.run_javascript(
                f"history.replaceState(null, '', location.search.split('&')[0] + '{query}')"
            )

    async def _pick(self, label: str | None) -> None:
        if label in self._jobs and self._jobs[label] != self._workspace.job.job_file.path:
            await self._edit(self._jobs[label])
            self._list_jobs()

    async def _edit(self, job_file: Path, messages: Messages | None = None) -> None:
        with self._bar, telling_errors():
            if job_file == self._workspace.job.job_file.path and messages:
                self._workspace.message.open(messages)
            elif await self._workspace.may_leave():
                await self._workspace.open(OpenJob(OpenFile(job_file)), messages)
            else:
                return
            self._show_view("Editor")

    async def _start_new(self) -> None:
        if await self._workspace.may_leave():
            pane = self._workspace.message
            await self._workspace.open(OpenJob.new(self._folder), pane.messages if pane.unsaved else None)
            self._show_view("Editor")

    async def _before_replay(self, job_file: Path) -> bool:
        job = self._workspace.job
        if job_file != job.job_file.path or not job.edited:
            return True
        explanation = "A replay runs the saved files, and this job has unsaved edits."
        return bool(await ask("Save first?", explanation, "Save and replay")) and await self._workspace.save()

    async def _switch(self, chosen: str) -> None:
        with self._bar:
            self._show_view(chosen)
            if chosen == "Store":
                await self._store.refresh(self._workspace.job.job_file.path)

    def _show_view(self, chosen: str) -> None:
        self._workspace.root.set_visibility(chosen == "Editor")
        self._store.root.set_visibility(chosen == "Store")
        with self._tabs.clear():
            for name in "Editor", "Store":
                tab(name, partial(self._switch, name), active=name == chosen)

"""One browser tab: the bar at the top, and the view under it that the URL names."""

import json
from dataclasses import replace
from pathlib import Path

from nicegui import background_tasks, events, run, ui

from pointsmith_plugins.playground.bar import Bar
from pointsmith_plugins.playground.console.context import Context, View
from pointsmith_plugins.playground.console.data.view import DataView
from pointsmith_plugins.playground.console.jobs.view import JobsView
from pointsmith_plugins.playground.console.overview import Overview
from pointsmith_plugins.playground.console.rejects.view import RejectsView
from pointsmith_plugins.playground.dialogs import ask
from pointsmith_plugins.playground.editing.shortcuts import actions_for
from pointsmith_plugins.playground.editing.workspace import Workspace
from pointsmith_plugins.playground.model.files import OpenFile
from pointsmith_plugins.playground.model.job import OpenJob
from pointsmith_plugins.playground.model.messages import Messages
from pointsmith_plugins.playground.place import Place
from pointsmith_plugins.playground.widgets import telling_errors

STATIC = Path(__file__).parent / "static"


def _load_static_files() -> None:
    """`page.css` and `page.js` come first, so that each view's files can build on them."""
    for suffix, tag in ("css", "style"), ("js", "script"):
        for path in sorted(STATIC.glob(f"*.{suffix}"), key=lambda path: (path.stem != "page", path.stem)):
            ui.add_head_html(f"<{tag}>{path.read_text()}</{tag}>")


class Page:
    """The console's views. A viewer gets just this, in which nothing that could change a job is ever built."""

    def __init__(self, overview: Overview) -> None:
        _load_static_files()
        ui.colors(primary="#5b66dd")
        self._overview, self._client = overview, ui.context.client
        self._context = Context(overview, self._go, self._owner())
        self._bar = Bar(self._context, self._pick, self._switch)
        self._views: dict[str, View] = {
            "jobs": JobsView(self._context),
            "data": DataView(self._context),
            "rejects": RejectsView(self._context),
        }
        for view in self._views.values():
            view.root.set_visibility(False)
        self._places: dict[str, Place] = {}
        """Where each view was left."""
        self._is_looking = True
        ui.on("pulse", self._pulse)
        ui.on("navigate", lambda event: self._navigate(Place.from_query(str(event.args))))

    def _owner(self) -> "OwnersPage | None":
        return None

    async def start(self, place: Place) -> None:
        await self._client.connected(timeout=60)
        await self._look()
        await self._navigate(place)

    async def _navigate(self, place: Place) -> None:
        snapshot = self._overview.snapshot
        job = snapshot.find(place.job) if place.job else next(iter(snapshot.jobs), None)
        view = place.view if place.view in self._bar.views else self._first_view()
        self._go(replace(place, view=view, job=job.label if job else place.job), is_step=False)

    def _first_view(self) -> str:
        return "jobs"

    def _go(self, place: Place, *, is_step: bool = True) -> None:
        """Back undoes a step."""
        self._context.place = self._places[place.view] = place
        self._client.run_javascript(f"pointsmith.showPlace({json.dumps(place.query())}, {json.dumps(is_step)})")
        for name, view in self._views.items():
            view.root.set_visibility(name == place.view)
        self._show()

    def _show(self) -> None:
        self._bar.show()
        if view := self._views.get(self._context.place.view):
            with view.root, telling_errors():
                view.show()

    async def _pick(self, label: str) -> None:
        place = self._context.place
        self._go(Place(place.view, label, range=place.range, search=place.search * (place.view == "jobs")))

    async def _switch(self, view: str) -> None:
        job, before = self._context.place.job, self._places.get(view)
        self._go(before if before and before.job == job else Place(view, job))

    def _pulse(self, event: events.GenericEventArguments) -> None:
        """A tab that is out of sight keeps only its title up to date."""
        self._client.run_javascript("pointsmith.answered()")
        if not self._is_looking:
            self._is_looking = True
            background_tasks.create(self._look(), name="overview")
        if not event.args and (view := self._views.get(self._context.place.view)):
            view.pulse()

    async def _look(self) -> None:
        try:
            snapshot = await run.io_bound(self._overview.refresh)
        finally:
            self._is_looking = False
        place = self._context.place
        if place.view and not self._bar.root.is_deleted and snapshot is not self._bar.snapshot:
            if not place.job and snapshot.jobs and place.view in self._views:
                self._go(replace(place, job=snapshot.jobs[0].label), is_step=False)
            else:
                self._show()


class OwnersPage(Page):
    """With the editor, and with all that changes jobs or the store."""

    def __init__(self, overview: Overview, viewers_token: str) -> None:
        super().__init__(overview)
        self._folder = overview.folder
        self._opened: tuple[Path, bool] | None = None
        self._followed = ""
        """The console's job when the editor was last left. If that changes, the editor follows."""
        self._save = self._bar.add_owners_buttons(self._start_new, lambda: self._workspace.save(), viewers_token)
        self._workspace = Workspace(self._folder, overview.store, self._show_state, actions_for)
        self._workspace.root.set_visibility(False)
        ui.on("save", self._workspace.save)

    def _owner(self) -> "OwnersPage":
        return self

    def _first_view(self) -> str:
        return "jobs" if self._overview.snapshot.is_served else "editor"

    async def start(self, place: Place) -> None:
        await self._client.connected(timeout=60)
        await run.io_bound(self._overview.refresh, fresh=True)
        await self._look()
        if not place.job and (place.view or self._first_view()) == "editor":
            place = replace(place, job=min((job.label for job in self._overview.snapshot.jobs if job.path), default=""))
        await super()._navigate(place)
        job, chosen = self._workspace.job, self._context.job
        with telling_errors():
            if chosen and chosen.path:
                job = OpenJob(OpenFile(chosen.path))
        self._followed = self._context.place.job
        await self._workspace.open(job)

    async def edit(self, job_file: Path, messages: Messages | None = None) -> None:
        with self._bar.root, telling_errors():
            if job_file == self._workspace.job.job_file.path:
                if messages:
                    self._workspace.take(messages)
            elif await self._workspace.may_leave():
                await self._workspace.open(OpenJob(OpenFile(job_file)), messages)
            self._show_editor()

    async def save_before_running(self, job_file: Path) -> bool:
        job = self._workspace.job
        if job_file != job.job_file.path or not job.edited:
            return True
        explanation = "A replay runs the saved files, and this job has unsaved edits."
        return bool(await ask("Save first?", explanation, "Save and replay")) and await self._workspace.save()

    async def _navigate(self, place: Place) -> None:
        await super()._navigate(place)
        if self._context.place.view == "editor":
            await self._follow(is_step=False)

    async def _pick(self, label: str) -> None:
        job = self._overview.snapshot.find(label)
        if self._context.place.view != "editor":
            await super()._pick(label)
        elif job and job.path:
            await self.edit(job.path)
        elif job:
            self._go(Place("data", label))

    async def _switch(self, view: str) -> None:
        await (self._follow() if view == "editor" else super()._switch(view))

    async def _follow(self, *, is_step: bool = True) -> None:
        job = self._context.job
        if job and job.path and job.label != self._followed:
            await self.edit(job.path)
        else:
            self._show_editor(is_step=is_step)

    async def _start_new(self) -> None:
        if await self._workspace.may_leave():
            pane = self._workspace.message
            await self._workspace.open(OpenJob.new(self._folder), pane.messages if pane.unsaved else None)
            self._show_editor()

    def _show_editor(self, *, is_step: bool = True) -> None:
        """A job that is not saved yet leaves the other views on the one from before."""
        file = self._workspace.job.job_file
        self._followed = self._context.place.job if file.is_new else self._overview.label(file.path)
        self._go(Place("editor", self._followed), is_step=is_step)

    def _go(self, place: Place, *, is_step: bool = True) -> None:
        self._workspace.root.set_visibility(place.view == "editor")
        super()._go(place, is_step=is_step)
        self._show_save()

    def _show_save(self) -> None:
        """Outside the editor, it is a reminder of unsaved edits."""
        job = self._workspace.job
        self._save.set_enabled(bool(job.edited))
        self._save.set_visibility(self._context.place.view == "editor" or bool(job.edited and not job.job_file.is_new))

    def _show_state(self) -> None:
        file = self._workspace.job.job_file
        if (opened := (file.path, file.is_new)) != self._opened:
            self._opened = opened
            self._bar.editors_job = self._overview.label(file.path)
            self._overview.expire()
            if self._context.place.view == "editor":
                self._show_editor(is_step=False)
        self._show_save()

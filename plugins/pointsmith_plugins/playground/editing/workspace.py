"""A job being edited: its panes, and the actions that reach across them."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from nicegui import run, ui

from pointsmith import PointsmithError
from pointsmith.library.editing import Framing, Stopper, draft_process
from pointsmith_plugins.playground.dialogs import ask, ask_name
from pointsmith_plugins.playground.editing.files import FilePane
from pointsmith_plugins.playground.editing.live import LivePreview
from pointsmith_plugins.playground.editing.message import MessagePane
from pointsmith_plugins.playground.editing.report import ReportPane
from pointsmith_plugins.playground.editing.results import RecordsPane
from pointsmith_plugins.playground.editing.tree import Action
from pointsmith_plugins.playground.model.cases import CaseReport, check_samples, new_case
from pointsmith_plugins.playground.model.files import ChangedOnDisk, OpenFile, ProjectFolder
from pointsmith_plugins.playground.model.job import OpenJob
from pointsmith_plugins.playground.model.messages import Messages
from pointsmith_plugins.playground.model.outline import JsonNode
from pointsmith_plugins.playground.model.preview import Preview, PreviewRun, Problem
from pointsmith_plugins.playground.model.store import ProjectStore
from pointsmith_plugins.playground.widgets import box, button, empty, tell, telling_errors

_DISK_SECONDS = 2
_TITLES = {"script": "Script", "mapping": "Mapping", "tables": "Tables"}


class Workspace:
    def __init__(
        self,
        folder: ProjectFolder,
        store: ProjectStore,
        on_state: Callable[[], None],
        actions_for: Callable[["Workspace", JsonNode], list[Action]],
    ) -> None:
        """`on_state` is called when the job, or whether it has unsaved edits, may have changed.

        `actions_for` gives the menu of a value in the message's tree.
        """
        self.folder, self.store = folder, store
        self.job = OpenJob.new(folder)
        self.framing = Framing()
        self._on_state = on_state
        self._guessed: str | None = None
        """A new job's script follows the message for as long as it is still this text."""
        self._untouched: dict[Any, str] = {}
        self._live = LivePreview(self._new_trial, self._show)
        self._testing = Stopper()
        self._testing.stop()
        with box("view workspace") as self.root, _split(56, horizontal=True) as rows:
            with rows.before, _split(27) as first:
                with first.before:
                    self.message = MessagePane(self._try_again, partial(actions_for, self))
                with first.after, _split(42) as second:
                    with second.before:
                        self.schemas = FilePane("Schema", self._try_again)
                    with second.after:
                        self.code = FilePane("Script", self._try_again)
            with rows.after, _split(63) as lower:
                with lower.before:
                    self._records = RecordsPane(folder, self._reveal)
                with lower.after:
                    self._report = ReportPane(folder, self._run_samples, self._save_case, self._accept)
        with self.schemas.actions:
            button("Generate", self._generate_schema, symbol="wand_stars", look="quiet")
        with self.schemas.vacant:
            empty("rule", "No schema", "Every message is let in. Generate writes a schema from this one.")
        ui.timer(_DISK_SECONDS, self._follow_disk)
        ui.context.client.on_delete(self._live.close)
        ui.context.client.on_delete(lambda: self._testing.stop())

    @property
    def name(self) -> str:
        return self.job.folder.name

    async def open(self, job: OpenJob, messages: Messages | None = None) -> None:
        """With its first sample, unless there are `messages`."""
        built = None
        with suppress(PointsmithError):  # The first trial shows it, with its line.
            built = await run.io_bound(job.build_for_samples)
        self.job = job
        self._guessed = job.code[0].text if job.job_file.is_new and job.named("script") else None
        self._untouched = job.texts() if self._guessed else {}
        self._testing.stop()
        self._show_files()
        self.framing = built.framing if built else Framing()
        self._records.clear()
        self._report.reset()
        if messages is None:
            await self.message.open_first(built)
        else:
            self.message.open(messages)
            self.message.list_samples(built)
        self.changed()

    def changed(self) -> None:
        """Call it after changing the job's texts."""
        self._show_files()
        self._try_again()

    def decoded(self) -> list[Any]:
        return self.message.messages.decoded(self.framing)

    async def may_leave(self) -> bool:
        if not self.job.edited or self.job.texts() == self._untouched:
            return True
        answer = await ask("Unsaved edits", f"{_names(self.job.edited)}: not saved yet.", "Discard", "Save")
        return answer == "Discard" or (answer == "Save" and await self.save())

    async def save(self) -> bool:
        """Whether the editors' texts are now on disk."""
        with self.root, telling_errors():
            if not await self._named():
                return False
            files = self.job.edited
            if await self._write(files):
                tell(f"Saved {_names(files)}." if files else "There is nothing to save.")
                return True
        return False

    async def _named(self) -> bool:
        if self.job.job_file.is_new:
            where = self.folder.shown(self.job.folder.parent / "NAME")
            name = await ask_name("Name the job", f"Its files go to {where}/.", "")
            if name is None:
                return False
            self.job, self._guessed = self.job.renamed(self.folder, name), None
            self.changed()
        return True

    async def _write(self, files: list[OpenFile]) -> bool:
        agreed: list[OpenFile] = []
        try:
            while True:
                try:
                    self.folder.save(files, overwrite=agreed)
                    return True
                except ChangedOnDisk as conflict:
                    explanation = f"Something else has written {_names(conflict.files)} since this page read it."
                    answer = await ask("Changed on disk", explanation, "Overwrite it", "Load it from disk")
                    if answer == "Load it from disk":
                        for file in conflict.files:
                            file.reload()
                        self.changed()
                    if answer != "Overwrite it":
                        return False
                    agreed += conflict.files
        finally:
            self._show_files()

    async def _save_case(self) -> None:
        with self.root, telling_errors():
            if not self.message.messages.text.strip():
                raise PointsmithError("There is no message to save. Paste one first.")
            is_new = self.job.job_file.is_new
            if not await self._named():
                return
            edited = self.job.edited
            explanation = "`pointsmith test` will check that this message still gives these records."
            explanation += f" This saves {_names(edited)} too." * bool(edited)
            name = "message" if is_new else await ask_name("Save as a test case", explanation, "case")
            if name is None:
                return
            built = await run.io_bound(self.job.build)
            files = await run.io_bound(new_case, built, name, messages := self.message.messages)
            if await self._write([*edited, *files]):
                self.message.set_unsaved(self.message.messages != messages)
                self.message.list_samples(built)
                tell(f"Saved the case {self.folder.shown(files[0].path)}.")

    async def _run_samples(self) -> None:
        """Or stops them, if they are running."""
        if not self._testing.stopped:
            self._testing.stop()
            return
        self._testing, reports = Stopper(), None
        stopper = self._testing
        self._report.start_tests()
        try:
            with self.root, telling_errors():
                reports = await run.io_bound(check_samples, await run.io_bound(self.job.build), stopper)
        finally:
            stopper.stop()
        if stopper is self._testing:
            self._report.show_tests(reports)

    async def _accept(self, report: CaseReport) -> None:
        with self.root, telling_errors():
            files = [*self.job.edited, *filter(None, [report.accepted])]
            explanation = f"What {report.sample} gives now becomes what it should give. This saves {_names(files)}."
            if await ask("Accept these records", explanation, "Accept and save") and await self._write(files):
                await self._run_samples()

    def _generate_schema(self) -> None:
        with telling_errors():
            if not (messages := self.decoded()):
                raise PointsmithError("A schema is generated from JSON messages. Paste one first.")
            file = self.job.set_schema(draft_process(messages).schema, self.schemas.current)
            self.changed()
            self.schemas.select(file)

    def _try_again(self) -> None:
        self._records.start()
        self._live.changed()
        self._on_state()

    def _new_trial(self) -> PreviewRun:
        script = self.job.code[0] if self._guessed else None
        if script and script.text == self._guessed and (messages := self.decoded()):
            script.text = self._guessed = self._untouched[script.path] = draft_process(messages).parser
            self._show_files()
        return PreviewRun(self.job, self.message.messages)

    def _show(self, preview: Preview) -> None:
        self.framing = preview.job.framing if preview.job else self.framing
        self.job.discover(preview.job)
        self._show_files()
        self.message.show(preview)
        self.schemas.mark(preview.problems)
        self.code.mark(preview.problems)
        self._records.show(preview)
        self._report.show(preview)

    def _show_files(self) -> None:
        self.schemas.show(self.job.schemas)
        self.code.show(self.job.code)
        if kinds := self.job.kinds:
            self.code.title.text = _TITLES.get(kinds[0], "Job")
        self._on_state()

    def _reveal(self, problem: Problem) -> None:
        if problem.span:
            self.message.reveal(problem.span[0])
        if problem.file:
            self.schemas.reveal(problem.file, problem.line)
            self.code.reveal(problem.file, problem.line)

    def _follow_disk(self) -> None:
        """A file with no edits here shows what another editor saves."""
        for file in self.job.files:
            with suppress(PointsmithError):
                if not file.edited and file.path.exists() and file.changed_on_disk:
                    file.reload()
                    self.changed()


def _split(percent: int, *, horizontal: bool = False) -> ui.splitter:
    return ui.splitter(value=percent, horizontal=horizontal, limits=(12, 88)).classes("split")


def _names(files: list[OpenFile]) -> str:
    return ", ".join(file.path.name for file in files)

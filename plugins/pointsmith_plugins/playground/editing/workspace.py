"""A job being edited: its panes, and the actions that reach across them."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from nicegui import run, ui

from pointsmith import PointsmithError
from pointsmith.library.editing import Framing, draft_process
from pointsmith_plugins.playground.dialogs import ask, ask_name, once
from pointsmith_plugins.playground.editing.cases import Cases
from pointsmith_plugins.playground.editing.diff import DiffPane
from pointsmith_plugins.playground.editing.drafts import Drafts
from pointsmith_plugins.playground.editing.files import FilePane
from pointsmith_plugins.playground.editing.help import Completion
from pointsmith_plugins.playground.editing.live import LivePreview
from pointsmith_plugins.playground.editing.message import MessagePane
from pointsmith_plugins.playground.editing.results import RecordsPane
from pointsmith_plugins.playground.editing.taking import MessageChooser
from pointsmith_plugins.playground.editing.tree import Action
from pointsmith_plugins.playground.model.drafting import DraftedScript
from pointsmith_plugins.playground.model.files import ChangedOnDisk, OpenFile, ProjectFolder, names_of
from pointsmith_plugins.playground.model.job import OpenJob
from pointsmith_plugins.playground.model.messages import Messages
from pointsmith_plugins.playground.model.outline import JsonNode
from pointsmith_plugins.playground.model.preview import Preview, PreviewRun, Problem
from pointsmith_plugins.playground.model.store import ProjectStore
from pointsmith_plugins.playground.widgets import box, button, tell, telling_errors

_DISK_SECONDS = 2
_TITLES = {"script": "Script", "mapping": "Mapping", "tables": "Tables"}
_MESSAGE_WIDTH, _WITHOUT_SCHEMA = 31, 38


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
        self._drafted: DraftedScript | None = None
        self._gone: list[OpenFile] = []
        self._live = LivePreview(lambda: PreviewRun(self.job, self.message.messages), self._show)
        self._completion = Completion()
        self._save = once(self._save_edited)
        with box("view workspace") as self.root:
            self._drafts = Drafts(self)
            with _split(54, horizontal=True) as rows:
                with rows.before:
                    self._lay_out_editors(partial(actions_for, self))
                with rows.after:
                    with _split(62) as self._results:
                        with self._results.before:
                            self._records = RecordsPane(folder, self._reveal)
                        with self._results.after:
                            self._cases = Cases(self)
                    self._diff = DiffPane(self, partial(self._show_diff, False))
        self._show_diff(False)
        ui.timer(_DISK_SECONDS, self._follow_disk)
        ui.context.client.on_delete(self._live.close)

    def _lay_out_editors(self, actions: Callable[[JsonNode], list[Action]]) -> None:
        with _split(_WITHOUT_SCHEMA) as self._editors:
            with self._editors.before:
                self.message = MessagePane(self._try_again, actions, once(self._choose_message))
            with self._editors.after, _split(40) as self._files:
                with self._files.before:
                    self.schemas = FilePane("Schema", self._try_again)
                with self._files.after:
                    self.code = FilePane("Script", self._try_again)
        with self.schemas.actions:
            button("Generate", self._generate_schema, symbol="wand_stars", look="quiet")
        with self.code.actions:
            self._redraft = button("Redraft", self._redraft_script, symbol="refresh", look="quiet")
            self._add_schema = button("Generate a schema", self._generate_schema, symbol="wand_stars", look="quiet")
            self._compare = button("Diff against history", self._open_diff, symbol="difference", look="quiet")

    @property
    def name(self) -> str:
        return self.job.folder.name

    @property
    def edited(self) -> list[OpenFile]:
        """The files that hold the user's work. A new job that is only a draft has none."""
        return [] if self._drafted and self._drafted.is_untouched else self.job.edited

    async def open(self, job: OpenJob, messages: Messages | None = None, *, as_edited: bool = False) -> None:
        """With its first sample, unless there are `messages`. `as_edited` says that the user has written it all."""
        built = None
        with suppress(PointsmithError):  # The first trial shows it, with its line.
            built = await run.io_bound(job.build_for_samples)
        self.job = job
        self._drafted = DraftedScript(job) if job.job_file.is_new and job.named("script") and not as_edited else None
        self._show_files()
        self.framing = built.framing if built else Framing()
        self._records.clear()
        self._cases.reset()
        self._diff.reset()
        self._show_diff(False)
        if messages is None:
            await self.message.open_first(built)
        else:
            self.message.open(messages)
            self.message.list_samples(built)
            if as_edited:
                self.message.set_unsaved(bool(messages.text.strip()))
        self.changed()

    def changed(self) -> None:
        """Call it after changing the job's texts."""
        self._show_files()
        self._try_again()

    def take(self, messages: Messages) -> None:
        """Puts these in the editor, with their records in view."""
        self.message.open(messages)
        self._show_diff(False)

    def decoded(self) -> list[Any]:
        return self.message.messages.decoded(self.framing)

    async def may_leave(self) -> bool:
        if not self.edited:
            return True
        answer = await ask("Unsaved edits", f"{names_of(self.edited)}: not saved yet.", "Discard", "Save")
        return answer == "Discard" or (answer == "Save" and await self.save())

    async def save(self) -> bool:
        """Whether the editors' texts are now on disk."""
        return bool(await self._save())

    async def _save_edited(self) -> bool:
        with self.root, telling_errors():
            if not await self.named():
                return False
            files = self.job.unsaved()
            if await self.write(files):
                tell(f"Saved {names_of(files)}." if files else "There is nothing to save.")
                return True
        return False

    async def named(self) -> bool:
        """Asks for a new job's name. False if the user gives none."""
        if self.job.job_file.is_new:
            where, rename = self.folder.shown(self.job.folder.parent / "NAME"), partial(self.job.renamed, self.folder)
            name = await ask_name("Name the job", f"Its files go to {where}/.", "", rename)
            if name is None:
                return False
            self.job, self._drafted = rename(name), None
            self.changed()
        return True

    async def write(self, files: list[OpenFile]) -> bool:
        """It asks first about those that have changed on disk."""
        agreed: list[OpenFile] = []
        try:
            while True:
                try:
                    self.folder.save(files, overwrite=agreed)
                    return True
                except ChangedOnDisk as conflict:
                    changed = [file for file in conflict.files if not file.is_gone]
                    if not await (self._may_overwrite(changed) if changed else _may_write_again(conflict.files)):
                        return False
                    agreed += changed or conflict.files
        finally:
            self._show_files()

    async def _may_overwrite(self, files: list[OpenFile]) -> bool:
        explanation = f"Something else has written {names_of(files)} since this page read it."
        answer = await ask("Changed on disk", explanation, "Overwrite it", "Load it from disk")
        if answer == "Load it from disk":
            for file in files:
                file.reload()
            self.changed()
        return answer == "Overwrite it"

    async def _choose_message(self) -> None:
        with self.root, telling_errors():
            if chosen := await MessageChooser(self.job.job_file.path, self.store.path).choose():
                self.take(Messages.of(chosen))

    async def _open_diff(self) -> None:
        self._show_diff(True)
        self.root.client.run_javascript(f"playground.reveal({self._diff.root.id})")
        await self._diff.compare()

    def _show_diff(self, shown: bool) -> None:
        self._results.set_visibility(not shown)
        self._diff.root.set_visibility(shown)

    def _generate_schema(self) -> None:
        with telling_errors():
            if not (messages := self.decoded()):
                raise PointsmithError("A schema is generated from JSON messages. Paste one first.")
            file = self.job.set_schema(draft_process(messages).schema, self.schemas.current)
            self.changed()
            self.schemas.select(file)

    def _redraft_script(self) -> None:
        with telling_errors():
            if self._drafted and self._drafted.redraft(self.decoded()):
                self.changed()

    def _try_again(self) -> None:
        self._records.start()
        self._live.changed()
        self._show_state()

    def _show(self, preview: Preview) -> None:
        self.framing = preview.job.framing if preview.job else self.framing
        if self._drafted and self._drafted.follow(self.message.messages, self.framing, preview.problems):
            self.changed()
            return
        self._redraft.set_visibility(bool(self._drafted and self._drafted.is_behind))
        self.job.discover(preview.job)
        self._show_files()
        self.message.show(preview)
        self.schemas.mark(preview.problems)
        self.code.mark(preview.problems)
        self._records.show(preview)
        self._cases.pane.show(preview)
        self._completion.show(preview.tree)

    def _show_files(self) -> None:
        job = self.job
        self.schemas.show(job.schemas)
        self.code.show(job.code)
        if kinds := job.kinds:
            self.code.title.text = _TITLES.get(kinds[0], "Job")
        if self._add_schema.visible == bool(job.schemas):  # A width that the user has set stays until this changes.
            self._editors.value = _MESSAGE_WIDTH if job.schemas else _WITHOUT_SCHEMA
        self._add_schema.set_visibility(not job.schemas)
        self._files.classes(add="no-schema" * (not job.schemas), remove="no-schema" * bool(job.schemas))
        for needs_history in self._compare, self.message.take:
            needs_history.set_visibility(not job.job_file.is_new)
        self._show_state()

    def _show_state(self) -> None:
        self._diff.check_age()
        self._drafts.track()
        self._on_state()

    def _reveal(self, problem: Problem) -> None:
        if problem.span:
            self.message.reveal(problem.span[0])
        if problem.file:
            self.schemas.reveal(problem.file, problem.line)
            self.code.reveal(problem.file, problem.line)

    def _follow_disk(self) -> None:
        """A file with no edits here shows what another editor saves. One that is deleted counts as unsaved."""
        for file in self.job.files:
            with suppress(PointsmithError):
                if not file.edited and file.path.exists() and file.changed_on_disk:
                    file.reload()
                    self.changed()
        if (gone := [file for file in self.job.files if file.is_gone]) != self._gone:
            self._gone = gone
            self.changed()


async def _may_write_again(files: list[OpenFile]) -> bool:
    explanation = f"Something else has deleted {names_of(files)} since this page read the job."
    return bool(await ask("Deleted on disk", explanation, "Write the job again"))


def _split(percent: int, *, horizontal: bool = False) -> ui.splitter:
    return ui.splitter(value=percent, horizontal=horizontal, limits=(12, 88)).classes("split")

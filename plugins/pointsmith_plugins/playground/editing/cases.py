"""What the page does with test cases: runs them, accepts what they give, and saves a new one."""

from functools import partial

from nicegui import run, ui

from pointsmith import PointsmithError
from pointsmith.kit import counted, shorten
from pointsmith.library.editing import Stopper
from pointsmith_plugins.playground.dialogs import answers, ask, ask_name, dialog, once
from pointsmith_plugins.playground.editing.interface import WorkspaceInterface
from pointsmith_plugins.playground.editing.report import ReportPane
from pointsmith_plugins.playground.model.cases import (
    CaseReport,
    check_case_name,
    check_samples,
    free_case_name,
    new_case,
)
from pointsmith_plugins.playground.model.files import names_of
from pointsmith_plugins.playground.model.preview import PreviewRun
from pointsmith_plugins.playground.widgets import box, tell, telling_errors, text

_MOST_LISTED = 8


class Cases:
    def __init__(self, space: WorkspaceInterface) -> None:
        self._space = space
        self._testing = Stopper()
        self._testing.stop()
        self.pane = ReportPane(space.folder, self._run_or_stop, once(self._save), once(self._accept))
        ui.context.client.on_delete(lambda: self._testing.stop())

    def reset(self) -> None:
        self._testing.stop()
        self.pane.reset()

    async def _run_or_stop(self) -> None:
        if self._testing.stopped:
            await self._run()
        else:
            self._testing.stop()

    async def _run(self) -> list[CaseReport] | None:
        self._testing.stop()
        self._testing, reports = Stopper(), None
        stopper = self._testing
        self.pane.start_tests()
        try:
            with self._space.root, telling_errors():
                reports = await run.io_bound(check_samples, await run.io_bound(self._space.job.build), stopper)
        finally:
            stopper.stop()
        if stopper is self._testing:
            self.pane.show_tests(reports)
        return reports

    async def _accept(self, sample: str | None) -> None:
        """That sample's records, or those of all that fail. They run again, as the texts may have changed since."""
        space = self._space
        with space.root, telling_errors():
            texts = space.job.all_texts()
            if (reports := await self._run()) is None:
                return
            chosen = [report for report in reports if report.accepted and sample in (None, report.sample)]
            if not chosen:
                tell("There is nothing to accept: with the texts as they are now, no expectation would change.")
                return
            if not await _confirm_accepting(chosen, names_of(space.job.edited)):
                return
            if texts != space.job.all_texts():
                raise PointsmithError("Nothing was saved, since the job changed while its samples ran. Accept again.")
            if await space.write([*space.job.unsaved(), *(report.accepted for report in chosen if report.accepted)]):
                await self._run()

    async def _save(self) -> None:
        space = self._space
        with space.root, telling_errors():
            if not space.message.messages.text.strip():
                raise PointsmithError("There is no message to save. Paste one first.")
            is_new = space.job.job_file.is_new
            if not (await self._may_expect_rejects() and await space.named()):
                return
            built, edited = await run.io_bound(space.job.build), space.job.unsaved()
            name: str | None = "message"
            if not is_new:
                explanation = "`pointsmith test` will check that this message still gives the same."
                explanation += f" This saves {names_of(edited)} too." * bool(edited)
                suggestion, check = free_case_name(built), partial(check_case_name, built)
                name = await ask_name("Save as a test case", explanation, suggestion, check)
            if name is None:
                return
            files = await run.io_bound(new_case, built, name, messages := space.message.messages)
            if await space.write([*edited, *files]):
                space.message.set_unsaved(space.message.messages != messages)
                space.message.list_samples(built)
                tell(f"Saved the case {space.folder.shown(files[0].path)}.")

    async def _may_expect_rejects(self) -> bool:
        """A case would otherwise keep a crash as the right result, and pass."""
        space = self._space
        problems = (await run.io_bound(PreviewRun(space.job, space.message.messages).run)).problems
        if not problems:
            return True
        reason = space.folder.shown(shorten(problems[0].text.partition("\n")[0], 300))
        if problems[0].stage == "job":
            raise PointsmithError(f"The job cannot run, so there is no case to save. {reason}")
        title = "This message is rejected" if len(problems) == 1 else f"{len(problems):,} messages are rejected"
        return bool(await ask(title, f"{reason}\n\nThe case would pass only while that is so.", "Expect the reject"))


async def _confirm_accepting(reports: list[CaseReport], edited: str) -> bool:
    with dialog("Accept these results") as asking:
        given = "it gives now becomes what it" if len(reports) == 1 else "they give now becomes what they"
        text(f"What {given} should give." + f" This saves {edited} too." * bool(edited), "dialog-text")
        with box("accepted"):
            for report in sorted(reports, key=lambda each: not each.rejects)[:_MOST_LISTED]:
                with box("verdict"):
                    text(report.sample, "code")
                    text(report.gives, "aside rejects" if report.rejects else "aside")
            if len(reports) > _MOST_LISTED:
                text(f"and {counted(len(reports) - _MOST_LISTED, 'more sample')}", "aside")
        answers(asking, ["Accept and save"])
    return bool(await asking)

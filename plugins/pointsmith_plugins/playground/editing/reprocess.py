"""Reprocessing from the page: the question, the progress, and how it ended."""

from collections.abc import Callable
from functools import partial

from nicegui import run, ui

from pointsmith import PointsmithError, library
from pointsmith.kit import to_datetime
from pointsmith_plugins.playground.dialogs import answers, dialog, once
from pointsmith_plugins.playground.editing.interface import WorkspaceInterface
from pointsmith_plugins.playground.editing.progress import ProgressLine
from pointsmith_plugins.playground.model.history import Ending
from pointsmith_plugins.playground.model.preview import printable
from pointsmith_plugins.playground.model.watched import Watched
from pointsmith_plugins.playground.widgets import box, button, icon, select, tell, telling_errors, text

_REPLACE, _RESEND, _LEAVE = "Replace its records", "Send the new ones too (--resend)", "Leave it as it is (--leave-out)"
_SYMBOLS = {"good": "check_circle", "warn": "warning", "bad": "error"}


class Reprocessing:
    def __init__(
        self,
        space: WorkspaceInterface,
        trigger: ui.button,
        since: Callable[[], int | None],
        is_compared: Callable[[], bool],
        on_replaced: Callable[[], None],
    ) -> None:
        self._space, self._trigger = space, trigger
        self._since, self._is_compared, self._on_replaced = since, is_compared, on_replaced
        self._progress = ProgressLine()
        self._ending = box("ending")
        self.ask = once(self._ask)

    async def _ask(self) -> None:
        space = self._space
        with space.root, telling_errors():
            job, since = space.job, self._since()
            await run.io_bound(job.build)  # A broken job is not saved under a running one.
            name = await run.io_bound(library.job_name, job.job_file.path)
            store = await run.io_bound(space.store.for_writing, job.job_file.path)
            statuses = await run.io_bound(library.status, job.job_file.path, store=store)
            sinks = await self._confirm(name, since, [sink.name for each in statuses for sink in each.sinks])
            if sinks is None or (job.edited and not await space.save()):
                return
            if (renamed := await run.io_bound(library.job_name, job.job_file.path)) != name:
                raise PointsmithError(
                    f"Nothing was reprocessed: the history is {name!r}'s, and the job is now {renamed!r}."
                )
            work = Watched()
            resend, leave_out = ([sink for sink in sinks if sinks[sink] == way] for way in (_RESEND, _LEAVE))
            call = partial(library.run, job.job_file.path, store=store, reprocess=True, since=since, resend=resend)
            await self._run(name, partial(call, leave_out=leave_out, reporter=work, stop=work.stop), work)

    async def _confirm(self, name: str, since: int | None, sinks: list[str]) -> dict[str, str] | None:
        """What is to become of each sink."""
        edited = ", ".join(file.path.name for file in self._space.job.edited)
        start = "All its past messages" if since is None else f"Its messages since {to_datetime(since):%F %T} UTC"
        with dialog(f"Reprocess {name}") as asking:
            explanation = f"{start} run again, and their new records and rejects take the place of the old."
            explanation += " A running job keeps receiving meanwhile." + f" This saves {edited} first." * bool(edited)
            text(explanation, "dialog-text")
            if not self._is_compared():
                text("These texts have not been compared with that range.", "dialog-warning")
            ways = {sink: _way(sink) for sink in sinks} if sinks != ["store"] else {}
            if ways:
                text("A sink that publishes gets nothing, unless you send it the new ones.", "aside")
            answers(asking, ["Save and reprocess" if edited else "Reprocess"])
        return {sink: way.value for sink, way in ways.items()} if await asking else None

    async def _run(self, name: str, call: Callable[[], library.Summary], work: Watched) -> None:
        self._ending.clear()
        self._trigger.disable()
        try:
            summary = await work.run(call, partial(self._progress.show, f"Reprocessing {name}", work))
        except library.RunFailed as failure:
            summary = failure.summary
        except PointsmithError as error:
            summary = library.Summary(errors=[str(error)])
        finally:
            self._progress.hide()
            self._trigger.enable()
        if summary.written or not summary.errors:
            self._on_replaced()
        self._show(Ending.of(name, summary, work.notices, stopped=work.stop.is_set()))

    def _show(self, ending: Ending) -> None:
        with self._ending, box(f"banner {ending.tone}").props("role=status"):
            icon(_SYMBOLS[ending.tone])
            with box("banner-body"):
                text(ending.title, "banner-title")
                for detail in ending.details:
                    text(self._space.folder.shown(printable(detail)), "banner-detail")
            button("Dismiss", self._ending.clear, symbol="close", look="bare")
        if not all(each.visible for each in self._ending.ancestors()):
            tell(f"{ending.title}.", bad=ending.tone == "bad")


def _way(sink: str) -> ui.select:
    with box("sink-choice"):
        text(sink, "code")
        made = select(f"The sink {sink}", lambda: None).classes("boxed")
    made.set_options([_REPLACE, _RESEND, _LEAVE], value=_REPLACE)
    return made

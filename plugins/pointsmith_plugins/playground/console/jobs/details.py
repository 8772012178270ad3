"""One job: what is wrong with it, its sinks, its runs and its log, and what can be done to it."""

from collections.abc import Callable
from functools import partial
from typing import Any

from nicegui import background_tasks, run, ui

from pointsmith import PointsmithError
from pointsmith.kit import counted
from pointsmith.library import SinkStatus, pause, recent_log, resume, run_now, runs
from pointsmith_plugins.playground.console.cells import Row, age, cell, count_cell, length, micros, moment
from pointsmith_plugins.playground.console.context import Context
from pointsmith_plugins.playground.console.overview import JobEntry
from pointsmith_plugins.playground.console.parts.controls import Tabs, Vacancy
from pointsmith_plugins.playground.console.parts.listing import Listing
from pointsmith_plugins.playground.widgets import box, button, tell, telling_errors, text

_FACTS = ("Last message", "Per minute", "Inbox", "Next run")
_RESULTS = {0: ("Done", "good"), 3: ("Rejects", "warn")}
_RUN_COLUMNS = ("Ended, UTC", "Result", "Took", "Read", "Written", "Rejected")
_LEVELS = {"warning": "warn", "error": "bad"}
_NO_RUNS = "history", "No run has ended", "A listener's run ends when it is stopped, paused or reloaded."
_NO_LOG = "notes", "No log", "`pointsmith serve` keeps the latest 200 entries of each job that it runs."
_GONE = "search_off", "No such job", "Neither the folder nor the store has it now."
_HIDDEN_FAULT = "Its files do not load."


class JobDetails:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._subject: tuple[str, str] | None = None
        self._is_reading = False
        self._buttons: dict[str, ui.button] = {}
        with box("pane job-pane") as self._root:
            with box("pane-head"):
                self._name = text("", "job-name")
                self._state = text("", "badge")
                if context.owner:
                    self._add_buttons()
            with box("job-summary"):
                self._problems = Listing("Problems").classes("job-problems")
                with box("facts"):
                    self._facts = {name: _fact(name) for name in _FACTS}
                self._sinks = Listing("Sinks")
            with box("pane-head"):
                labels = {"runs": "Runs"} | ({"log": "Log"} if context.owner else {})
                self._tabs = Tabs(labels, lambda tab: context.change(tab=tab, page=context.place.page))
            with box("pane-body"):
                self._history = Listing("Runs").classes("job-history")
                self._vacancy = Vacancy()

    def problems(self, job: JobEntry) -> list[str]:
        """The error of a file that does not load may quote it, which a viewer is not to see."""
        of_files = job.broken or (job.status and job.status.problems.get("files"))
        hidden = None if self._context.owner else of_files
        return [_HIDDEN_FAULT if each == hidden else self._context.told(each) for each in job.problems]

    def show(self) -> None:
        job, place = self._context.job, self._context.place
        now = job.status if job else None
        self._name.text = place.job
        self._state.text = job.state.word if job else ""
        self._state.classes(replace=f"badge {job.state.tone if job else 'hidden'}")
        problems = self.problems(job) if job else []
        self._problems.show((), [(index, [cell(each, "wraps", longest=2000)]) for index, each in enumerate(problems)])
        last, due = (micros(now.last_message), micros(now.next_run)) if now else (None, None)
        rate = now.messages_last_minute if now else None
        at_source = f" + {now.source_lag:,} at source" if now and now.source_lag else ""
        facts = (
            last and age(last),
            rate is not None and f"{rate:,}",
            now and f"{now.inbox:,}{at_source}",
            due and age(due),
        )
        for label, fact in zip(self._facts.values(), facts, strict=True):
            label.text = str(fact or "\N{EN DASH}")
        self._sinks.show(("Sink", "State", "Records behind", "For"), list(map(_sink_row, now.sinks if now else ())))
        is_served = bool(now and now.served)
        offered = {
            "Run now": is_served and now and now.connected is None and not now.paused,
            "Pause": is_served and now and not now.paused,
            "Resume": is_served and now and now.paused,
        }
        for name, made in self._buttons.items():
            made.set_visibility(bool(offered[name]))
        tab = "log" if place.tab == "log" and self._context.owner else "runs"
        self._tabs.show(tab)
        if (place.job, tab) != self._subject:
            self._subject = place.job, tab
            self._history.props["label"] = tab.capitalize()
            self._history.show((), [])
            self._vacancy.show(None)
        if job is None:
            self._vacancy.show(_GONE if place.job else None)
        elif not self._is_reading:
            self._is_reading = True
            background_tasks.create(self._read_history(job, tab), name="job history")

    def _add_buttons(self) -> None:
        actions = ("Run now", "play_arrow", run_now), ("Pause", "pause", pause), ("Resume", "resume", resume)
        with box("actions"):
            for name, symbol, call in actions:
                self._buttons[name] = button(name, partial(self._control, call), symbol=symbol).classes("once")

    async def _control(self, call: Callable[..., Any]) -> None:
        job, overview = self._context.job, self._context.overview
        with self._root, telling_errors():
            if job is None or job.clash:
                raise PointsmithError(f"Nothing was done. {job.clash if job else 'The job has gone.'}")
            await run.io_bound(call, _reference(job), store=overview.store.path)
            tell({run_now: "Started", pause: "Paused", resume: "Resumed"}[call] + f" {job.label}.")
        overview.expire()

    async def _read_history(self, job: JobEntry, tab: str) -> None:
        rows: list[Row] = []
        vacancy = _NO_LOG if tab == "log" else _NO_RUNS
        try:
            if job.status and (tab == "runs" or job.status.served):
                rows = await run.io_bound(_log_rows if tab == "log" else _run_rows, job, self._context)
        except PointsmithError as error:
            vacancy = "error", "Cannot be read", str(error)
        finally:
            self._is_reading = False
        if self._root.is_deleted:
            return
        if (job.label, tab) == self._subject:
            self._history.show(() if tab == "log" else (*_RUN_COLUMNS, "Error"), rows, subject=str(self._subject))
            self._vacancy.show(None if rows else vacancy)
        elif self._context.place.view == "jobs":
            self.show()


def _reference(job: JobEntry) -> dict[str, str]:
    """A bare name might be taken for the folder of another job."""
    return {"name": job.name}


def _fact(name: str) -> ui.label:
    with box("fact"):
        text(name, "aside")
        return text("", "fact-value")


def _sink_row(sink: SinkStatus) -> Row:
    is_behind = sink.behind_seconds >= 2
    word, tone = ("Down", "bad") if sink.error else ("Behind", "warn") if is_behind else ("Up to date", "good")
    waited = cell(length(sink.behind_seconds) if sink.behind else "", "right dim")
    return sink.name, [cell(sink.name), cell(word, f"badge {tone}"), count_cell(sink.behind), waited]


def _run_rows(job: JobEntry, context: Context) -> list[Row]:
    rows: list[Row] = []
    for number, each in enumerate(runs(_reference(job), store=context.store.path)):
        word, tone = _RESULTS.get(each["status"], ("Failed", "bad"))
        written = ", ".join(counted(count, kind) for kind, count in each["written"].items())
        cells = [
            cell(moment(micros(each["ended"]) or 0), "dim"),
            cell(word, f"badge {tone}"),
            cell(f"{each['seconds']:.1f} s" if each["seconds"] < 120 else length(each["seconds"]), "right dim"),
            count_cell(each["read"]),
            cell(f"{sum(each['written'].values()):,}", "right", written),
            count_cell(each["rejected"], "warn"),
            cell(context.told(next(iter(each["errors"]), "")), "bad"),
        ]
        rows.append((number, cells))
    return rows


def _log_rows(job: JobEntry, context: Context) -> list[Row]:
    """The latest first."""
    return [
        (
            number,
            [
                cell(moment(micros(entry["time"]) or 0)[11:], "code dim", entry["time"]),
                cell(entry["message"], f"code wraps {_LEVELS.get(entry['level'], '')}", entry["event"], longest=2000),
            ],
        )
        for number, entry in enumerate(reversed(recent_log(_reference(job), store=context.store.path)))
    ]

"""The list of jobs, failing ones first, beside the chosen one's details."""

from collections import Counter

from pointsmith.library import JobStatus
from pointsmith_plugins.playground.console.cells import Cell, Row, age_cell, cell, count_cell, length, micros
from pointsmith_plugins.playground.console.context import Context
from pointsmith_plugins.playground.console.jobs.details import JobDetails
from pointsmith_plugins.playground.console.overview import JobEntry
from pointsmith_plugins.playground.console.parts.controls import Field, Notice, Pager, Vacancy
from pointsmith_plugins.playground.console.parts.listing import Listing
from pointsmith_plugins.playground.widgets import box, text

_PAGE = 50
_COLUMNS = ("Job", "State", "Last message", "Per minute", "Inbox", "Sink lag", "Next run", "Rejects", "Problem")
_TONES = {"bad": "failing", "warn": "on hold", "good": "healthy", "": "idle"}
_NO_JOBS = "work", "No jobs yet", "A job is a folder with a job.yaml. New from a message drafts one."
_NO_MATCH = "search_off", "No job matches", "The search looks at each job's name, state and problems."


class JobsView:
    def __init__(self, context: Context) -> None:
        self._context = context
        with box("view console jobs") as self.root:
            with box("pane jobs-pane"):
                with box("pane-head"):
                    text("Jobs", "pane-title")
                    self._totals = {tone: text("", f"total {tone}") for tone in _TONES}
                    with box("actions"):
                        self._pager = Pager(lambda page: context.change(page=page))
                        self._search = Field("Find a job", lambda words: context.change(search=words, is_step=False))
                self._notice = Notice()
                with box("pane-body"):
                    self._list = Listing("Jobs", lambda label: context.change(job=label, page=context.place.page))
                    self._vacancy = Vacancy()
            self._details = JobDetails(context)

    def show(self) -> None:
        snapshot, place = self._context.overview.snapshot, self._context.place
        totals = Counter(job.state.tone for job in snapshot.jobs)
        for tone, label in self._totals.items():
            label.text = f"{totals[tone]:,} {_TONES[tone]}" if totals[tone] else ""
        if snapshot.trouble:
            self._notice.show("bad", snapshot.trouble)
        elif snapshot.was_served and not snapshot.is_served:
            self._notice.show("bad", "`pointsmith serve` has stopped or does not answer, so its jobs are not running.")
        else:
            self._notice.hide()
        words = place.search.lower()
        jobs = [job for job in snapshot.jobs if words in self._searched(job)]
        page = min(place.page, max(len(jobs) - 1, 0) // _PAGE)
        rows = [self._row(job) for job in jobs[page * _PAGE :][:_PAGE]]
        self._list.show(_COLUMNS, rows, active=place.job, subject=str(page))
        self._pager.show(page, _PAGE, len(rows), len(jobs))
        self._search.show(place.search)
        self._vacancy.show(None if rows else _NO_MATCH if snapshot.jobs else _NO_JOBS)
        self._details.show()

    def pulse(self) -> None:
        """The overview brings its news."""

    def _searched(self, job: JobEntry) -> str:
        """Only what this page may show, or a viewer could spell out the rest by searching."""
        return " ".join([job.label, job.state.word, *self._details.problems(job)]).lower()

    def _row(self, job: JobEntry) -> Row:
        now = job.status
        return job.label, [
            cell(job.label, "strong"),
            cell(job.state.word, f"badge {job.state.tone}"),
            age_cell(micros(now.last_message) if now else None),
            count_cell(now.messages_last_minute if now else None),
            count_cell(now.inbox if now else None),
            _lag(now),
            age_cell(micros(now.next_run) if now else None),
            count_cell(job.rejects, "warn"),
            cell(next(iter(self._details.problems(job)), ""), "fills bad"),
        ]


def _lag(now: JobStatus | None) -> Cell:
    """Of the sink that is furthest behind."""
    if not (now and now.sinks):
        return cell("")
    every = "\n".join(f"{sink.name}: {sink.behind:,} behind" for sink in now.sinks)
    worst = max(now.sinks, key=lambda sink: (bool(sink.error), sink.behind_seconds, sink.behind))
    if not worst.error and worst.behind_seconds < 2:  # A commit is always on its way.
        return cell("none", "faint", every)
    return cell(
        f"{worst.name} {worst.behind:,} · {length(worst.behind_seconds)}", "bad" if worst.error else "warn", every
    )

"""The store's view: jobs with their last run, a chart of one name, and rejects."""

import re
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from nicegui import run, ui

from pointsmith.kit import counted, read_iso, shorten
from pointsmith.library import Series
from pointsmith_plugins.playground.model.messages import Messages
from pointsmith_plugins.playground.model.store import JobStatus, ProjectStore
from pointsmith_plugins.playground.widgets import box, button, empty, select, tell, telling_errors, text

_OUTCOMES = {0: ("good", "Done"), 3: ("warn", "Done, with rejects")}
# These read well on the light page and on the dark one.
_COLOURS = ["#6470e8", "#12a594", "#e8871e", "#e0528c", "#3b9ede", "#8fb021", "#a86be0", "#d9534a", "#8a93a6"]
_INK, _RULE = "#828b9e", "rgba(130, 139, 158, 0.2)"


class StoreView:
    def __init__(
        self,
        store: ProjectStore,
        edit: Callable[[Path, Messages], Awaitable[None]],
        before_replay: Callable[[Path], Awaitable[bool]],
    ) -> None:
        self._store, self._edit, self._before_replay = store, edit, before_replay
        self._job: JobStatus | None = None
        self._jobs: list[JobStatus] = []
        with box("view store") as self.root:
            with box("pane jobs-pane"):
                with box("pane-head"):
                    text("Jobs", "pane-title")
                    with box("actions"):
                        button("Refresh", lambda: self.refresh(), symbol="refresh", look="bare")
                with box("pane-body"):
                    self._list = box("fill scrolls")
            with box("pane chart-pane"):
                with box("pane-head"):
                    text("Series", "pane-title")
                    self._series = select("Series", self._draw_chart, search=True).classes("boxed series")
                    self._extent = text("", "actions aside")
                self._chart = box("pane-body")
            with box("pane rejects-pane"):
                with box("pane-head"):
                    text("Rejects", "pane-title")
                    self._reject_actions = box("actions")
                with box("pane-body"):
                    self._rejects = box("fill scrolls")

    async def refresh(self, wanted: Path | None = None) -> None:
        """Shows the job with that file if it has run, or else the one from before."""
        with self.root, telling_errors():
            self._withdraw_controls()
            self._jobs = await run.io_bound(self._store.jobs)
            before = self._job and self._job.name
            ranked = sorted(
                self._jobs,
                key=lambda job: (not (job.last_run and job.path == wanted), job.name != before, not job.last_run),
            )
            await self._choose(ranked[0] if ranked else JobStatus(""))

    async def _choose(self, job: JobStatus) -> None:
        with self.root, telling_errors():
            self._job = job
            self._withdraw_controls()
            with self._list.clear():
                for each in self._jobs:
                    self._draw_job(each)
            names = await run.io_bound(self._store.series_names, job.name)
            rejects = await run.io_bound(self._store.rejects, job.name)
            if job is self._job:
                self._draw_rejects(job, rejects)
                before = self._series.value
                self._series.set_options(names, value=before if before in names else next(iter(names), None))
                self._series.set_visibility(bool(names))
                if self._series.value == before:
                    await self._draw_chart()

    def _withdraw_controls(self) -> None:
        """Until they are drawn again, since a click on one that is being replaced would be lost."""
        self._rejects.clear()
        self._reject_actions.clear()
        self._series.set_visibility(False)

    def _draw_job(self, job: JobStatus) -> None:
        last = job.last_run
        tone, outcome = _OUTCOMES.get(last["status"], ("bad", "Failed")) if last else ("", "No finished run")
        card = ui.element("button").classes("job" + " active" * (job is self._job))
        with card.on("click", partial(self._choose, job), []):
            with box("job-head"):
                text(job.name, "job-name")
                text(outcome, f"badge {tone}")
            if last:
                written = counted(sum(last["written"].values()), "record")
                text(f"{_when(read_iso(last['ended']))} · {last['seconds']:.1f} s", "aside")
                text(f"{counted(last['read'], 'message')} read, {written} written", "aside")
                for error in last["errors"][:1]:
                    text(shorten(error, 200), "job-error")
            if job.points or job.rejects:
                text(f"{counted(job.points, 'point')} and {counted(job.rejects, 'reject')} stored", "aside")

    async def _draw_chart(self) -> None:
        job, name = self._job, self._series.value
        with self.root, telling_errors():
            lines, total = (
                await run.io_bound(self._store.series, job.name, name) if job and name is not None else ([], 0)
            )
            if job is not self._job or name != self._series.value:
                return
            points = sum(line.count for line in lines)
            left_out = f", {total - len(lines):,} more not shown" * (total > len(lines))
            extent = f"{counted(points, 'point')} in {counted(len(lines), 'line')}{left_out} · UTC"
            self._extent.text = extent if lines else ""
            with self._chart.clear():
                if lines:
                    ui.echart(_options(lines), renderer="svg").classes("fill chart")
                elif self._store.exists:
                    empty("monitoring", "Nothing to chart", "This job has stored no points with numbers.")
                else:
                    empty("database", "No store yet", "`pointsmith run JOB` makes one. --store names another.")

    def _draw_rejects(self, job: JobStatus, rejects: list[dict[str, Any]]) -> None:
        with self._reject_actions.clear():
            if len(rejects) < job.rejects:
                text(f"The latest {len(rejects):,} of {job.rejects:,}", "aside")
            if rejects and job.path:
                button("Replay all", partial(self._replay, job.path, []), symbol="replay", look="quiet")
        with self._rejects.clear():
            if not rejects:
                empty("task_alt", "No rejects", "A message that fails is kept here, to be mended and replayed.")
            for reject in rejects:
                with box("reject"):
                    text(reject["stage"], "badge bad")
                    with box("reject-body"):
                        text(shorten(reject["reason"].partition("\n")[0], 400), "reject-reason")
                        text(f"#{reject['id']} · {_short(reject['origin'])} · {_when(reject['time'])}", "aside")
                    if job.path:
                        button("Open", partial(self._open, job.path, reject["id"]), symbol="edit")
                        button("Replay", partial(self._replay, job.path, [reject["id"]]), symbol="replay")

    async def _open(self, path: Path, number: int) -> None:
        with self.root, telling_errors():
            reject = await run.io_bound(self._store.reject, path, number)
            await self._edit(path, Messages.of([reject.as_batch()]))

    async def _replay(self, path: Path, numbers: list[int]) -> None:
        with self.root, telling_errors():
            if not await self._before_replay(path):
                return
            self._rejects.classes("stale").props("inert")
            try:
                summary = await run.io_bound(self._store.replay, path, numbers)
            finally:
                self._rejects.classes(remove="stale").props(remove="inert")
            done = f"Replayed {counted(summary.read, 'message')}: {counted(summary.written.total(), 'record')} written"
            notes = [f"Skipped {count:,}: {reason}." for reason, count in summary.skipped.items() if summary.rejected]
            parts = [f"{done}, {summary.rejected:,} still rejected.", *notes, *summary.errors]
            tell(" ".join(parts), bad=bool(summary.exit_status))
            await self.refresh(path)


def _when(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def _short(origin: str) -> str:
    """A file by its name alone."""
    return re.sub(r"^/.*/", "", origin)


def _options(lines: list[Series]) -> dict[str, Any]:
    axis = {"axisLabel": {"color": _INK, "hideOverlap": True}, "axisLine": {"lineStyle": {"color": _RULE}}}
    return {
        "useUTC": True,
        "animation": False,
        "color": _COLOURS,
        "textStyle": {"fontFamily": "Roboto, sans-serif"},
        "grid": {"left": 56, "right": 28, "top": 44, "bottom": 36},
        "legend": {"type": "scroll", "top": 10, "left": 20, "icon": "circle", "textStyle": {"color": _INK}},
        "tooltip": {"trigger": "axis", "renderMode": "richText"},  # Drawn, so that no name becomes HTML.
        "dataZoom": [{"type": "inside"}],
        "xAxis": axis | {"type": "time"},
        "yAxis": axis | {"type": "value", "scale": True, "splitLine": {"lineStyle": {"color": _RULE}}},
        "series": [
            {
                "name": line.label,
                "type": "line",
                "data": tuple((micros // 1000, value) for micros, value in line.points),
                "showSymbol": len(line.points) < 60,
                "lineStyle": {"width": 1.5},
            }
            for line in lines
        ],
    }

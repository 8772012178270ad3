"""The pane beside the records: what the script printed and skipped, and the samples' reports."""

from collections.abc import Callable
from functools import partial
from typing import Any

from pointsmith.kit import counted
from pointsmith_plugins.playground.editing.help import ApiList
from pointsmith_plugins.playground.model.cases import CaseReport
from pointsmith_plugins.playground.model.files import ProjectFolder
from pointsmith_plugins.playground.model.preview import Preview
from pointsmith_plugins.playground.widgets import box, button, empty, icon, tab, text


class ReportPane:
    def __init__(
        self,
        folder: ProjectFolder,
        run_samples: Callable[[], Any],
        save_case: Callable[[], Any],
        accept: Callable[[str | None], Any],
    ) -> None:
        """`accept` is given a sample's name, or None for all."""
        self._folder, self._accept = folder, accept
        self._current, self._lines = "Output", 0
        self._drawn: object = None
        with box("pane report-pane"):
            with box("pane-head"):
                self._tabs = box("tabs")
                with box("actions"):
                    button("Save as case", save_case, symbol="bookmark_add", look="quiet")
                    self._run = button("Run samples", run_samples, symbol="play_arrow", look="quiet")
            with box("pane-body"):
                self._output = box("fill scrolls output")
                self._tests = box("fill scrolls tests")
                self._help = ApiList()
        self.reset()

    def reset(self) -> None:
        with self._tests.clear():
            empty("fact_check", "Not run yet", "Run samples checks the editors' texts against the saved cases.")
        self._choose("Output")

    def show(self, preview: Preview) -> None:
        self._tests.classes("stale")
        self._lines = len(preview.logs) + len(preview.skips) + len(preview.remarks)
        with self._output.clear():
            for remark in preview.remarks:
                _line("lightbulb", remark, "remark")
            for reason, count in preview.skips.most_common():
                _line("step_over", f"Skipped {count:,}: {reason}", "skip")
            for message, printed in preview.logs:
                _line("chevron_right", printed, "printed", f"message {message}" * (preview.messages > 1))
            if not self._lines:
                empty("terminal", "Nothing printed or skipped", "print() writes here, as do skips and their reasons.")
        self._choose(self._current)

    def start_tests(self) -> None:
        self._label_run("Stop", "stop_circle")
        self._tests.classes("stale")
        self._choose("Tests")

    def show_tests(self, reports: list[CaseReport] | None) -> None:
        """None if they could not be run, or were stopped."""
        self._label_run("Run samples", "play_arrow")
        if reports is None:
            return
        with self._tests.clear().classes(remove="stale"):
            if not reports:
                empty("fact_check", "This job has no samples", "Save as case makes one of the message and its records.")
                return
            failed = sum(not report.passed for report in reports)
            with box("verdict tests-summary"):
                text(f"{len(reports) - failed:,} passed" + f", {failed:,} failed" * bool(failed))
                if sum(bool(report.accepted) for report in reports) > 1:
                    button("Accept all", partial(self._accept, None))
            for report in sorted(reports, key=lambda each: each.passed):
                self._draw_report(report)

    def _label_run(self, label: str, symbol: str) -> None:
        self._run.text = self._run.props["aria-label"] = label
        self._run.icon = f"sym_r_{symbol}"

    def _draw_report(self, report: CaseReport) -> None:
        with box("verdict good" if report.passed else "verdict bad"):
            icon("check_circle" if report.passed else "cancel")
            text(report.sample, "code")
            differences = counted(len(report.differences) + report.left_out, "difference")
            text(differences if report.differences else report.gives, "aside" + " rejects" * bool(report.rejects))
            if report.accepted:
                button("Accept", partial(self._accept, report.sample))
        if report.problem:
            text(self._folder.shown(report.problem), "difference")
        for change, wording in report.differences:
            text(wording, f"difference {change}")
        if report.left_out:
            text(f"and {report.left_out:,} more", "difference")

    def _choose(self, chosen: str) -> None:
        self._current = chosen
        self._output.set_visibility(chosen == "Output")
        self._tests.set_visibility(chosen == "Tests")
        self._help.root.set_visibility(chosen == "Help")
        if chosen == "Help":
            self._help.draw()
        if (chosen, self._lines) == self._drawn:  # A click on a tab that is being drawn again would be lost.
            return
        self._drawn = chosen, self._lines
        with self._tabs.clear():
            tab("Output", partial(self._choose, "Output"), active=chosen == "Output", count=self._lines or None)
            for name in "Tests", "Help":
                tab(name, partial(self._choose, name), active=chosen == name)


def _line(symbol: str, content: str, classes: str, aside: str = "") -> None:
    with box(f"line {classes}"):
        icon(symbol)
        text(content, "line-text")
        if aside:
            text(aside, "aside")

"""How far a diff or a reprocess has got, and its Stop."""

from nicegui import ui

from pointsmith_plugins.playground.model.preview import printable
from pointsmith_plugins.playground.model.watched import Watched
from pointsmith_plugins.playground.widgets import box, button, text


class ProgressLine:
    def __init__(self) -> None:
        self._work = Watched()
        with box("banner working").props("role=status") as self._root:
            with box("banner-body"):
                self._words = text("")
                self._bar = ui.linear_progress(show_value=False, size="4px").props("rounded")
                self._trouble = text("", "trouble")
            self._stop = button("Stop", lambda: self._work.stop.set(), symbol="stop_circle", look="quiet")
        self.hide()

    def show(self, doing: str, work: Watched) -> None:
        self._work, done, total = work, work.done, work.total
        far = f": {min(done / total, 1):.0%} read" if total else ""  # A source counts messages or bytes.
        self._words.text = "Stopping" if work.stop.is_set() else doing + far
        self._bar.value = done / total if total else 0
        self._bar.props["indeterminate"] = not total or done >= total
        self._trouble.text = printable(work.trouble)
        self._stop.set_enabled(not work.stop.is_set())
        self._root.set_visibility(True)

    def hide(self) -> None:
        self._root.set_visibility(False)

"""A replay under way: its progress, its Cancel, and a true account of how it ended."""

from contextlib import suppress
from pathlib import Path
from threading import Event

from nicegui import run, ui

from pointsmith import PointsmithError
from pointsmith.kit import counted
from pointsmith.library import Reporter, RunFailed, Summary, job_name, replay_rejects, status
from pointsmith.library.browsing import RejectFilter, reading, reject_ids
from pointsmith_plugins.playground.console.parts.controls import Notice
from pointsmith_plugins.playground.model.preview import printable
from pointsmith_plugins.playground.widgets import button


class _Progress(Reporter):
    """Written on the replay's thread, and read by the page."""

    def __init__(self, label: str, total: int) -> None:
        self.label, self.total, self.stop = label, total, Event()
        self.done, self.trouble = 0, ""

    def committed(self, summary: Summary) -> None:
        self.done = summary.read

    def warning(self, text: str) -> None:
        self.trouble = text


class Replayer:
    def __init__(self) -> None:
        self._progress: _Progress | None = None
        with Notice() as self._notice:
            self._bar = ui.linear_progress(show_value=False, size="5px").props("rounded").classes("replay-progress")
            self._cancel = button("Cancel", self._stop)
            self._close = button("Close", self._notice.hide, symbol="close", look="bare")

    async def replay(self, label: str, job_file: Path, ids: list[int], store: Path) -> None:
        self._progress = progress = _Progress(label, len(ids))
        self._show_buttons()
        self.pulse()
        try:
            tone, account = await run.io_bound(_replay, job_file, ids, store, progress)
        except PointsmithError as error:
            tone, account = "bad", str(error)
        finally:
            progress.stop.set()  # The playground may be stopping.
            self._progress = None
            self._notice.hide()
            self._show_buttons()
        self._notice.show(tone, printable(f"{label}: {account}"))

    def refuse(self, reason: str) -> None:
        self._show_buttons()
        self._notice.show("bad", reason)

    def pulse(self) -> None:
        if progress := self._progress:
            done = min(progress.done, progress.total)
            doing = "Cancelling" if progress.stop.is_set() else "Replaying"
            words = f"{progress.label}: {doing}, {done:,} of {progress.total:,} done. {progress.trouble}"
            self._notice.show("busy", printable(words))
            self._bar.value = done / progress.total

    def _show_buttons(self) -> None:
        for part in self._bar, self._cancel:
            part.set_visibility(bool(self._progress))
        self._close.set_visibility(not self._progress)

    def _stop(self) -> None:
        if self._progress:
            self._progress.stop.set()
            self.pulse()


def _replay(job_file: Path, ids: list[int], store: Path, progress: _Progress) -> tuple[str, str]:
    """Returns a tone, and what happened."""
    try:
        summary = replay_rejects(job_file, ids, store=store, reporter=progress, stop=progress.stop)
    except RunFailed as failure:
        return _account_of_failure(failure.summary, job_file, ids, store, was_cancelled=progress.stop.is_set())
    done = f"Replayed {counted(len(ids), 'reject')}: {counted(summary.written.total(), 'record')} written"
    skips = [f"Skipped {count:,}: {reason}." for reason, count in summary.skipped.items()]
    waiting = _waiting(job_file, store)
    account = " ".join([f"{done}, {summary.rejected:,} still rejected.", *skips, *waiting])
    return "warn" if summary.rejected or waiting else "good", account


def _account_of_failure(
    summary: Summary, job_file: Path, ids: list[int], store: Path, *, was_cancelled: bool
) -> tuple[str, str]:
    """A message that has passed is no reject any more, though its records may not have arrived."""
    parts = ["The replay was cancelled." if was_cancelled else "The replay did not finish."]
    with suppress(PointsmithError), reading(store, patience=2) as reader:
        if left := set(ids).intersection(reject_ids(reader, RejectFilter(job_name(job_file)))):
            parts.append(f"Still rejected: {len(left):,} of {len(ids):,}.")
    waiting = _waiting(job_file, store)
    parts += waiting if was_cancelled else [*waiting, *summary.errors]
    return "warn" if was_cancelled and not waiting else "bad", " ".join(parts)


def _waiting(job_file: Path, store: Path) -> list[str]:
    [now] = status(job_file, store=store)
    return [
        f"The sink {sink.name!r} is down, and the journal keeps {counted(sink.behind, 'record')} for it."
        for sink in now.sinks
        if sink.error and sink.behind
    ]

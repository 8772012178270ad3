"""A replay under way: its progress, its Cancel, and a true account of how it ended."""

from contextlib import suppress
from functools import partial
from pathlib import Path

from nicegui import ui

from pointsmith import PointsmithError
from pointsmith.kit import counted, shorten
from pointsmith.library import Rejected, RunFailed, Summary, job_name, replay_rejects, status
from pointsmith.library.browsing import RejectFilter, reading, reject_ids
from pointsmith_plugins.playground.console.parts.controls import Notice
from pointsmith_plugins.playground.model.preview import printable
from pointsmith_plugins.playground.model.watched import Watched
from pointsmith_plugins.playground.widgets import button


class _WatchedReplay(Watched):
    """A replay's progress is what it has committed."""

    first_reason = ""
    """Why a message is still rejected. The store keeps the old reason of one that needs the job's state."""

    def rejected(self, reject: Rejected) -> None:
        self.first_reason = self.first_reason or shorten(reject.reason.partition("\n")[0], 300)

    def committed(self, summary: Summary) -> None:
        self.done = summary.read


class Replayer:
    def __init__(self) -> None:
        self._work = _WatchedReplay()
        with Notice() as self._notice:
            self._bar = ui.linear_progress(show_value=False, size="5px").props("rounded").classes("replay-progress")
            self._cancel = button("Cancel", lambda: self._work.stop.set())
            self._close = button("Close", self._notice.hide, symbol="close", look="bare")

    async def replay(self, label: str, job_file: Path, ids: list[int], store: Path) -> None:
        self._work = work = _WatchedReplay()
        try:
            call, show = partial(_replay, job_file, ids, store, work), partial(self._show_progress, label, len(ids))
            tone, account = await work.run(call, show)
        except PointsmithError as error:
            tone, account = "bad", str(error)
        finally:
            self._notice.hide()
        self._show(tone, f"{label}: {account}")

    def refuse(self, reason: str) -> None:
        self._show("bad", reason)

    def _show_progress(self, label: str, total: int) -> None:
        work = self._work
        doing, done = "Cancelling" if work.stop.is_set() else "Replaying", min(work.done, total)
        self._show("busy", f"{label}: {doing}, {done:,} of {total:,} done. {work.trouble}")
        self._bar.value = done / total

    def _show(self, tone: str, words: str) -> None:
        self._notice.show(tone, printable(words))
        for part in self._bar, self._cancel:
            part.set_visibility(tone == "busy")
        self._close.set_visibility(tone != "busy")


def _replay(job_file: Path, ids: list[int], store: Path, work: _WatchedReplay) -> tuple[str, str]:
    """Returns a tone, and what happened."""
    try:
        summary = replay_rejects(job_file, ids, store=store, reporter=work, stop=work.stop)
    except RunFailed as failure:
        return _account_of_failure(failure.summary, job_file, ids, store, was_cancelled=work.stop.is_set())
    done = f"Replayed {counted(len(ids), 'reject')}: {counted(summary.written.total(), 'record')} written"
    skips = [f"Skipped {count:,}: {reason}." for reason, count in summary.skipped.items()]
    waiting = _waiting(job_file, store)
    reasons = [f"The first: {work.first_reason}"] if work.first_reason else []
    account = " ".join([f"{done}, {summary.rejected:,} still rejected.", *skips, *waiting, *reasons])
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

"""What a run says on standard error: notices, rejects, a progress bar and the closing summary."""

import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any

from pointsmith.base.errors import JobError, counted
from pointsmith.base.terminal import harmless
from pointsmith.base.times import REPEATED
from pointsmith.library import Reporter, RunFailed, Summary

if TYPE_CHECKING:
    from pointsmith.library import Outcome, Rejected
    from pointsmith.records.formats.base import Printer

_BAR_AFTER_SECONDS = 1.0


def say(text: str) -> None:
    print(harmless(text), file=sys.stderr, flush=True)


def pairs(given: Sequence[str], option: str) -> dict[str, str]:
    """The values of a repeated NAME=VALUE option."""
    for each in given:
        if "=" not in each:
            raise JobError(f"{option} takes NAME=VALUE, not {each!r}.")
    return dict(each.partition("=")[::2] for each in given)


class ConsoleReporter(Reporter):
    """With a `printer` it prints the records too. It shows the first `most_rejects` rejects, or all."""

    def __init__(self, printer: "Printer | None" = None, most_rejects: int | None = None) -> None:
        self._printer = printer
        self._rejects_to_show = most_rejects
        self._started, self._is_terminal = time.monotonic(), sys.stderr.isatty()
        self._bar: Any = None
        self._read = 0
        self.name = ""

    def started(self, name: str, listens: bool) -> None:
        self.name = name
        if listens:  # Its log is the only place where its rejects show as they come.
            self._rejects_to_show = None

    def processed(self, outcome: "Outcome") -> None:
        for message, text in outcome.logs:
            say(f"{outcome.task.origin(message)}: {text.rstrip()}")
        if self._printer:
            self._printer.write(outcome.records)

    def rejected(self, reject: "Rejected") -> None:
        if self._rejects_to_show != 0:
            say(f"Rejected {reject.origin} ({reject.stage}): {reject.reason}")
            self._rejects_to_show = self._rejects_to_show and self._rejects_to_show - 1

    def committed(self, summary: Summary) -> None:
        self._read = summary.read

    def notice(self, text: str) -> None:
        say(f"Notice: {text}")

    def warning(self, text: str) -> None:
        say(f"Warning: {text}")

    def advice(self, text: str) -> None:
        say(text)

    def error(self, text: str) -> None:
        say(f"Error: {text}")

    def progress(self, done: int, total: int | None) -> None:
        if self._bar is None:
            if self._printer or not self._is_terminal or time.monotonic() - self._started < _BAR_AFTER_SECONDS:
                return
            from rich.console import Console
            from rich.progress import Progress

            self._bar = Progress(console=Console(stderr=True), transient=True, refresh_per_second=4)
            self._bar.add_task("")
            self._bar.start()
        self._bar.update(self._bar.task_ids[0], completed=done, total=total, description=counted(self._read, "message"))

    def close(self) -> None:
        if self._bar:
            self._bar.stop()
        if self._printer and self.name:
            self._printer.close()
            sys.stdout.flush()
            for reason, count in self._printer.left_out.items():
                self.notice(f"{counted(count, 'record')} not printed: {reason}")


def summarize(name: str, summary: Summary, *, verb: str = "written") -> None:
    nouns = {"message": "outgoing message"}
    written = (
        ", ".join(counted(count, nouns.get(kind, kind)) for kind, count in summary.written.items()) or "no records"
    )
    took = f" in {summary.seconds:.1f} s" if summary.seconds else ""
    say(f"{name}: {counted(summary.read, 'message')} read, {written} {verb}, {summary.rejected:,} rejected{took}")
    for reason, count in summary.skipped.most_common():
        say(f"  {'counted' if reason == REPEATED else 'skipped'} {count:,}: {reason}")
    for sink, count in summary.refused.items():
        say(f"  refused by the sink {sink!r}: {counted(count, 'record')}")


def to_the_end(run: Callable[..., Summary], reporter: ConsoleReporter, *, verb: str = "written") -> Summary:
    """Lets signals stop the run, and prints its summary, whether it failed or not."""
    with stop_on_signals() as stop, closing(reporter):
        try:
            summary = run(reporter=reporter, stop=stop)
        except RunFailed as failure:  # The reporter has printed why.
            summary = failure.summary
    summarize(reporter.name, summary, verb=verb)
    return summary


@contextmanager
def stop_on_signals() -> Iterator[threading.Event]:
    """The first Ctrl-C or SIGTERM sets the event, so that the run commits what it has. A second ends it at once."""
    stop = threading.Event()

    def handle(number: int, frame: object) -> None:
        for each in previous:
            signal.signal(each, signal.SIG_DFL)
        stop.set()

    on_main_thread = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM) if on_main_thread}
    try:
        yield stop
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)

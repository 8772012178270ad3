"""The dialog that takes a message from a job's history, or as it arrives."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from nicegui import background_tasks, run, ui

from pointsmith import Batch, PointsmithError
from pointsmith.kit import counted, shorten, to_datetime
from pointsmith.library import Tapped, parse_moment, past_messages, status, tap
from pointsmith_plugins.playground.dialogs import dialog
from pointsmith_plugins.playground.model.preview import printable
from pointsmith_plugins.playground.model.watched import Watched
from pointsmith_plugins.playground.widgets import box, button, empty, tab, telling_errors, text

_MOST = 50
_SHOWN_BYTES = 400


class MessageChooser:
    def __init__(self, job_file: Path, store: Path) -> None:
        self._job_file, self._store = job_file, store
        self._work = Watched()
        self._source = ""
        self._listed: list[Batch] = []
        with dialog("Take a message", "wide taking") as self._dialog:
            with box("taking-head"):
                self._tabs = box("tabs")
                self._containing = self._field("Containing", "any text in the message or its topic")
                self._until = self._field("Until", "now, 2h or a time")
            with box("taking-list"):
                self._list = box("fill scrolls")
            with box("dialog-answers"):
                self._note = text("", "aside taking-note")
                button("Cancel", self._dialog.close, look="quiet")
                self._all = button("Take all", lambda: self._dialog.submit(self._in_order()))

    async def choose(self) -> list[Batch] | None:
        """In the order of their arrival."""
        client = self._dialog.client
        client.on_disconnect(lambda: self._work.stop.set())
        self._start("Past")
        try:
            chosen: list[Batch] | None = await self._dialog
            return chosen
        finally:
            self._work.stop.set()
            self._work = Watched()

    def _field(self, label: str, placeholder: str) -> ui.input:
        made = ui.input(placeholder=placeholder, on_change=lambda: self._start(self._source))
        return made.props(f"dense borderless debounce=400 prefix={label} aria-label={label}").classes("choice boxed")

    def _in_order(self) -> list[Batch]:
        return self._listed[::-1] if self._source == "Past" else self._listed

    def _start(self, source: str, *, dry_run: bool = False) -> None:
        self._work.stop.set()
        before, self._source = self._source, source
        self._work, self._listed = Watched(), []
        self._until.set_visibility(source == "Past")
        self._all.disable()
        self._note.text = ""
        if source != before:  # A click on a tab that is being drawn again would be lost.
            with self._tabs.clear():
                for name in "Past", "Live":
                    tab(name, partial(self._start, name), active=name == source)
        self._say("hourglass_empty", "Looking", "")
        background_tasks.create(self._fill(self._work, dry_run))

    async def _fill(self, work: Watched, dry_run: bool) -> None:
        with self._list, telling_errors():
            try:
                await (self._search(work) if self._source == "Past" else self._listen(work, dry_run))
            except PointsmithError as error:
                if work is self._work:
                    self._say("error", "No messages", printable(str(error)))

    async def _search(self, work: Watched) -> None:
        until, containing = (self._until.value or "").strip(), self._containing.value or ""
        moment = parse_moment(until) if until not in ("", "now") else None
        search = partial(past_messages, count=_MOST, containing=containing, until=moment, stop=work.stop)
        found = await work.run(partial(search, self._job_file, store=self._store), lambda: None)
        if work is self._work:
            self._say("search_off", "No messages", "History has none" + " like that" * bool(until or containing) + ".")
            for batch in found:
                self._add(batch)
            self._note.text = f"The latest {len(found)}, newest first. Times are UTC." * bool(found)

    async def _listen(self, work: Watched, dry_run: bool) -> None:
        is_running = dry_run or any(job.pid for job in await run.io_bound(status, self._job_file, store=self._store))
        if work is not self._work:
            return
        if not is_running:
            advice = "A dry run connects to its source, and stores and acknowledges nothing."
            action = partial(self._start, "Live", dry_run=True)
            self._say("sensors_off", "No process runs this job", advice, action)
            return
        arrived: list[Tapped] = []
        containing = self._containing.value or ""

        def keep(message: Tapped) -> None:
            if len(arrived) < _MOST and any(containing in each for each in (message.topic, _text(message))):
                arrived.append(message)
            if len(arrived) == _MOST:
                work.stop.set()

        def show() -> None:
            if work is self._work:
                self._note.text = printable(work.trouble or next(reversed(work.notices), ""))
                for message in arrived[len(self._listed) :]:
                    self._add(message.as_batch(), message)

        self._say("sensors", "Listening", "Messages appear here as the job processes them.")
        await work.run(partial(tap, self._job_file, keep, store=self._store, reporter=work, stop=work.stop), show)
        show()
        if work is self._work:
            self._note.text = f"It has stopped listening, after {counted(len(arrived), 'message')}. Live starts again."
            if not arrived:
                self._say("sensors_off", "No messages", printable(" ".join(work.notices)))

    def _say(self, symbol: str, title: str, advice: str, dry_run: Callable[[], None] | None = None) -> None:
        with self._list.clear(), empty(symbol, title, advice):
            if dry_run:
                button("Start a dry run", dry_run, symbol="play_arrow")

    def _add(self, batch: Batch, tapped: Tapped | None = None) -> None:
        if not self._listed:
            self._list.clear()
            self._all.enable()
        self._listed.append(batch)
        payload = tapped and tapped.decoded
        payload = payload or bytes(batch.payloads[0][:_SHOWN_BYTES]).decode(errors="backslashreplace")
        with self._list, ui.element("button").classes("taken").on("click", lambda: self._dialog.submit([batch]), []):
            with box("taken-head"):
                text(f"{to_datetime(batch.times[0]):%Y-%m-%d %H:%M:%S}", "aside")
                text(printable(batch.topic or batch.origin.rpartition("/")[2]), "taken-origin")
                if tapped and tapped.reject:
                    text("rejected", "badge bad")
                elif tapped:
                    count = len(tapped.records) + tapped.more_records
                    text(counted(count, "record"), "badge good" if count else "badge")
            text(shorten(printable(" ".join(payload.split())), _SHOWN_BYTES), "code taken-payload")


def _text(message: Tapped) -> str:
    return message.decoded or message.payload.decode(errors="replace")

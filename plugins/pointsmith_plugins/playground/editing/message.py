"""The message's pane: its text or its tree, its topic, and the job's samples to choose from."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from nicegui import run, ui

from pointsmith import Batch
from pointsmith.library.editing import EditedJob
from pointsmith_plugins.playground.editing.editor import Editor
from pointsmith_plugins.playground.editing.tree import Action, MessageTree
from pointsmith_plugins.playground.model.cases import first_sample, samples
from pointsmith_plugins.playground.model.messages import MOST_MESSAGES, Messages
from pointsmith_plugins.playground.model.outline import JsonNode
from pointsmith_plugins.playground.model.preview import Preview
from pointsmith_plugins.playground.widgets import box, button, icon, select, tab, telling_errors, text


class MessagePane:
    def __init__(
        self, on_edit: Callable[[], None], actions: Callable[[JsonNode], list[Action]], take: Callable[[], Any]
    ) -> None:
        self.messages = Messages()
        self.unsaved = False
        """Whether the text was typed or pasted here, and is in no sample."""
        self._on_edit = on_edit
        self._viewed = "Text"
        self._job: EditedJob | None = None
        self._sample: str | None = None
        self._batches: list[Batch] = []
        self._index: int | None = 0
        """Which of the sample's messages is shown. None is all of them."""
        with box("pane message-pane"):
            with box("pane-head"):
                text("Message", "pane-title")
                self._tabs = box("tabs")
                with box("actions"):
                    self._stepper = box("actions stepper")
                    self.take = button("Take", take, symbol="sensors", look="quiet")
                    self.take.props["title"] = "Take a live or a past message"
            with box("pane-body"):
                with box("fill") as self._text_frame:
                    self.editor = Editor("", "JSON", lambda content: self._change(text=content))
                    with box("hint") as self._hint:
                        icon("content_paste")
                        text("Paste a JSON message", "empty-title")
                        text("Its records appear below, and follow as you type.", "empty-advice")
                with box("fill scrolls") as self._tree_frame:
                    self._tree = MessageTree(actions)
            with box("pane-foot"):
                self._choice = select("Sample", lambda event: self._open_sample(event.value)).props("prefix=Sample")
                self._topic = ui.input(placeholder="none", on_change=lambda e: self._change(topic=e.value or ""))
                self._topic.props("dense borderless prefix=Topic aria-label=Topic").classes("choice topic")
                self._until = ui.input(placeholder="10m", on_change=lambda e: self._change(until=e.value or ""))
                self._until.props("dense borderless prefix=Until aria-label=Until").classes("choice topic")
                self._until.tooltip("The clock runs on after the last message: for so long, or to this time")
                self._until.set_visibility(False)
                button("Indent the message", self._tidy, symbol="format_indent_increase", look="bare")
        self._view("Text")

    def list_samples(self, job: EditedJob | None) -> None:
        self._job, names = job, list(samples(job)) if job else []
        self._choice.set_options(names, value=self._sample if self._sample in names else None)
        self._choice.set_visibility(bool(names))

    async def open_first(self, job: EditedJob | None) -> None:
        self.open(Messages(topic=job.topic if job else ""))
        self.list_samples(job)
        await self._open_sample(first_sample(job) if job else None)

    def open(self, messages: Messages) -> None:
        """Messages that are from no sample."""
        unsaved = self.unsaved and messages.text == self.messages.text
        self._leave_sample()
        self._load(messages)
        self.set_unsaved(unsaved)

    def set_unsaved(self, unsaved: bool) -> None:
        if unsaved != self.unsaved:
            self.unsaved = unsaved
            self._view(self._viewed)

    def show(self, preview: Preview) -> None:
        if preview.job:
            self._until.set_visibility(preview.job.acts_on_time or bool(self.messages.until))
        self.editor.show_faults(
            {}, [each.span for each in preview.problems if each.span and each.span[0] < each.span[1]]
        )
        firsts = (each for each in preview.problems if each.message == 1)
        self._tree.show(preview.tree, [each.pointer for each in firsts if each.pointer is not None])

    def reveal(self, position: int) -> None:
        self.editor.reveal_line(self.messages.text.count("\n", 0, position) + 1)

    async def _open_sample(self, name: str | None) -> None:
        if self._job and name is not None and name != self._sample:
            self._sample = self._choice.value = name
            with telling_errors():
                case = samples(self._job).get(name)
                self._batches = await run.io_bound(self._job.read_case, case, MOST_MESSAGES) if case else []
                self.messages = replace(self.messages, until=self._job.until_of(case) if case else "")
                # A script with state needs the messages before to make sense of one.
                self._step(None if self._job.stateful and self._job.reads_json else 0)

    def _leave_sample(self) -> None:
        self._sample, self._batches = None, []
        self._choice.value = None
        self._stepper.clear()

    def _step(self, index: int | None) -> None:
        self._index = index if index is None else index % max(len(self._batches), 1)
        batches = self._batches if self._index is None else self._batches[self._index :][:1]
        self._load(replace(Messages.of(batches), until=self.messages.until))

    def _load(self, messages: Messages) -> None:
        self.messages = messages
        self.set_unsaved(False)
        self.editor.value, self._topic.value, self._until.value = messages.text, messages.topic, messages.until
        self._hint.set_visibility(not messages.text)
        if not messages.text:
            self._view("Text")
        with self._stepper.clear():
            if (total := len(self._batches)) > 1:
                index = self._index
                button("Previous message", partial(self._step, (index or 0) - 1), symbol="chevron_left", look="bare")
                text(f"all {total}" if index is None else f"{index + 1} of {total}", "position")
                following = 0 if index is None else index + 1
                button("Next message", partial(self._step, following), symbol="chevron_right", look="bare")
                if self._job and self._job.reads_json:
                    every = button(
                        "All messages", partial(self._step, 0 if index is None else None), symbol="stacks", look="bare"
                    )
                    every.classes("on" * (index is None))
        self._on_edit()

    def _tidy(self) -> None:
        self.editor.value = self.messages.tidied().text

    def _change(self, **changed: Any) -> None:
        if (messages := replace(self.messages, **changed)) != self.messages:
            self.messages = messages
            self._hint.set_visibility(not messages.text)
            if "text" in changed:
                self._leave_sample()
                self.set_unsaved(bool(messages.text.strip()))
            self._on_edit()

    def _view(self, chosen: str) -> None:
        self._viewed = chosen
        self._text_frame.set_visibility(chosen == "Text")
        self._tree_frame.set_visibility(chosen == "Tree")
        with self._tabs.clear():
            for name in "Text", "Tree":
                made = tab(name, partial(self._view, name), active=name == chosen)
                made.classes("edited" * (self.unsaved and name == "Text"))

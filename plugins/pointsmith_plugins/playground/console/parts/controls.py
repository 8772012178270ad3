"""Tabs, lists to choose from, pagers and notices."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from nicegui import events, ui

from pointsmith.kit import encodable
from pointsmith_plugins.playground.widgets import box, button, empty, icon, tab, text

_SYMBOLS = {"good": "check_circle", "warn": "warning", "bad": "error", "busy": "replay"}


class Tabs(ui.element):
    def __init__(self, labels: Mapping[str, str], choose: Callable[[str], Any]) -> None:
        super().__init__()
        self._tabs: dict[str, tuple[ui.element, ui.label]] = {}
        with self.classes("tabs").props("role=tablist"):
            for key, label in labels.items():
                with tab(label, partial(choose, key), active=False) as made:
                    self._tabs[key] = made, text("", "count")

    def show(self, active: str, counts: Mapping[str, int] | None = None) -> None:
        for key, (made, count) in self._tabs.items():
            if made.props["aria-selected"] != (key == active):
                made.classes(replace="tab active" if key == active else "tab").props["aria-selected"] = key == active
            count.text = f"{number:,}" if (number := (counts or {}).get(key)) else ""


class Choice(ui.select):
    """It calls `choose` only for a person's choice. A value that is no longer among the options stays chosen."""

    def __init__(self, label: str, choose: Callable[[Any], Any], *, search: bool = False, **options: Any) -> None:
        super().__init__({}, on_change=self._changed, with_input=search, **options)
        self._choose, self._is_showing = choose, False
        self._shown: object = None
        self.classes("choice boxed").props.update({"aria-label": label, "prefix": label})
        self.props("dense borderless options-dense dropdown-icon=sym_r_unfold_more popup-content-class=popup")
        self.props("clear-icon=sym_r_close behavior=menu")

    def show(self, options: Iterable[Any], value: Any, wording: Callable[[Any], str] = str) -> None:
        chosen = value if self.multiple else [value] * (value is not None)
        listed = {each: encodable(wording(each)) for each in (*options, *chosen)}
        if (listed, value) != self._shown:
            self._shown, self._is_showing = (listed, value), True
            try:
                self.set_options(listed, value=value)
            finally:
                self._is_showing = False

    def _changed(self, event: events.ValueChangeEventArguments[Any]) -> Any:
        if self._is_showing:
            return None
        self._shown = None
        return self._choose(event.value)


class Field(ui.input):
    """A line of text. It calls `enter` when the typing pauses or, unless it is `live`, when it is finished."""

    def __init__(self, label: str, enter: Callable[[str], Any], *, live: bool = True) -> None:
        super().__init__()
        self._entered, self._enter = "", enter
        self.classes("choice boxed field").props("dense borderless").props["aria-label"] = label
        if live:
            self.props("debounce=250").props["placeholder"] = label
            self.on_value_change(self._finish)
        else:
            self.props["prefix"] = label
            self.on("keydown.enter", self._finish, []).on("blur", self._finish, [])

    def show(self, value: str) -> None:
        """What is being typed is left alone."""
        if value != self._entered:
            self.value = self._entered = value

    def _finish(self) -> None:
        if (self.value or "") != self._entered:
            self._entered = self.value or ""
            self._enter(self._entered)


class Pager(ui.element):
    def __init__(self, turn_to: Callable[[int], None]) -> None:
        super().__init__()
        self._page = 0
        with self.classes("pager"):
            self._range = text("", "aside")
            self._back = button("Previous page", lambda: turn_to(self._page - 1), symbol="chevron_left", look="bare")
            self._on = button("Next page", lambda: turn_to(self._page + 1), symbol="chevron_right", look="bare")
        self.set_visibility(False)

    def show(self, page: int, size: int, shown: int, total: int | None) -> None:
        """A `total` of None says only that there are more."""
        self._page, end = page, page * size + shown
        self._range.text = f"{page * size + 1:,}\N{EN DASH}{end:,}" + (f" of {total:,}" if total is not None else "")
        self._back.set_enabled(page > 0)
        self._on.set_enabled(total is None or end < total)
        self.set_visibility(self._back.enabled or self._on.enabled)


class Notice(ui.element):
    """A line across a pane. Buttons may be added to it."""

    def __init__(self) -> None:
        super().__init__()
        with self.props("role=status").classes("notice hidden"):
            self._icon = icon("error")
            self._words = text("", "notice-text")

    def show(self, tone: str, words: str) -> None:
        self._icon.name, self._words.text = f"sym_r_{_SYMBOLS[tone]}", encodable(words)
        self.classes(replace=f"notice {tone}")

    def hide(self) -> None:
        self._words.text = ""
        self.classes(replace="notice hidden")


class Vacancy(ui.element):
    """Says why a pane is empty."""

    def __init__(self) -> None:
        super().__init__()
        self._shown: tuple[str, ...] | None = None

    def show(self, reason: tuple[str, str, str] | None) -> None:
        """A symbol, a title and some advice."""
        if reason != self._shown:
            self._shown = reason
            with self.clear():
                if reason:
                    empty(*reason)


def pane_title(title: str) -> ui.label:
    """Returns the label after it, for the job's name."""
    with box("pane-name"):
        text(title, "pane-title")
        return text("", "pane-job")

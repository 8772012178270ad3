"""The page's small parts. Whatever they are given is shown as text, never as markup."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from nicegui import ui

from pointsmith import PointsmithError
from pointsmith.kit import encodable
from pointsmith_plugins.playground.model.preview import RecordGrid, printable

_ROW = """
<q-tr :props="props">
  <td v-for="cell, index in props.row.cells" :key="index" :class="'is-' + cell[1]"><span>{{ cell[0] }}</span></td>
</q-tr>
"""


def box(classes: str) -> ui.element:
    return ui.element().classes(classes)


def text(content: str, classes: str = "") -> ui.label:
    return ui.label(encodable(content)).classes(classes)


def icon(name: str, classes: str = "") -> ui.icon:
    return ui.icon(f"sym_r_{name}").classes(classes)


def button(label: str, action: Callable[..., Any], *, symbol: str = "", look: str = "") -> ui.button:
    """`look` is "primary", "quiet", or "bare" for a symbol alone."""
    named = f"sym_r_{symbol}" if symbol else None  # Quasar would keep room for an icon with an empty name.
    made = ui.button("" if look == "bare" else label, on_click=action, color=None, icon=named)
    made.props["aria-label"] = label
    if look == "bare":
        made.props["title"] = label
    return made.props("flat no-caps no-wrap :ripple=false").classes(f"button {look}")


def tab(label: str, action: Callable[..., Any], *, active: bool, count: int | None = None) -> ui.element:
    with ui.element("button").classes("tab active" if active else "tab").on("click", action, []) as made:
        text(label)
        if count is not None:
            text(f"{count:,}", "count")
    made.props.update({"role": "tab", "aria-selected": active})
    return made


def select(label: str, action: Callable[..., Any], *, search: bool = False) -> ui.select:
    made = ui.select([], on_change=action, with_input=search).classes("choice")
    made.props["aria-label"] = label
    return made.props("dense borderless options-dense dropdown-icon=sym_r_unfold_more popup-content-class=popup")


def empty(symbol: str, title: str, advice: str) -> ui.element:
    with box("empty") as made:
        icon(symbol)
        text(title, "empty-title")
        text(advice, "empty-advice")
    return made


def grid(table: RecordGrid) -> ui.table:
    made = ui.table(columns=[], rows=[], row_key="id").classes("grid")
    made.add_slot("body", _ROW)
    fill_grid(made, table)
    return made.props("flat dense square virtual-scroll hide-bottom :virtual-scroll-item-size=28")


def fill_grid(made: ui.table, table: RecordGrid) -> None:
    """It stays where it was scrolled to."""
    names = table.columns
    made.columns = [
        {"name": str(number), "label": name, "field": "id", "align": "left"} for number, name in enumerate(names)
    ]
    made.rows = [
        {"id": number, "cells": tuple(row.get(name, ("", "null")) for name in names)}
        for number, row in enumerate(table.rows)
    ]


def tell(message: str, *, bad: bool = False) -> None:
    ui.notify(
        printable(message),
        position="bottom",
        icon="sym_r_error" if bad else "sym_r_check_circle",
        classes="toast bad" if bad else "toast",
        timeout=10_000 if bad else 2500,
    )


@contextmanager
def telling_errors() -> Iterator[None]:
    try:
        yield
    except PointsmithError as error:
        tell(str(error), bad=True)
    except Exception as error:  # Or a button would do nothing, and say nothing.
        logging.getLogger(__name__).exception("An action on the page failed.")
        tell(f"{type(error).__name__}: {error}. This is a fault in Pointsmith or a plugin: see the terminal.", bad=True)

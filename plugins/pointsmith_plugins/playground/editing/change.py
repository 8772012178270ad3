"""One row of the diff in full: its lines before and after, and some of its messages."""

from collections.abc import Callable
from functools import partial
from typing import Any

from nicegui import ui

from pointsmith.library import SeriesChange
from pointsmith_plugins.playground.model.history import Change, side
from pointsmith_plugins.playground.model.messages import Messages
from pointsmith_plugins.playground.model.preview import printable
from pointsmith_plugins.playground.widgets import box, button, text

# These read well on the light page and on the dark one.
_BEFORE, _AFTER, _INK, _RULE = "#e8871e", "#6470e8", "#828b9e", "rgba(130, 139, 158, 0.2)"
_MOST_WITH_DOTS = 60


class ChangePane:
    def __init__(self, take: Callable[[Messages], None]) -> None:
        self._take = take
        self._root = box("change")

    def show(self, change: Change) -> None:
        series = change.series
        has_lines = bool(series and (series.old_line or series.new_line))
        with self._root.clear():
            with box("change-head"):
                text(change.title, "change-title")
                if series and series.numbers_changed:
                    mean = series.total_change / series.numbers_changed
                    text(f"by {mean:.6g} on average, {series.largest_change:.6g} at most", "aside")
                elif series and series.status != "differs":
                    text(series.status, "badge")
            if series and has_lines:
                with box("change-chart"):
                    ui.echart(_options(series), renderer="svg").classes("fill")
            with box("scrolls examples" + " below" * has_lines):
                for example in change.examples:
                    with box("example"):
                        text(side(example.old), "code old")
                        text("→", "aside")
                        text(side(example.new), "code new")
                        place = " · ".join(filter(None, (example.entity, example.time)))
                        text(printable(place), "aside example-place").props["title"] = printable(example.origin)
                        take = partial(self._take, Messages.of([example.message]))
                        button("Open the message", take, symbol="input", look="bare")


def _options(series: SeriesChange) -> dict[str, Any]:
    axis = {"axisLabel": {"color": _INK, "hideOverlap": True}, "axisLine": {"lineStyle": {"color": _RULE}}}
    lines = ("Before", series.old_line, _BEFORE, "dashed"), ("After", series.new_line, _AFTER, "solid")
    return {
        "useUTC": True,
        "animation": False,
        "textStyle": {"fontFamily": "Roboto, sans-serif"},
        "grid": {"left": 52, "right": 20, "top": 28, "bottom": 26},
        "legend": {"top": 0, "right": 16, "itemHeight": 8, "textStyle": {"color": _INK}},
        "tooltip": {"trigger": "axis", "renderMode": "richText"},
        "xAxis": axis | {"type": "time"},
        "yAxis": axis
        | {"type": "value", "scale": True, "splitNumber": 3, "splitLine": {"lineStyle": {"color": _RULE}}},
        "series": [
            {
                "name": name,
                "type": "line",
                "color": colour,
                "data": tuple((micros // 1000, value) for micros, value in line),
                "symbol": "circle",
                "showSymbol": len(line) < _MOST_WITH_DOTS,
                "lineStyle": {"width": 1.5, "type": dashes},
            }
            for name, line, colour, dashes in lines
        ],
    }

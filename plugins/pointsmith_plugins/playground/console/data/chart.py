"""The chart. A drag across it asks for that range in more detail."""

from collections.abc import Callable
from typing import Any

from nicegui import ui

# The first use of this name makes NiceGUI offer its copy of ECharts to the page, where chart.js imports it.
_ECHARTS = ui.echart


class Chart(ui.element, component="chart.js"):
    def __init__(self, zoom: Callable[[int, int], None], zoom_out: Callable[[], None]) -> None:
        """`zoom` is given microseconds since 1970."""
        super().__init__()
        self.on("zoom", lambda event: zoom(*(round(float(each)) * 1000 for each in event.args)))
        self.on("reset", zoom_out, [])

    def show(self, drawing: dict[str, Any] | None) -> None:
        if self.props.get("drawing") != drawing:
            self.props["drawing"] = drawing

"""Draws series as text."""

import math
from collections.abc import Sequence

import plotext

from pointsmith.base.errors import PointsmithError, counted
from pointsmith.base.terminal import harmless
from pointsmith.base.times import iso, to_datetime
from pointsmith.library import Series

_STYLES = (("cyan", "*"), ("orange", "o"), ("green", "+"), ("magenta", "x"), ("red", "#"), ("blue", "@"))
MOST_SERIES = len(_STYLES)
_MINUTE, _DAY = 60 * 10**6, 86_400 * 10**6


def draw(name: str, series: Sequence[Series], width: int, height: int, *, colour: bool) -> str:
    """A title, the chart, and a line about each series. Without colour, several series get a letter-like mark each."""
    start, end = min(each.points[0][0] for each in series), max(each.points[-1][0] for each in series)
    span = end - start
    heights = [value for each in series for _, value in each.points]
    if math.isinf(max(heights) - min(heights)):
        raise PointsmithError(f"The values, from {min(heights):g} to {max(heights):g}, are too far apart to draw.")
    figure = plotext.figure
    figure.clear()
    plotext.terminal.limit(False, False)
    figure.plot_size(width, height)
    figure.theme("simple")
    legend = []
    for each, (hue, mark) in zip(series, _STYLES, strict=False):
        times, values = zip(*each.points, strict=True)
        is_fine = (colour or len(series) == 1) and len(values) > 1
        marker = plotext.marker("braille" if is_fine else mark, pixel=plotext.pixel(hue))
        figure.draw(figure.signal([(time - start) / (span or 1) for time in times], values, marker=marker).lines())
        key = "──" if is_fine else mark * 2
        facts = (
            f"{counted(each.count, 'point')}, min {min(values):.10g}, max {max(values):.10g}, last {values[-1]:.10g}"
        )
        legend.append(f"{plotext.colorize(key, plotext.pixel(hue)).string(not colour)} {_line(each.label)}: {facts}")
    gaps = max(width // 22, 1)
    shares = [step / gaps for step in range(gaps + 1)] if span else [0]
    figure.ruler("x").ticks(shares, [_label(start + round(share * span), span) for share in shares])
    title = f"{_line(name)}, {iso(to_datetime(start))} to {iso(to_datetime(end))}"
    return "\n".join([title, figure.build().string(colorless=not colour).rstrip("\n"), *legend])


def _label(micros: int, span: int) -> str:
    moment = to_datetime(micros)
    if span < _MINUTE / 6:
        return moment.time().isoformat("milliseconds")
    return moment.strftime("%H:%M:%S" if span < _DAY else "%m-%d %H:%M" if span < 60 * _DAY else "%Y-%m-%d")


def _line(text: str) -> str:
    return harmless(text).replace("\n", "\\n")

"""Lays rows out in aligned columns, a block at a time, so that a long result needs no more memory than a short one."""

import os
import textwrap
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any, TextIO

from pointsmith.records.formats.cells import NUMBERS, cell_text

_GAP = "  "
_WIDEST = 100  # Off a terminal, a longer value pushes its own row out, rather than padding every other.
_NARROWEST = 12
_TALLEST = 12


class Grid:
    """On a terminal, long text wraps inside its column. Elsewhere a row is one line, and no value is cut."""

    def __init__(self, out: TextIO, names: Sequence[str]) -> None:
        self.names = names
        self._screen = _screen_width(out)
        self._heads = list(map(_visible, names))
        self._widths = list(map(_width, self._heads))
        self._started = False

    def lines(self, rows: Sequence[Sequence[Any]]) -> Iterator[str]:
        """The first call starts with the heading. Columns widen when a later block needs it."""
        columns = list(zip(*rows, strict=True)) or [()] * len(self.names)
        texts = [["" if value is None else _visible(cell_text(value)) for value in column] for column in columns]
        numeric = [NUMBERS.issuperset(type(value) for value in column if value is not None) for column in columns]
        self._widths = [max([width, *map(_width, column)]) for width, column in zip(self._widths, texts, strict=True)]
        widths = self._fitted(numeric)
        if not self._started:
            self._started = True
            yield from (self._styled(line, "1") for line in self._row(self._heads, widths, numeric))
            yield self._styled(_GAP.join("─" * width for width in widths) + "\n", "2")
        if self._screen:
            for cells in zip(*texts, strict=True):
                yield from self._row(cells, widths, numeric)
        else:
            yield from _joined(texts, widths, numeric)

    def _fitted(self, numeric: Sequence[bool]) -> list[int]:
        if not self._screen:
            return [min(width, _WIDEST) for width in self._widths]
        room = self._screen - len(_GAP) * (len(numeric) - 1)
        for cap in range(max(room, _NARROWEST), _NARROWEST - 1, -1):
            widths = [width if whole else min(width, cap) for width, whole in zip(self._widths, numeric, strict=True)]
            if sum(widths) <= room:
                break
        return widths

    def _row(self, cells: Sequence[str], widths: Sequence[int], numeric: Sequence[bool]) -> Iterator[str]:
        parts = list(map(_wrapped, cells, widths)) if self._screen else [[cell] for cell in cells]
        height = max(map(len, parts), default=0)
        return _joined([part + [""] * (height - len(part)) for part in parts], widths, numeric)

    def _styled(self, line: str, style: str) -> str:
        plain = not self._screen or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
        return line if plain else f"\x1b[{style}m{line[:-1]}\x1b[0m\n"


def _screen_width(out: TextIO) -> int:
    """0 if it is not a terminal."""
    if not out.isatty():
        return 0
    from shutil import get_terminal_size

    return get_terminal_size().columns


def _visible(text: str) -> str:
    """Spells out control characters, which could move the cursor or forge a line."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(1 + (unicodedata.east_asian_width(char) in "WF") for char in text if not unicodedata.combining(char))


def _joined(columns: Sequence[list[str]], widths: Sequence[int], numeric: Sequence[bool]) -> Iterator[str]:
    padded = map(_padded, columns, widths, numeric)
    return (_GAP.join(cells).rstrip(" ") + "\n" for cells in zip(*padded, strict=True))


def _padded(column: list[str], width: int, right: bool) -> list[str]:
    pad = str.rjust if right else str.ljust
    return [pad(text, width if text.isascii() else width + len(text) - _width(text)) for text in column]


def _wrapped(text: str, width: int) -> list[str]:
    if _width(text) <= width:
        return [text]
    text = text[: width * (_TALLEST + 1)]
    letters = min(width, width * len(text) // max(_width(text), 1))
    lines = textwrap.wrap(text, letters, break_on_hyphens=False)
    return lines if len(lines) <= _TALLEST else [*lines[: _TALLEST - 1], "…"]

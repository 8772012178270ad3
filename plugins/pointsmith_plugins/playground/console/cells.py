"""Values, times and counts as the console's tables show them. Cells are text, as a browser rounds large integers."""

from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from pointsmith.kit import clock, encodable, read_iso, shorten, to_datetime, to_json, to_micros
from pointsmith.library import python_rows
from pointsmith.library.editing import Quality
from pointsmith.records.formats import cell_text

if TYPE_CHECKING:
    import pyarrow as pa

Cell = tuple[str, str, str]
"""Its text, the kinds that style it, and its tooltip."""
Row = tuple[str | int, Sequence[Cell]]

_LONGEST = 500
_QUALITIES = {quality.value: quality.name for quality in Quality}
_UNITS = (("d", 86_400), ("h", 3600), ("min", 60))
_KINDS = {int: "number", float: "number", Decimal: "number", bool: "boolean", str: "text", datetime: "dim"}


def cell(text: str, kinds: str = "", title: str = "", *, longest: int = _LONGEST) -> Cell:
    title = title or (text if len(text) > 40 else "")
    return encodable(shorten(text, longest)), kinds, encodable(shorten(title, 4 * _LONGEST))


def count_cell(number: int | None, tone: str = "") -> Cell:
    return cell(f"{number:,}", f"right {tone}") if number else cell("" if number is None else "0", "right faint")


def value_cell(value: Any) -> Cell:
    """Text keeps its quotes, so that "12" cannot pass for 12."""
    if value is None:
        return cell("null", "code null")
    shown = to_json(value) if isinstance(value, str) else cell_text(value)
    return cell(shown, f"code {_KINDS.get(type(value), '')}")


def quality_cell(quality: int | None) -> Cell:
    if quality is None:
        return cell("")
    tone = "good" if quality >= Quality.Good else "warn" if quality >= Quality.Uncertain else "bad"
    return cell(quality_name(quality), f"badge {tone}")


def quality_name(quality: int) -> str:
    return _QUALITIES.get(quality, str(quality))


def table_rows(table: "pa.Table", skip: int = 0) -> list[Row]:
    return [(skip + number, list(map(value_cell, row))) for number, row in enumerate(python_rows(table))]


def micros(iso_time: str | None) -> int | None:
    return to_micros(read_iso(iso_time)) if iso_time else None


def moment(time: int, *, exact: bool = False) -> str:
    """In UTC. An `exact` one has its fraction of a second, if there is any."""
    whole = to_datetime(time).replace(tzinfo=None).isoformat(" ", "microseconds")
    return whole.removesuffix("000").removesuffix(".000") if exact else whole[:19]


def length(seconds: float) -> str:
    unit, size = next(((unit, size) for unit, size in _UNITS if seconds >= 2 * size), ("s", 1))
    return f"{seconds / size:,.0f} {unit}"


def age(time: int) -> str:
    seconds = (clock() - time) / 1e6
    return "now" if abs(seconds) < 1 else f"{length(seconds)} ago" if seconds > 0 else f"in {length(-seconds)}"


def age_cell(time: int | None, kinds: str = "dim") -> Cell:
    return cell("", kinds) if time is None else cell(age(time), kinds, f"{moment(time)} UTC")

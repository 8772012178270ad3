"""What an author should know about an outcome: why a message gave nothing, and what is probably a mistake."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from pointsmith.engine.tasks import Outcome
from pointsmith.errors import shorten
from pointsmith.records.batch import read_records
from pointsmith.records.kinds import Point
from pointsmith.scripting.values import DECIMAL

_MOST_NAMES = 3
_NOTHING_WRITTEN = (
    "nothing was written. A script has to reach app.ProcessJson() or app.WritePoint(), "
    "and a ValueProcessor has to call app.WritePoint() itself"
)


class Remark(NamedTuple):
    message: int
    """Its number in the run, from 0."""
    origin: str
    text: str


def why_no_records(outcome: Outcome) -> list[Remark]:
    """A remark for each message that was not rejected, and still gave no record."""
    task = outcome.task
    answered = {reject.message for reject in outcome.rejects}
    answered.update(*(table["message"].to_pylist() for table in outcome.records.tables))
    reasons = defaultdict(list)
    for message, reason, count in outcome.skips:
        reasons[message].append(f"{reason} ({count:,})")
    return [
        Remark(
            message,
            task.origin(message),
            f"skipped: {', '.join(reasons[message])}" if message in reasons else _NOTHING_WRITTEN,
        )
        for message in range(task.first, task.first + len(task))
        if message not in answered
    ]


def warnings(outcome: Outcome) -> list[Remark]:
    """At most one remark of each kind, at the first message that calls for it."""
    seen: set[tuple[object, ...]] = set()
    repeated: dict[str, Point] = {}
    quoted: dict[str, Point] = {}
    for point in read_records("point", outcome.records.points):
        assert isinstance(point, Point)
        key = point.message, point.entity, point.name, point.time, *point.tags.items()
        if key in seen:
            repeated.setdefault(point.name, point)
        seen.add(key)
        if isinstance(point.value, str) and DECIMAL.fullmatch(point.value):
            quoted.setdefault(point.name, point)
    found = [
        (
            repeated,
            f"one message writes {_some(repeated)} twice, with the same entity, time and tags. "
            "Give each its own name, time or tag, or `on_duplicate: replace` keeps only the last",
        ),
        (
            quoted,
            f"text that looks like a number is stored as text: {_some(f'{n} = {p.value!r}' for n, p in quoted.items())}"
            ". In a script, app.NumericStrings = True writes it as a number",
        ),
    ]
    firsts = [(next(iter(points.values())).message, text) for points, text in found if points]
    return [Remark(message, outcome.task.origin(message), text) for message, text in firsts]


def _some(names: Iterable[str]) -> str:
    listed = list(names)
    more = len(listed) - _MOST_NAMES
    return ", ".join(map(shorten, listed[:_MOST_NAMES])) + (f" and {more:,} more" if more > 0 else "")

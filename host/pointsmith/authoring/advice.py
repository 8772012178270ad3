"""What an author should know about an outcome: why a message gave nothing, and what is probably a mistake."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, TypeVar

from pointsmith.base.errors import shorten
from pointsmith.base.times import iso, to_micros
from pointsmith.engine.tasks import Outcome, Task
from pointsmith.records.batch import read_records
from pointsmith.records.kinds import Point
from pointsmith.scripting.values import DECIMAL

_MOST_NAMES = 3
_MOST_REMEMBERED = 200_000
_FAR, _FAR_FACTOR = timedelta(days=366), 20
"""A time is far from the rest if it is over a year from their median, and many times as far as is usual among them."""
_NOTHING_WRITTEN = (
    "nothing was written. A script has to reach app.ProcessJson() or app.WritePoint(), "
    "and a ValueProcessor has to call app.WritePoint() itself"
)


T = TypeVar("T", datetime, timedelta)


class Remark(NamedTuple):
    message: int
    """Its number in the run, from 0."""
    origin: str
    text: str


def why_no_records(outcome: Outcome) -> list[Remark]:
    """A remark for each message that was not rejected, and still gave no record."""
    task = outcome.task
    if not task.messages:
        return []
    answered = {reject.message for reject in outcome.rejects}
    answered.update(outcome.untransformed.points["message"].to_pylist() if outcome.untransformed else ())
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


class Adviser:
    """Looks for likely mistakes in the outcomes of one trial, and names each once."""

    def __init__(self) -> None:
        self._said: set[str] = set()
        self._written: dict[tuple[object, ...], tuple[int, object]] = {}
        """The message and value of each series and time."""
        self._times: dict[datetime, tuple[int, str]] = {}
        """The first message with each time, and its origin."""
        self._overwritten: dict[str, Remark] = {}
        """By name, the first message that has another value than an earlier one. The text is the time."""

    def warnings(self, outcome: Outcome) -> list[Remark]:
        """At most one remark of each kind, at the first message that calls for it."""
        repeated: dict[str, Point] = {}
        quoted: dict[str, Point] = {}
        if len(self._written) > _MOST_REMEMBERED:
            self._written.clear()
        for point in read_records(
            "point", (outcome.records if outcome.untransformed is None else outcome.untransformed).points
        ):
            assert isinstance(point, Point)
            key = point.entity, point.name, point.time, *point.tags.items()
            message, value = self._written.get(key, (None, point.value))
            self._written[key] = point.message, point.value
            if message == point.message:
                repeated.setdefault(point.name, point)
            else:
                self._compare(point, value, outcome.task)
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
                "text that looks like a number is stored as text: "
                f"{_some(f'{name} = {point.value!r}' for name, point in quoted.items())}"
                ". In a script, app.NumericStrings = True writes it as a number",
            ),
        ]
        firsts = [(next(iter(points.values())).message, text) for points, text in found if points]
        new = [(message, text) for message, text in firsts if text not in self._said]
        self._said.update(text for _, text in new)
        return [Remark(message, outcome.task.origin(message), text) for message, text in new]

    def _compare(self, point: Point, earlier_value: object, task: Task) -> None:
        collides = earlier_value != point.value and point.name not in self._overwritten
        is_new_time = point.time not in self._times and len(self._times) < _MOST_REMEMBERED
        if not (collides or is_new_time):
            return
        span, index = task.locate(point.message - task.first)
        if span.times[index] == to_micros(point.time):
            return  # Arrival times differ in a run, though a test's clock gives all messages the same.
        if collides:
            self._overwritten[point.name] = Remark(point.message, task.origin(point.message), iso(point.time))
        if is_new_time:
            self._times[point.time] = point.message, task.origin(point.message)

    def closing_warnings(self) -> list[Remark]:
        """What shows only when the messages are compared."""
        return [*self._collisions(), *self._far_times()]

    def _collisions(self) -> Iterator[Remark]:
        if first := next(iter(self._overwritten.values()), None):
            yield first._replace(
                text=f"messages collide: they write different values of {_some(self._overwritten)} with the same "
                f"entity, time and tags, first at {first.text}. Check the time, or add the entity or tag that "
                "tells them apart"
            )

    def _far_times(self) -> Iterator[Remark]:
        if not self._times:
            return
        middle = _median(self._times)
        usual = _median(abs(time - middle) for time in self._times)
        if far := [time for time in self._times if abs(time - middle) > max(_FAR, _FAR_FACTOR * usual)]:
            more = f", as {'is' if len(far) == 2 else 'are'} {len(far) - 1:,} more" if len(far) > 1 else ""
            text = f"the time {iso(far[0])} is far from the rest, which are around {middle.date()}{more}"
            yield Remark(*self._times[far[0]], f"{text}. Check its field and unit. `valid_times` can reject such times")
        elif middle - datetime.now(UTC) > _FAR:
            text = f"the time {iso(middle)} is far in the future. Check its field and unit"
            yield Remark(*self._times[middle], text)


def _median(values: Iterable[T]) -> T:
    """`statistics` has the same, and is slow to import."""
    ordered = sorted(values)
    return ordered[(len(ordered) - 1) // 2]


def _some(names: Iterable[str]) -> str:
    listed = list(names)
    more = len(listed) - _MOST_NAMES
    return ", ".join(map(shorten, listed[:_MOST_NAMES])) + (f" and {more:,} more" if more > 0 else "")

"""Tries a layout on the samples: would it put two readings on one series and time?"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from pointsmith.authoring.guesses.model import GuessedField, Layout, RowsKind
from pointsmith.authoring.guesses.rows import rows_in, timed_members
from pointsmith.authoring.guesses.values import at, leaves

_MOST_TAGS = 3


class Collisions(NamedTuple):
    """Counts of samples that write to a series and time which an earlier one wrote to."""

    conflicts: int
    """With another value."""
    repeats: int
    """With any value."""


class Trial:
    def __init__(self, objects: Sequence[Any], holders: Sequence[Hashable]) -> None:
        """Objects with different `holders` cannot collide: that is for the holders' own trial to find."""
        self._objects, self._holders = objects, holders

    def collisions(self, layout: Layout, times: Sequence[Hashable]) -> Collisions:
        """`times` has one for each object. An object whose time is None is left out."""
        has_timed_rows = _has_timed_rows(layout)
        groups = defaultdict(list)
        for each, holder, time in zip(self._objects, self._holders, times, strict=True):
            if time is not None and all(_label(each, field) for field in layout.fields):
                groups[holder, _series(each, layout), None if has_timed_rows else time].append((each, time))
        conflicts = repeats = 0
        for group in groups.values():
            seen: dict[Hashable, Any] = {}
            for each, time in group if len(group) > 1 else ():
                readings = dict(_readings(each, layout, time))
                shared = readings.keys() & seen.keys()
                repeats += bool(shared)
                conflicts += any(readings[key] != seen[key] for key in shared)
                seen |= readings
        return Collisions(conflicts, repeats)

    def tagged(
        self, layout: Layout, times: Sequence[Hashable], candidates: Sequence[GuessedField]
    ) -> tuple[Layout, Collisions]:
        """The layout with the few tags that do most against its collisions, and those that are left."""
        left = self.collisions(layout, times)
        while left.repeats and len(layout.tags) < _MOST_TAGS:
            unused = (tag for tag in candidates if tag.keys not in (*layout.used, layout.value))
            options = [replace(layout, tags=[*layout.tags, tag]) for tag in unused]
            results = [(option, self.collisions(option, times)) for option in options]
            best = min(results, key=lambda result: (result[1], self._count_series(result[0])), default=None)
            if best is None or best[1].repeats >= left.repeats:
                break
            layout, left = best
        return layout, left

    def _count_series(self, layout: Layout) -> int:
        return len({_series(each, layout) for each in self._objects})


def _has_timed_rows(layout: Layout) -> bool:
    return any(rows.layout.time or _has_timed_rows(rows.layout) for rows in layout.rows)


def _label(each: Any, field: GuessedField) -> str:
    value = at(each, field.keys)
    return "" if value is None or isinstance(value, dict | list) else str(value)


def _series(each: Any, layout: Layout) -> tuple[str, ...]:
    return tuple(_label(each, field) for field in layout.series)


def _readings(each: Any, layout: Layout, time: Hashable, path: Hashable = ()) -> Iterator[tuple[Hashable, Any]]:
    """The value of each series and time that the object would write."""
    apart = {*layout.used, *(keys for rows in layout.rows for keys in rows.covers)}
    depths = {len(keys) for keys in apart}
    for keys, value in leaves(each, indexed=True):
        if value is not None and not any(keys[:depth] in apart for depth in depths):
            yield (path, keys, time), value
    for rows in layout.rows:
        part = at(each, rows.keys)
        names = iter(timed_members(part) if rows.kind is RowsKind.NAMED else ())
        for row in rows_in(part, rows.kind):
            own = _label(row, rows.layout.time) if rows.layout.time else time
            yield from _readings(row, rows.layout, own, (path, rows.keys, next(names, None), _series(row, rows.layout)))

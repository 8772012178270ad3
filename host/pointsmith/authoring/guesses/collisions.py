"""Tries a layout on the samples: would it put two readings on one series and time?"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from pointsmith.authoring.guesses.model import GuessedField, Layout, RowsKind
from pointsmith.authoring.guesses.rows import rows_in, timed_members
from pointsmith.authoring.guesses.values import at, leaves

_MOST_TAGS = 3
_MOST_TAGS_TRIED = 16
_MOST_CONFLICTS = 250
"""Counting stops here: the layout has failed, and there is enough to try tags on."""
_MOST_SUSPECTS = 300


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
        return self._count(layout, times, range(len(self._objects)))[0]

    def tagged(
        self, layout: Layout, times: Sequence[Hashable], candidates: Sequence[GuessedField]
    ) -> tuple[Layout, Collisions]:
        """The layout with the few tags that do most against its collisions, and those that are left."""
        while True:
            left, suspects = self._count(layout, times, range(len(self._objects)))
            if not left.repeats or len(layout.tags) >= _MOST_TAGS:
                return layout, left
            taken = {*layout.used, layout.value}
            if layout.device and layout.rows_have("device"):  # Two gateways may both report one sensor.
                taken.remove(layout.device.keys)
            unused = [tag for tag in candidates if tag.keys not in taken][:_MOST_TAGS_TRIED]
            options = [layout, *(replace(layout, tags=[*layout.tags, tag]) for tag in unused)]
            scores = [self._score(option, times, suspects) for option in options]
            best = options[scores.index(min(scores))]
            if best is layout:
                return layout, left
            layout = best

    def _score(self, layout: Layout, times: Sequence[Hashable], among: Sequence[int]) -> tuple[Collisions, int]:
        """Lower is better: fewer collisions, and then fewer series."""
        return self._count(layout, times, among)[0], len({_series(self._objects[index], layout) for index in among})

    def _count(self, layout: Layout, times: Sequence[Hashable], among: Sequence[int]) -> tuple[Collisions, list[int]]:
        """The collisions among the objects at these indexes, and the indexes of some that have a part in them."""
        conflicts = repeats = 0
        conflicting, repeating = list[int](), list[int]()
        for group in self._groups(layout, times, among):
            seen: dict[Hashable, tuple[int, Any]] = {}
            for index in group:
                readings = dict(_readings(self._objects[index], layout, times[index]))
                shared = [(*seen[key], value) for key, value in readings.items() if key in seen]
                differing = [other for other, earlier, value in shared if earlier != value]
                repeats, conflicts = repeats + bool(shared), conflicts + bool(differing)
                if differing:
                    conflicting += differing[0], index
                elif shared:
                    repeating += shared[0][0], index
                if conflicts >= _MOST_CONFLICTS:
                    break
                seen |= {key: (index, value) for key, value in readings.items()}
            if conflicts >= _MOST_CONFLICTS:
                break
        return Collisions(conflicts, repeats), sorted(set((conflicting + repeating)[:_MOST_SUSPECTS]))

    def _groups(self, layout: Layout, times: Sequence[Hashable], among: Sequence[int]) -> list[list[int]]:
        """Only objects that agree in all that their rows inherit can collide."""
        same_time, same_device = not layout.rows_have("time"), not layout.rows_have("device")
        groups, required = defaultdict(list), layout.fields
        for index in among:
            each, time = self._objects[index], times[index]
            if time is not None and all(_label(each, field) for field in required):
                device = same_device and layout.device and _label(each, layout.device)
                groups[self._holders[index], device, _series(each, layout), same_time and time].append(index)
        return [group for group in groups.values() if len(group) > 1]


def _label(each: Any, field: GuessedField) -> str:
    value = at(each, field.keys)
    return "" if value is None or isinstance(value, dict | list) else str(value)


def _series(each: Any, layout: Layout) -> tuple[str, ...]:
    """What tells its series from others of the same device."""
    return tuple(_label(each, field) for field in (layout.name, *layout.tags) if field)


def _readings(
    each: Any, layout: Layout, time: Hashable, device: str = "", path: Hashable = ()
) -> Iterator[tuple[Hashable, Any]]:
    """The value of each series and time that the object would write."""
    device = _label(each, layout.device) if layout.device else device
    apart = {*layout.used, *(keys for rows in layout.rows for keys in rows.covers)}
    depths = {len(keys) for keys in apart}
    for keys, value in leaves(each, indexed=True):
        if value is not None and not any(keys[:depth] in apart for depth in depths):
            yield (device, path, keys, time), value
    for rows in layout.rows:
        part = at(each, rows.keys)
        names = iter(timed_members(part) if rows.kind is RowsKind.NAMED else ())
        for row in rows_in(part, rows.kind):
            own = _label(row, rows.layout.time) if rows.layout.time else time
            yield from _readings(
                row, rows.layout, own, device, (path, rows.keys, next(names, None), _series(row, rows.layout))
            )

"""The last point of each series, for `app.ReadPoint`. It is saved and undone like `app.State`."""

import json
import math
from collections.abc import Mapping

from pointsmith.base.times import to_datetime
from pointsmith.records.kinds import GOOD, Point
from pointsmith.records.output import Output
from pointsmith.records.values import Scalar

Series = tuple[str, str, str]
"""Entity, name and tags."""
Reading = tuple[Scalar, int, int]
"""Value, time and quality."""


class LastPoints:
    def __init__(self, output: Output, saved: Mapping[str, str]) -> None:
        self._output = output
        self._saved: dict[Series, Reading] = {tuple(json.loads(key)): json.loads(text) for key, text in saved.items()}
        self._unsaved: dict[Series, Reading] = {}
        self._this_message: dict[Series, Reading] = {}
        self._seen = 0

    def read(self, entity: str, name: str, tags: str) -> Point | None:
        self._catch_up()
        series = entity, name, tags
        reading = self._this_message.get(series) or self._unsaved.get(series) or self._saved.get(series)
        if reading is None:
            return None
        value, time, quality = reading
        return Point(
            entity=entity, name=name, time=to_datetime(time), value=value, quality=quality, tags=json.loads(tags)
        )

    def keep(self) -> None:
        self._catch_up()
        self._unsaved |= self._this_message
        self._this_message.clear()

    def discard(self) -> None:
        self._this_message.clear()
        self._seen = len(self._output.names)

    def save(self) -> dict[str, str | None]:
        changes: dict[str, str | None] = {json.dumps(key): json.dumps(value) for key, value in self._unsaved.items()}
        self._saved |= self._unsaved
        self._unsaved.clear()
        self._seen = 0
        return changes

    def _catch_up(self) -> None:
        """Takes in the points written since the last look."""
        names, values, end = self._output.names, self._output.values, len(self._output.names)
        unseen = []
        for first, _, *head in reversed(self._output.groups):
            if end <= self._seen:
                break
            unseen.append((range(max(first, self._seen), end), head))
            end = first
        for indexes, (entity, time, quality, tags, _) in reversed(unseen):
            for index in indexes:
                value = values[index]
                if isinstance(value, float) and not math.isfinite(value):
                    value = None
                if value is not None or quality != GOOD:
                    self._this_message[entity, names[index], tags] = value, time, quality  # type: ignore[index,assignment]
        self._seen = len(names)

"""Where a processor writes, in a worker."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from functools import partial
from typing import Any

from pointsmith.base.errors import Reject, shorten
from pointsmith.base.exact_json import as_text, flat_json, to_json
from pointsmith.base.times import EARLIEST, LATEST, Pick, by_arrival, iso, to_datetime
from pointsmith.records.kinds import GOOD, Point
from pointsmith.records.values import NO_TAGS, Scalar, check_topic, tags_json, types_json

SCALAR_TYPES = frozenset({float, int, bool, str, type(None)})
_EXACT_IN_FLOAT, _LONGEST_INTEGER = 2**53, 10**1000


class Output:
    """Collects the records of many messages. Times are microseconds since 1970.

    A method raises TypeError or ValueError for what a record cannot hold. `command` is the network command that the
    record was read from.
    """

    state: dict[str, Any]
    """For a stateful processor: JSON values that last across messages and restarts."""

    def __init__(self, window: tuple[int, int] = (EARLIEST, LATEST)) -> None:
        self.window = window
        self.state = {}

        # The rest is the host's, and no part of the public API. The lists are emptied in place and never replaced,
        # so that a hot loop can keep their bound methods.
        self.message = 0
        """The index of the current message in its task."""
        self.names: list[str] = []
        self.values: list[Scalar] = []
        """A name and a value for each point, of exactly these types. A null or NaN is skipped and counted later."""
        self.groups: list[tuple[int, int, str, int, int, str, str | None]] = []
        """What consecutive points share: (first point's index, message, entity, time, quality, tags, command)."""
        self.others: list[tuple[Any, ...]] = []
        """The other kinds: (kind, message, groups opened before it, command, its columns...)."""
        self.skips: list[tuple[int, str, int]] = []
        self.logs: list[tuple[int, str]] = []
        self.lines: dict[str, set[int]] = {}
        """With coverage on: the lines that have run, by script file."""
        self.last_points: Any = None
        self.timers: Any = None

    def points(
        self,
        entity: str,
        time: int,
        names: Sequence[str],
        values: Sequence[Scalar],
        *,
        quality: int = GOOD,
        tags: Mapping[str, Any] | None = None,
        command: str | None = None,
    ) -> None:
        """Writes points that differ only in name and value. A null of Good quality is skipped and counted."""
        if len(names) != len(values):
            raise ValueError(f"{len(names)} names were given for {len(values)} values")
        if not SCALAR_TYPES.issuperset(map(type, values)):
            values = [scalar(value, name) for name, value in zip(names, values, strict=True)]
        if type(quality) is not int or not 0 <= quality <= 255:
            raise ValueError(f"a quality must be a whole number from 0 to 255, not {shorten(repr(quality))}")
        "".join(names)  # The quickest check that they are all text.
        entity = entity if type(entity) is str else as_text(entity, "an entity")
        self.open_group(entity, time, quality, tags_json(tags) if tags else NO_TAGS, command)
        self.names += names
        self.values += values

    def property(
        self,
        entity: str,
        type: str,
        time: int,
        values: Mapping[str, Any],
        *,
        key: Mapping[str, Any] | None = None,
        command: str | None = None,
    ) -> None:
        """Writes a property. Its values are scalars, and nulls are dropped."""
        scalars = {name: scalar(value, name) for name, value in values.items()}
        kept = {name: value for name, value in scalars.items() if to_json(value) != "null"}
        head = as_text(entity, "an entity"), as_text(type, "a property's type"), self.valid(time)
        self._other("property", command, *head, tags_json(key), to_json(kept))

    def event(
        self, entity: str, time: int, text: str, *, tags: Mapping[str, Any] | None = None, command: str | None = None
    ) -> None:
        head = as_text(entity, "an entity"), self.valid(time)
        self._other("event", command, *head, as_text(text, "an event's text"), tags_json(tags))

    def row(self, table: str, values: dict[str, Any], *, types: Mapping[str, str] | None = None) -> None:
        """Writes a row of JSON values, decimals, dates and datetimes.

        A key whose column is new takes its type in `types`: timestamp, date or decimal. Dates and datetimes need none.
        """
        if not isinstance(table, str) or not table:
            raise TypeError(f"a table's name must be text, not {shorten(repr(table))}")
        if not isinstance(values, dict):
            raise TypeError(f"a row's values must be a dict, not {shorten(repr(values))}")
        if not types and (text := flat_json(values)):  # It has no dates.
            self.others.append(("row", self.message, len(self.groups), None, table, text, None))
        else:
            self._other("row", None, table, to_json(values), types_json(values, types))

    def publish(
        self,
        topic: str,
        payload: Any,
        *,
        key: str | int | bytes | None = None,
        retain: bool = False,
        headers: Mapping[str, Any] | None = None,
    ) -> None:
        """Writes a message for the sinks that publish. Text and bytes go as they are, and anything else as JSON."""
        if type(retain) is not bool:
            raise TypeError(f"retain must be True or False, not {shorten(repr(retain))}")
        if not isinstance(payload, bytes | bytearray):
            payload = (payload if isinstance(payload, str) else to_json(payload)).encode()
        if key is not None:
            key = bytes(key) if isinstance(key, bytes | bytearray) else as_text(key, "a key").encode()
        self._other("message", None, check_topic(topic), bytes(payload), key, retain, tags_json(headers, "header"))

    def skip(self, reason: str, count: int = 1) -> None:
        """Counts something passed over, for the summary: `skip("records before minimum_time")`."""
        self.skips.append((self.message, reason, count))

    def by_arrival(self, arrival: int) -> Pick:
        """For the time parser: settles a local time that occurred twice by `message.time`, or counts it."""
        return partial(by_arrival, arrival, self.skip)

    def log(self, text: str) -> None:
        self.logs.append((self.message, text))

    def last_point(self, entity: str, name: str, tags: Mapping[str, Any] | None = None) -> Point | None:
        """For a processor that `reads_points`: the last point that the job wrote to this series."""
        point: Point | None = self.last_points.read(entity, name, tags_json(tags))
        return point

    def set_timer(self, name: str, after: float, data: Any = None) -> None:
        """For a processor that `uses_timers`: sets or moves one, `after` seconds from now. `data` is a JSON value."""
        self.timers.set(as_text(name, "a timer's name"), after, data)

    def cancel_timer(self, name: str) -> None:
        """Removes the timer, if it is set."""
        self.timers.cancel(as_text(name, "a timer's name"))

    # No part of the public API from here on.

    def open_group(self, entity: str, time: int, quality: int, tags: str, command: str | None = None) -> None:
        """Starts a group for the points appended to `names` and `values` after it. Only the time is checked."""
        earliest, latest = self.window
        if type(time) is not int or not earliest <= time <= latest:
            self.valid(time)
        self.groups.append((len(self.names), self.message, entity, time, quality, tags, command))

    def valid(self, time: int) -> int:
        if type(time) is not int or not EARLIEST <= time <= LATEST:
            raise ValueError(f"a time must be microseconds since 1970, in the years 1 to 9999, not {time!r}")
        earliest, latest = self.window
        if not earliest <= time <= latest:
            side, limit = ("before", earliest) if time < earliest else ("after", latest)
            raise Reject(
                f"the time {iso(to_datetime(time))} is {side} {iso(to_datetime(limit))}, the limit that the job's "
                "valid_times sets. Is the device's clock set?"
            )
        return time

    def discard(self) -> None:
        """Takes back the current message's records. What it logged stays."""
        groups, message = self.groups, self.message
        while groups and groups[-1][1] == message:
            first = groups.pop()[0]
            del self.names[first:], self.values[first:]
        while self.others and self.others[-1][1] == message:
            self.others.pop()
        while self.skips and self.skips[-1][0] == message:
            self.skips.pop()
        if self.last_points is not None:
            self.last_points.discard()

    def clear(self) -> None:
        for collected in self.names, self.values, self.groups, self.others, self.skips, self.logs:
            collected.clear()

    def _other(self, kind: str, command: str | None, *columns: object) -> None:
        self.others.append((kind, self.message, len(self.groups), command, *columns))


def scalar(value: Any, name: str) -> Scalar:
    """A point's or property's value as exactly one of the scalar types."""
    if type(value) in SCALAR_TYPES:
        return value  # type: ignore[no-any-return]
    if isinstance(value, int):
        return int(value)
    if isinstance(value, Decimal) and value.is_finite() and _EXACT_IN_FLOAT < value.copy_abs() < _LONGEST_INTEGER:
        return int(value) if value == value.to_integral_value() else float(value)
    if isinstance(value, float | Decimal):
        return float(value)
    return str(as_text(value, f"the value of {name!r}"))

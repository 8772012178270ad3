"""The part of `app` that writes records."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any, NamedTuple, NoReturn

from pointsmith.api.tables import Column
from pointsmith.base.errors import shorten
from pointsmith.base.exact_json import as_text
from pointsmith.base.times import occurs_twice, to_datetime
from pointsmith.records.kinds import GOOD
from pointsmith.records.output import SCALAR_TYPES, Output, scalar
from pointsmith.records.values import NO_TAGS, tags_json
from pointsmith.scripting import dates
from pointsmith.scripting.dates import EXACT_MILLISECONDS_BELOW, MILLISECONDS_ABOVE, SECONDS_ABOVE
from pointsmith.scripting.quality import Quality
from pointsmith.scripting.tokens import JObject, JValue
from pointsmith.scripting.values import number_or_text, to_data, unwrap
from pointsmith.tables.columns import convert

Value = bool | int | float | Decimal | str | datetime | JValue | None
When = datetime | int | float | str | JValue
Fields = Mapping[str, Any] | JObject

UNSET: Any = object()
_TYPED = frozenset({datetime, Decimal})
_GOOD = Quality.Good
_QUALITIES: dict[int, Quality] = {quality.value: quality for quality in Quality}


class Ending(BaseException):
    """Ends a message: as a reject if it has a reason, else with no records."""

    def __init__(self, reason: str | None) -> None:
        self.reason = reason


class LastPoint(NamedTuple):
    """What `app.ReadPoint` gives."""

    Value: Any
    Time: datetime
    Quality: int


class Writer:
    __slots__ = (
        *("Entity", "NumericStrings", "Tags", "_time"),
        *("_columns", "_ending", "_full_at", "_most_records", "_names", "_output", "_values"),
        *("_group", "_seen_entity", "_seen_quality", "_seen_tags", "_seen_time", "_tags_text"),
    )

    Entity: str | int | JValue
    """The entity of records that name none. Default: the job's name."""
    Tags: dict[str, Any]
    """Tags for every point and event. A call's `tags` add to these."""
    NumericStrings: bool
    """When True, a point's text that is a decimal number is written as that number."""

    _time: int | None
    _ending: Ending | None
    """Kept here as well as raised, since a bare `except:` can swallow it."""
    _full_at: int
    """The length of `_values` at which the message has written all that it may. Negative outside a message."""
    _group: tuple[str, int, int, str] | None
    """What the points that were written last share, while more can join them."""
    # The very objects that the last point was written with: if they come again, it is the same group.
    _seen_time: object
    _seen_entity: object
    _seen_quality: object

    def __init__(
        self, output: Output, most_records: int, columns: Mapping[str, Sequence[Column]] | None = None
    ) -> None:
        self._columns = columns or {}
        self._output, self._names, self._values = output, output.names, output.values
        self._most_records, self._full_at = most_records, -1
        self._time = self._ending = self._group = None
        self._seen_time = self._seen_entity = self._seen_quality = UNSET
        self._seen_tags: dict[str, Any] | None = None
        self._tags_text = NO_TAGS

    @property
    def Time(self) -> datetime:
        """The time of records that name none. Default: `input.Time`. It can be set to whatever `GetDate` takes."""
        return to_datetime(self._micros(None))

    @Time.setter
    def Time(self, time: When) -> None:
        calendar = dates.calendar
        self._time = calendar.last_micros if time is calendar.last else dates.micros(time)
        self._seen_time = UNSET

    def _time_of_field(self, token: Any, key: Any) -> int | None:
        """What `_time` is after `self.Time = token.GetDate(key)`. The compiler puts this in that line's place."""
        if type(token) is JObject and type(count := token._data.get(key)) is int:
            self._seen_time = UNSET
            if MILLISECONDS_ABOVE < count < EXACT_MILLISECONDS_BELOW:
                return count * 1000
            if SECONDS_ABOVE < count <= MILLISECONDS_ABOVE:
                return count * 1_000_000
        self.Time = token.GetDate(key)
        return self._time

    def WritePoint(
        self,
        name: str | JValue,
        value: Value,
        quality: int = Quality.Good,
        time: When | None = None,
        *,
        entity: str | int | JValue | None = None,
        tags: Fields | None = None,
    ) -> None:
        """Writes a point. A null is skipped and counted, unless its quality is not Good."""
        if type(value) not in SCALAR_TYPES or type(name) is not str or not name or self.NumericStrings:
            name, value = self._point(name, value)
        if len(self._values) >= self._full_at:
            self._refuse_more()
        if entity is None:
            entity = self.Entity
        if (
            time is not self._seen_time
            or entity is not self._seen_entity
            or quality is not self._seen_quality
            or tags is not None
            or self.Tags
        ):
            self._join_group(entity, time, quality, tags)
        self._names.append(name)
        self._values.append(value)  # type: ignore[arg-type]

    def ReadPoint(
        self, name: str | JValue, entity: str | int | JValue | None = None, tags: Fields | None = None
    ) -> LastPoint | None:
        """The last point that this job wrote to that series, or None. The entity and tags default as in writing."""
        point = self._output.last_point(self._entity(entity), _text(name, "a point's name"), self._all_tags(tags))
        if point is None:
            return None
        return LastPoint(point.value, point.time, _QUALITIES.get(point.quality, point.quality))

    def WriteProperty(
        self,
        type: str | JValue,
        values: Fields,
        key: Fields | None = None,
        *,
        time: When | None = None,
        entity: str | int | JValue | None = None,
    ) -> None:
        """Writes facts about an entity: scalars by name. `key` tells several of one type apart."""
        self._before_other()
        head = self._entity(entity), unwrap(type), self._micros(time)
        self._output.property(*head, fields(values, "a property's values"), key=fields(key, "a property's key"))

    def WriteEvent(
        self,
        text: str | JValue,
        tags: Fields | None = None,
        *,
        time: When | None = None,
        entity: str | int | JValue | None = None,
    ) -> None:
        """Writes something that happened."""
        self._before_other()
        self._output.event(self._entity(entity), self._micros(time), unwrap(text), tags=self._all_tags(tags))

    def WriteRow(self, table: str | JValue, values: Fields) -> None:
        """Writes a row of any JSON. A datetime, a date or a Decimal gives a new column its type."""
        self._before_other()
        name, row = unwrap(table), to_data(values)
        types = None
        if isinstance(name, str) and isinstance(row, dict):
            if name in self._columns:
                _convert_declared(row, self._columns[name])
            if not _TYPED.isdisjoint(map(type, row.values())):
                types = {key: "decimal" for key, value in row.items() if type(value) is Decimal}
                row = {key: _settled(value) for key, value in row.items()}
        self._output.row(name, row, types=types)

    def Publish(
        self,
        topic: str | JValue,
        payload: Any,
        *,
        key: str | int | bytes | JValue | None = None,
        retain: bool = False,
        headers: Fields | None = None,
    ) -> None:
        """Sends a message through the job's mqtt, kafka and http sinks. All but text and bytes is sent as JSON."""
        self._before_other()
        payload = payload if isinstance(payload, bytes | bytearray) else to_data(payload)
        named = fields(headers, "headers")
        self._output.publish(unwrap(topic), payload, key=unwrap(key), retain=unwrap(retain), headers=named)

    def _write_points(self, names: Sequence[str], values: Sequence[Any]) -> None:
        """As `WritePoint` for each, with plain names and values."""
        if (first := len(self._values)) + len(values) > self._full_at:
            self._refuse_more()
        if self.NumericStrings:
            values = [number_or_text(value) if type(value) is str else value for value in values]
        output, entity, time = self._output, self.Entity, self._time
        earliest, latest = output.window
        if self._group is None and type(entity) is str and time and earliest <= time <= latest and not self.Tags:
            # The usual case, with nothing to work out.
            output.groups.append((first, output.message, entity, time, GOOD, NO_TAGS, None))
            self._group = entity, time, GOOD, NO_TAGS
        else:
            self._join_group(entity, None, _GOOD, None)
        self._names.extend(names)
        self._values.extend(values)

    def _point(self, name: Any, value: Any) -> tuple[str, Any]:
        if not (name := _text(name, "a point's name")):
            raise ValueError('a point needs a name. To name a bare value, write app.ProcessJson(prefix="name").')
        value = scalar(unwrap(value), name)
        return name, number_or_text(value) if self.NumericStrings and type(value) is str else value

    def _join_group(self, entity: Any, time: Any, quality: Any, tags: Any) -> None:
        tagged, calendar = tags is not None or self.Tags, dates.calendar
        known = self._time if time is None else calendar.last_micros if time is calendar.last else None
        group = (
            entity if type(entity) is str else self._entity(entity),
            self._micros(time) if known is None else known,
            GOOD if quality is _GOOD else _quality(quality),
            self._tags_json(tags) if tagged else NO_TAGS,
        )
        if group != self._group:
            self._output.open_group(group[0], group[1], group[2], group[3])
            self._group = group
        # Tags and tokens can change while they stay the same object.
        steady = not tagged and type(entity) is not JValue and type(time) is not JValue and type(quality) is not JValue
        self._seen_time, self._seen_entity, self._seen_quality = time if steady else UNSET, entity, quality

    def _before_other(self) -> None:
        if len(self._values) >= self._full_at:
            self._refuse_more()
        self._full_at -= 1
        self._group, self._seen_time = None, UNSET

    def _entity(self, entity: Any) -> str:
        return _text(self.Entity if entity is None else entity, "an entity")

    def _micros(self, time: Any) -> int:
        if time is not None:
            return dates.micros(time)
        if self._time is None:
            raise ValueError("app.Time has no value until there is a message")
        return self._time

    def _all_tags(self, tags: Any) -> dict[str, Any]:
        return fields(self.Tags, "app.Tags") | fields(tags, "tags")

    def _tags_json(self, tags: Any) -> str:
        is_plain = type(self.Tags) is dict and (tags is None or type(tags) is dict)
        if not is_plain or (self.Tags | tags if tags else self.Tags) != self._seen_tags:
            merged = self._all_tags(tags)
            self._tags_text = tags_json(merged)
            # Only text is safe to compare: 1, 1.0 and True are equal, and are different tags.
            self._seen_tags = merged if all(type(value) is str for value in merged.values()) else None
        return self._tags_text

    def _end(self, reason: str | None) -> NoReturn:
        self._ending = self._ending or Ending(reason)
        raise self._ending

    def _refuse_more(self) -> NoReturn:
        if self._full_at < 0:
            self._end("records can be written only for a message, and there is none yet")
        self._end(f"the message gives more than {self._most_records:,} records, the limit that limits.records sets")


def _convert_declared(row: dict[str, Any], columns: Sequence[Column]) -> None:
    """Here, and not only in each sink, so that `try` shows a misfit and the reject names the script's line."""
    for column in columns:
        if (value := row.get(column.name)) is not None and column.expression is None and not _is_gap(value):
            try:
                row[column.name] = convert(value, column.type, dates.calendar.zone, dates.calendar.pick)
            except ValueError as error:
                raise ValueError(f"the column {column.name!r} is declared {column.type}: {error}") from None


def _is_gap(value: Any) -> bool:
    """NaN and infinity are null in a row."""
    return isinstance(value, float | Decimal) and not Decimal(str(value)).is_finite()


def _settled(value: Any) -> Any:
    """A sink puts a datetime with no zone in the job's, but cannot tell which of two instants it is."""
    if type(value) is not datetime:
        return value
    is_doubtful = value is dates.calendar.yearless or occurs_twice(value, dates.calendar.zone)
    return dates.GetDate(value) if is_doubtful else value


def _text(value: Any, what: str) -> str:
    return as_text(unwrap(value), what)


def fields(fields: Any, what: str) -> dict[str, Any]:
    data = {} if fields is None else to_data(fields)
    if not isinstance(data, dict):
        raise TypeError(f"{what} must be a dict, not {shorten(repr(fields))}")
    return data


def _quality(quality: Any) -> int:
    code = unwrap(quality)
    if isinstance(code, bool) or not isinstance(code, int) or not 0 <= code <= 255:
        hint = " Pass a time as time=..." if isinstance(code, datetime | int | float) else ""
        raise ValueError(f"a quality must be a Quality or a number from 0 to 255, not {shorten(repr(code))}.{hint}")
    return int(code)

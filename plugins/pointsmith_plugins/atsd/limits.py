"""What ATSD can hold. Each check raises ValueError with the reason."""

from array import array
from collections.abc import Iterable, Iterator, Mapping

from pointsmith import Event, Point, Property, Record, Refusal
from pointsmith.kit import shorten, to_micros
from pointsmith.records.formats import command_name

MAX_TAGS = 1024
LATEST_MILLISECOND = 4_294_969_199_999
_LARGEST_FLOAT = 2**128 - 2**104
SEVERITIES = ("UNDEFINED", "UNKNOWN", "NORMAL", "WARNING", "MINOR", "MAJOR", "CRITICAL", "FATAL")


def check_time(micros: int) -> int:
    if not 0 <= micros // 1000 <= LATEST_MILLISECOND:
        raise ValueError("the time is outside ATSD's range, 1970-01-01 to 2106-02-07")
    return micros


def check_tag_count(count: int) -> None:
    if count > MAX_TAGS:
        raise ValueError(f"there are {count:,} tags, and ATSD takes {MAX_TAGS:,} in one command")


def check_severity(severity: str) -> None:
    if severity.upper() not in (*SEVERITIES, *"01234567"):
        raise ValueError(f"the severity {shorten(severity)!r} is not 0 to 7, or one of {', '.join(SEVERITIES)}")


def rounds_as_float(record: Record) -> bool:
    """Whether single precision, which ATSD gives a new metric, would change the record's value."""
    if not isinstance(record, Point) or not isinstance(record.value, int | float):
        return False
    return abs(record.value) > _LARGEST_FLOAT or array("f", [record.value])[0] != record.value


def storable(records: Iterable[Record], refusals: list[Refusal]) -> Iterator[Record]:
    """The records that ATSD would keep as they are. The others are added to `refusals`."""
    write, metrics = (-1, -1), dict[str, str]()
    readings: dict[object, Point] = {}
    for record in records:
        if write != (record.message, record.group):
            write, metrics = (record.message, record.group), {}
        try:
            if record.command is None:  # A command that was read is checked then, and goes on unmodified.
                _check(record, metrics)
                if isinstance(record, Point):
                    _check_millisecond(record, readings)
        except ValueError as fault:
            refusals.append(Refusal(record, str(fault)))
        else:
            yield record


def _check(record: Record, metrics: dict[str, str]) -> None:
    """`metrics` has the names of the points that were written together with this record."""
    if isinstance(record, Point):
        _check_rest(record, record.tags)
        if type(record.value) is int and not -(2**63) <= int(str(record.value).rstrip("0") or 0) < 2**63:
            raise ValueError(f"ATSD would round {shorten(str(record.value))}, whose digits do not fit 64 bits")
        _check_distinct(record.name, metrics)
    elif isinstance(record, Property):
        _check_rest(record, record.key, record.values)
    elif isinstance(record, Event):
        _check_rest(record, record.tags)
        for name, value in record.tags.items():
            if name.lower() == "severity":
                check_severity(value)


def _check_millisecond(point: Point, readings: dict[object, Point]) -> None:
    """`readings` has the points before this one, by series and millisecond."""
    key = point.entity, point.name, frozenset(point.tags.items()), to_micros(point.time) // 1000
    first = readings.setdefault(key, point)
    if first.time == point.time:
        readings[key] = point
    elif first.value != point.value:
        raise ValueError(
            f"it would overwrite another reading of {shorten(point.name)!r} in the same millisecond, and ATSD keeps no "
            "finer times. Take the time from the message, or tell the readings apart by a tag"
        )


def _check_rest(record: Point | Property | Event, *tag_sets: Mapping[str, object]) -> None:
    check_time(to_micros(record.time))
    check_tag_count(sum(map(len, tag_sets)))
    for tags in tag_sets:
        seen: dict[str, str] = {}
        for name in tags:
            _check_distinct(name, seen)


def _check_distinct(name: str, seen: dict[str, str]) -> None:
    if (first := seen.setdefault(command_name(name).lower(), name)) != name:
        raise ValueError(f"{shorten(name)!r} would overwrite {shorten(first)!r}: to ATSD they are one name")

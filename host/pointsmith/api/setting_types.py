"""Types of setting that several blocks use."""

import re
from datetime import datetime
from typing import Annotated
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from pydantic import BeforeValidator, Field, PlainSerializer, PlainValidator, WithJsonSchema

from pointsmith.base.errors import did_you_mean
from pointsmith.base.times import parse_iso

_UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "": 1}
_DURATION = re.compile(r"(\d+(?:\.\d+)?)\s*(ms|s|min|m|h|d|)")


def parse_duration(value: object) -> object:
    if not isinstance(value, str):
        return value
    if not (match := _DURATION.fullmatch(value.strip())):
        raise ValueError(f"{value!r} is not a length of time. Write seconds, or a unit: 500ms, 30s, 5m, 2h, 1d")
    return float(match[1]) * _UNIT_SECONDS[match[2]]


Duration = Annotated[float, Field(ge=0), BeforeValidator(parse_duration, json_schema_input_type=float | str)]
"""Seconds, written as a number or as 500ms, 30s, 5m, 2h, 1d."""


OneOrMore = BeforeValidator(
    lambda value: value if isinstance(value, list | tuple) else [value], json_schema_input_type=str | list[str]
)
"""For a list of texts, of which a single one needs no brackets."""

Moment = Annotated[datetime, BeforeValidator(lambda value: parse_iso(value) if isinstance(value, str) else value)]
"""ISO 8601, or with a space before its offset."""


def _parse_zone(value: object) -> ZoneInfo:
    try:
        return ZoneInfo(str(value))
    except (ZoneInfoNotFoundError, ValueError, OSError):
        hint = did_you_mean(str(value), available_timezones()) or " Use an IANA name, such as Europe/Berlin."
        raise ValueError(f"there is no time zone {value!r}.{hint}") from None


TimeZone = Annotated[ZoneInfo, PlainValidator(_parse_zone), PlainSerializer(str), WithJsonSchema({"type": "string"})]
"""A setting that is an IANA name, such as Europe/Berlin. Its value is a `ZoneInfo`."""

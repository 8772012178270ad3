"""The names that every script has."""

from typing import TYPE_CHECKING

from pointsmith.base.lazy import on_first_use

if TYPE_CHECKING:
    from pointsmith.scripting.app import app
    from pointsmith.scripting.dates import (
        DateFromEpoch,
        DateFromIsoString,
        DateFromJsonTime,
        DateFromOADate,
        DateFromUnixTime,
        DoubleToDateTime,
        GetDate,
        ParseDate,
    )
    from pointsmith.scripting.input import input
    from pointsmith.scripting.quality import Quality
    from pointsmith.scripting.tokens import JArray, JContainer, JObject, JProperty, JToken, JTokenType, JValue
else:  # The compiler needs only the names.
    __getattr__ = on_first_use(__name__)

__all__ = [
    "DateFromEpoch",
    "DateFromIsoString",
    "DateFromJsonTime",
    "DateFromOADate",
    "DateFromUnixTime",
    "DoubleToDateTime",
    "GetDate",
    "JArray",
    "JContainer",
    "JObject",
    "JProperty",
    "JToken",
    "JTokenType",
    "JValue",
    "ParseDate",
    "Quality",
    "app",
    "input",
]

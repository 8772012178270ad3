"""The names that every script has."""

from pointsmith.scripting.app import App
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
from pointsmith.scripting.input import Input
from pointsmith.scripting.quality import Quality
from pointsmith.scripting.tokens import JArray, JContainer, JObject, JProperty, JToken, JTokenType, JValue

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

app: App = object.__new__(App)
"""Walks the message and writes records. It works only in a script that Pointsmith runs."""
input: Input = Input()
"""The current message."""

"""Small parts of the host that the built-in plugins use."""

from pydantic import ByteSize

from pointsmith.api.setting_types import Duration, TimeZone
from pointsmith.api.settings import Limits
from pointsmith.base.errors import counted, did_you_mean, encodable, shorten
from pointsmith.base.secrets import keep_secret, redact
from pointsmith.base.times import clock, iso, to_datetime, to_micros
from pointsmith.base.unsaved import read_bytes
from pointsmith.records.batch import read_records
from pointsmith.records.kinds import GOOD
from pointsmith.records.values import as_text, to_json

__all__ = [
    "GOOD",
    "ByteSize",
    "Duration",
    "Limits",
    "TimeZone",
    "as_text",
    "clock",
    "counted",
    "did_you_mean",
    "encodable",
    "iso",
    "keep_secret",
    "read_bytes",
    "read_records",
    "redact",
    "shorten",
    "to_datetime",
    "to_json",
    "to_micros",
]

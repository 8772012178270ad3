"""Small parts of the host that the built-in plugins use."""

from pydantic import ByteSize

from pointsmith.errors import counted, did_you_mean, encodable, shorten
from pointsmith.jobs.types import Duration, TimeZone
from pointsmith.plugins.settings import Limits
from pointsmith.records.batch import read_records
from pointsmith.records.kinds import GOOD
from pointsmith.records.times import clock, iso, to_datetime, to_micros
from pointsmith.records.values import as_text, to_json
from pointsmith.secrets import keep_secret, redact
from pointsmith.unsaved import read_bytes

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

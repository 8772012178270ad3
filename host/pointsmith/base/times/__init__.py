"""The one place where text and numbers become times, and times become text. What cannot be read raises ValueError.

`TimeReader` and `TimeWriter` take Java's patterns (`yyyy-MM-dd'T'HH:mm:ssZ`) and the named formats (`iso`,
`milliseconds`...), in English. They check the pattern once, and can be pickled.
"""

from pointsmith.base.times.epochs import epoch_unit, read_epoch
from pointsmith.base.times.instants import EARLIEST, EPOCH, LATEST, clock, iso, to_datetime, to_micros
from pointsmith.base.times.iso8601 import NotIso, parse_iso, parse_iso_date, parse_iso_time, read_iso
from pointsmith.base.times.local import Pick, by_arrival, in_utc
from pointsmith.base.times.reading import TimeReader
from pointsmith.base.times.writing import TimeWriter

__all__ = [
    "EARLIEST",
    "EPOCH",
    "LATEST",
    "NotIso",
    "Pick",
    "TimeReader",
    "TimeWriter",
    "by_arrival",
    "clock",
    "epoch_unit",
    "in_utc",
    "iso",
    "parse_iso",
    "parse_iso_date",
    "parse_iso_time",
    "read_epoch",
    "read_iso",
    "to_datetime",
    "to_micros",
]

"""The one place where text and numbers become times, and times become text. What cannot be read raises ValueError.

`TimeReader` and `TimeWriter` take Java's patterns (`yyyy-MM-dd'T'HH:mm:ssZ`) and the named formats (`iso`,
`milliseconds`...), in English. They check the pattern once, and can be pickled. `codes_reader` takes strftime's.
"""

from pointsmith.base.times.codes import check_codes_for_writing, codes_reader, read_pattern
from pointsmith.base.times.epochs import epoch_unit, read_epoch
from pointsmith.base.times.instants import EARLIEST, EPOCH, LATEST, clock, iso, to_datetime, to_micros
from pointsmith.base.times.iso8601 import NotIso, parse_iso, parse_iso_date, parse_iso_time, read_iso, read_text
from pointsmith.base.times.local import REPEATED, Pick, by_arrival, in_utc, occurs_twice
from pointsmith.base.times.reading import TimeReader
from pointsmith.base.times.writing import TimeWriter

__all__ = [
    "EARLIEST",
    "EPOCH",
    "LATEST",
    "REPEATED",
    "NotIso",
    "Pick",
    "TimeReader",
    "TimeWriter",
    "by_arrival",
    "check_codes_for_writing",
    "clock",
    "codes_reader",
    "epoch_unit",
    "in_utc",
    "iso",
    "occurs_twice",
    "parse_iso",
    "parse_iso_date",
    "parse_iso_time",
    "read_epoch",
    "read_iso",
    "read_pattern",
    "read_text",
    "to_datetime",
    "to_micros",
]

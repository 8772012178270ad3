"""The times of records are whole microseconds since 1970, UTC."""

from pointsmith.base.times import EARLIEST, EPOCH, LATEST, clock, in_utc, iso, to_datetime, to_micros

__all__ = ["EARLIEST", "EPOCH", "LATEST", "clock", "in_utc", "iso", "to_datetime", "to_micros"]

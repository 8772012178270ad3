"""Java's time patterns, for plugins."""

from pointsmith.base.times import TimeReader, TimeWriter

__all__ = ["TimeReader", "TimeWriter"]

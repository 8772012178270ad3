"""The host's time parser, for plugins."""

from pointsmith.base.times import Pick, TimeReader, TimeWriter, parse_iso, read_epoch, read_iso

__all__ = ["Pick", "TimeReader", "TimeWriter", "parse_iso", "read_epoch", "read_iso"]

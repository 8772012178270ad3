"""Tests that a plugin's author subclasses, to show that a source or sink loses nothing. See docs/plugins.md."""

from pointsmith.testing.contracts.sink import SinkContract
from pointsmith.testing.contracts.source import SourceContract

__all__ = ["SinkContract", "SourceContract"]

"""Tests that a plugin's author subclasses, to show that a source, transform or sink is sound. See docs/plugins.md."""

from pointsmith.testing.contracts.decoder import DecoderContract, DecoderRig
from pointsmith.testing.contracts.sink import SinkContract
from pointsmith.testing.contracts.source import SourceContract
from pointsmith.testing.contracts.transform import TransformContract

__all__ = ["DecoderContract", "DecoderRig", "SinkContract", "SourceContract", "TransformContract"]

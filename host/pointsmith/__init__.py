"""Pointsmith's public API: all that a plugin needs. docs/plugins.md is the guide."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pointsmith.errors import JobError, PointsmithError, Reject, Unavailable
    from pointsmith.plugins.hooks import API_VERSION, hookimpl
    from pointsmith.plugins.importer import Imported, Importer
    from pointsmith.plugins.message import Batch, Message
    from pointsmith.plugins.processor import Decoder, Processor
    from pointsmith.plugins.settings import JobContext, JobPath, Settings
    from pointsmith.plugins.sink import Refusal, Sink, SinkRun
    from pointsmith.plugins.source import Progress, Run, Source
    from pointsmith.records.batch import Records
    from pointsmith.records.kinds import Event, Point, Property, Record, Row
    from pointsmith.records.output import Output

__all__ = [
    "API_VERSION",
    "Batch",
    "Decoder",
    "Event",
    "Imported",
    "Importer",
    "JobContext",
    "JobError",
    "JobPath",
    "Message",
    "Output",
    "Point",
    "PointsmithError",
    "Processor",
    "Progress",
    "Property",
    "Record",
    "Records",
    "Refusal",
    "Reject",
    "Row",
    "Run",
    "Settings",
    "Sink",
    "SinkRun",
    "Source",
    "Unavailable",
    "hookimpl",
]

# Each name is imported on first use, so that listing plugins loads neither pydantic nor Arrow.
_MODULES = {
    "errors": ("JobError", "PointsmithError", "Reject", "Unavailable"),
    "plugins.hooks": ("API_VERSION", "hookimpl"),
    "plugins.importer": ("Imported", "Importer"),
    "plugins.message": ("Batch", "Message"),
    "plugins.processor": ("Decoder", "Processor"),
    "plugins.settings": ("JobContext", "JobPath", "Settings"),
    "plugins.sink": ("Refusal", "Sink", "SinkRun"),
    "plugins.source": ("Progress", "Run", "Source"),
    "records.batch": ("Records",),
    "records.kinds": ("Event", "Point", "Property", "Record", "Row"),
    "records.output": ("Output",),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(f"pointsmith.{module}"), name)
        raise AttributeError(f"module 'pointsmith' has no attribute {name!r}")

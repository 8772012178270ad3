"""Pointsmith's public API: all that a plugin needs. docs/plugins.md is the guide."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pointsmith.api.hooks import API_VERSION, hookimpl
    from pointsmith.api.importer import Imported, Importer
    from pointsmith.api.message import Batch, Message
    from pointsmith.api.processor import Decoder, Processor
    from pointsmith.api.settings import JobContext, JobPath, Settings
    from pointsmith.api.sink import Refusal, Sink, SinkRun
    from pointsmith.api.source import Progress, Run, Source
    from pointsmith.base.errors import JobError, PointsmithError, Reject, Unavailable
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
    "base.errors": ("JobError", "PointsmithError", "Reject", "Unavailable"),
    "api.hooks": ("API_VERSION", "hookimpl"),
    "api.importer": ("Imported", "Importer"),
    "api.message": ("Batch", "Message"),
    "api.processor": ("Decoder", "Processor"),
    "api.settings": ("JobContext", "JobPath", "Settings"),
    "api.sink": ("Refusal", "Sink", "SinkRun"),
    "api.source": ("Progress", "Run", "Source"),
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

"""The interfaces that a plugin implements, the types of its settings, the errors, and Pointsmith as a library."""

from typing import TYPE_CHECKING

from pointsmith.base.lazy import on_first_use

if TYPE_CHECKING:
    from pointsmith.api.decoder import Decoder, Decoding, Presence, Several
    from pointsmith.api.hooks import API_VERSION, hookimpl
    from pointsmith.api.importer import Imported, Importer
    from pointsmith.api.message import Batch, Message
    from pointsmith.api.processor import Processor
    from pointsmith.api.setting_types import Duration, TimeZone
    from pointsmith.api.settings import JobContext, JobPath, Limits, Settings
    from pointsmith.api.sink import Refusal, Replacement, Sink, SinkRun
    from pointsmith.api.source import Progress, Run, Source, SourceUrl
    from pointsmith.api.transform import Step, Transform, TransformSettings
    from pointsmith.base.errors import JobError, PointsmithError, Reject, Unavailable
    from pointsmith.library import process, query, run
    from pointsmith.records.batch import Records
    from pointsmith.records.kinds import GOOD, Event, Point, Property, Publication, Record, Row
    from pointsmith.records.output import Output
else:
    __getattr__ = on_first_use(__name__)

__all__ = [
    "API_VERSION",
    "GOOD",
    "Batch",
    "Decoder",
    "Decoding",
    "Duration",
    "Event",
    "Imported",
    "Importer",
    "JobContext",
    "JobError",
    "JobPath",
    "Limits",
    "Message",
    "Output",
    "Point",
    "PointsmithError",
    "Presence",
    "Processor",
    "Progress",
    "Property",
    "Publication",
    "Record",
    "Records",
    "Refusal",
    "Reject",
    "Replacement",
    "Row",
    "Run",
    "Settings",
    "Several",
    "Sink",
    "SinkRun",
    "Source",
    "SourceUrl",
    "Step",
    "TimeZone",
    "Transform",
    "TransformSettings",
    "Unavailable",
    "hookimpl",
    "process",
    "query",
    "run",
]

"""A sample's NAME.meta.yaml: what a source would say of its messages."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import Any

from pydantic import Field

from pointsmith.api.message import Batch
from pointsmith.api.setting_types import Moment
from pointsmith.api.settings import Settings
from pointsmith.base.numerals import exact
from pointsmith.base.times import iso, to_datetime, to_micros
from pointsmith.reading.decoding import parse_json
from pointsmith.reading.framing.settings import Format
from pointsmith.reading.settings_file import Document
from pointsmith.records.values import to_json


class Arrival(Settings):
    """What a source would say of a message."""

    topic: str | None = Field(default=None, description="Default: the source's topic, if it has just one.")
    headers: dict[str, str] = Field(default_factory=dict, description="input.Headers.")
    key: str | bytes | None = Field(default=None, description="input.Key.")
    retained: bool = Field(default=False, description="input.Retained.")
    params: dict[str, Any] = Field(default_factory=dict, description="input.Params.")
    envelope: Any = Field(default=None, description="input.Envelope.")
    origin: str | None = Field(default=None, description="input.Origin. Default: the sample's file name.")
    time: Moment | None = Field(default=None, description="input.Time, and for a whole sample the clock too.")

    @property
    def micros(self) -> int | None:
        return _micros(self.time)

    def apply(self, batch: Batch) -> Batch:
        """The batch with what is set here."""
        key = self.key.encode() if isinstance(self.key, str) else self.key
        fields: dict[str, dict[str, Any]] = {
            "headers": {"headers": [self.headers] * len(batch)},
            "key": {"keys": [key] * len(batch)},
            "time": {"times": [self.micros] * len(batch)},
            "params": {"params": exact(self.params)},
            "envelope": {"envelope": to_json(exact(self.envelope)).encode()},
        }
        for name in Arrival.model_fields:
            if name in self.model_fields_set and (value := getattr(self, name)) is not None:
                batch = replace(batch, **fields.get(name, {name: value}))
        return batch


class Meta(Arrival):
    format: Format | None = Field(default=None, description="Cuts the sample this way, and not as the source would.")
    base64: bool = Field(default=False, description="Each message is in Base64, so that binary ones fit on lines.")
    messages: dict[int, Arrival] = Field(default_factory=dict, description="Settings for single messages, from 1.")
    until: Moment | None = Field(default=None, description="The clock runs on to this time after the last message.")

    @property
    def until_micros(self) -> int | None:
        return _micros(self.until)

    @classmethod
    def read(cls, path: Path) -> "Meta":
        document = Document.read(path, what="sample's settings", may_be_empty=True)
        document.reads_environment = False  # A case is the same on every machine.
        return document.validate(cls, document.values, ())

    def apply_all(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        numbers = count(1)
        for batch in map(self.apply, batches):
            if not self.messages:
                yield batch
                continue
            for index in range(len(batch)):
                own = self.messages.get(next(numbers))
                yield own.apply(single_message(batch, index)) if own else single_message(batch, index)


def _micros(moment: datetime | None) -> int | None:
    return to_micros(moment.replace(tzinfo=moment.tzinfo or UTC)) if moment else None


def meta_of(batch: Batch) -> dict[str, Any]:
    """The settings that make a sample arrive as this batch's first message did."""
    key: str | bytes | None = batch.keys[0] if batch.keys else None
    with suppress(UnicodeDecodeError):
        key = key.decode() if isinstance(key, bytes) else key
    settings = {
        "origin": batch.origin,
        "time": batch.times and iso(to_datetime(batch.times[0])),
        "topic": batch.topic,
        "key": key,
        "headers": batch.headers and dict(batch.headers[0] or {}),
        "retained": batch.retained,
        "params": dict(batch.params),
        "envelope": batch.envelope and parse_json(batch.envelope, exact=True),
    }
    return {name: value for name, value in settings.items() if value}


def single_message(batch: Batch, index: int) -> Batch:
    columns = ("payloads", "sequences", "places", "times", "keys", "headers")
    faults = {0: batch.faults[index]} if index in batch.faults else {}
    return replace(batch, faults=faults, **{name: getattr(batch, name)[index : index + 1] for name in columns})

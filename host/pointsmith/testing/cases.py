"""A test case on disk: a sample file, its NAME.expected.jsonl, and an optional NAME.meta.yaml."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import Field

from pointsmith.jobs.document import Document
from pointsmith.jobs.job import Processing
from pointsmith.plugins.message import Batch
from pointsmith.plugins.settings import Settings
from pointsmith.records.times import iso, to_datetime, to_micros
from pointsmith.records.values import to_json
from pointsmith.toolkit.framing import Framing, read_file
from pointsmith.toolkit.framing.settings import Format

EXPECTED, META = ".expected.jsonl", ".meta.yaml"
CLOCK = to_micros(datetime(2025, 1, 1, tzinfo=UTC))
"""The time in a case that names none."""

_EXTENSIONS = re.compile(r"(?<=.)(\.[^.]+)??(\.(gz|bz2|xz|zst|lz4|zip))?$", re.IGNORECASE)
_NOT_SAMPLES = re.compile(r"[.#].*|.*(~|\.(md|pyc?|bak|orig|swp))|(readme|licen[cs]e)(\.txt)?|thumbs\.db", re.I | re.S)


class Arrival(Settings):
    """What a source would say of a message."""

    topic: str | None = Field(default=None, description="Default: the source's topic, if it has just one.")
    headers: dict[str, str] = Field(default_factory=dict, description="input.Headers.")
    key: str | bytes | None = Field(default=None, description="input.Key.")
    retained: bool = Field(default=False, description="input.Retained.")
    params: dict[str, Any] = Field(default_factory=dict, description="input.Params.")
    envelope: Any = Field(default=None, description="input.Envelope.")
    origin: str | None = Field(default=None, description="input.Origin. Default: the sample's file name.")
    time: datetime | None = Field(default=None, description="input.Time, and for a whole sample the clock too.")

    @property
    def micros(self) -> int | None:
        return to_micros(self.time.replace(tzinfo=self.time.tzinfo or UTC)) if self.time else None

    def apply(self, batch: Batch) -> Batch:
        """The batch with what is set here."""
        key = self.key.encode() if isinstance(self.key, str) else self.key
        fields: dict[str, dict[str, Any]] = {
            "headers": {"headers": [self.headers] * len(batch)},
            "key": {"keys": [key] * len(batch)},
            "time": {"times": [self.micros] * len(batch)},
            "envelope": {"envelope": to_json(self.envelope).encode()},
        }
        for name in Arrival.model_fields:
            if name in self.model_fields_set and (value := getattr(self, name)) is not None:
                batch = replace(batch, **fields.get(name, {name: value}))
        return batch


class Meta(Arrival):
    format: Format | None = Field(default=None, description="Cuts the sample this way, and not as the source would.")
    messages: dict[int, Arrival] = Field(default_factory=dict, description="Settings for single messages, from 1.")


@dataclass(frozen=True)
class Case:
    sample: Path

    @property
    def name(self) -> str:
        return _EXTENSIONS.sub("", self.sample.name, count=1)

    @property
    def expected(self) -> Path:
        return self.sample.with_name(self.name + EXPECTED)

    @property
    def meta(self) -> Path:
        return self.sample.with_name(self.name + META)

    def read_meta(self) -> Meta:
        if not self.meta.is_file():
            return Meta.model_construct()
        document = Document.read(self.meta, what="sample's settings")
        document.reads_environment = False  # A case is the same on every machine.
        return document.validate(Meta, document.values, ())

    def batches(self, job: Processing, defaults: Mapping[str, Any] = {}) -> Iterator[Batch]:
        """The sample's messages, as the job's source would bring them. `defaults` are fields of a `Batch`."""
        meta = self.read_meta()
        framing = Framing(format=meta.format) if meta.format else job.framing
        done = 0
        for batch in read_file(self.sample, framing, limits=job.context.limits, reads_json=job.reads_json):
            batch = meta.apply(replace(batch, **{"topic": job.topic, **defaults}))
            if meta.messages:
                for index in range(len(batch)):
                    own = meta.messages.get(done + index + 1)
                    yield own.apply(_single(batch, index)) if own else _single(batch, index)
            else:
                yield batch
            done += len(batch)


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
        "headers": batch.headers and batch.headers[0],
        "retained": batch.retained,
        "params": batch.params,
        "envelope": batch.envelope and json.loads(batch.envelope),
    }
    return {name: value for name, value in settings.items() if value}


def list_cases(folder: Path) -> list[Case]:
    """The cases in a job's `samples` folder and below, in name order. There are none if it does not exist."""
    return [Case(file) for file in _files(folder) if is_sample(file)]


def is_sample(file: Path) -> bool:
    """Whether a file of this name in a job's samples would be one."""
    return not file.name.endswith((EXPECTED, META)) and not _NOT_SAMPLES.fullmatch(file.name)


def strays(folder: Path) -> list[Path]:
    """The expectations and settings whose sample is gone, or spelt differently."""
    owned = {file for case in list_cases(folder) for file in (case.sample, case.expected, case.meta)}
    return [file for file in _files(folder) if file not in owned]


def _files(folder: Path) -> list[Path]:
    found = (file for file in sorted(folder.rglob("*")) if file.is_file())
    return [file for file in found if not any(map(_NOT_SAMPLES.fullmatch, file.relative_to(folder).parts))]


def _single(batch: Batch, index: int) -> Batch:
    columns = ("payloads", "sequences", "places", "times", "keys", "headers")
    faults = {0: batch.faults[index]} if index in batch.faults else {}
    return replace(batch, faults=faults, **{name: getattr(batch, name)[index : index + 1] for name in columns})

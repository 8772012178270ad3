"""A test case on disk: a sample file, its NAME.expected.jsonl, and an optional NAME.meta.yaml."""

import re
from base64 import b64decode
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pointsmith.api.message import Batch
from pointsmith.base.errors import JobError
from pointsmith.base.times import to_micros
from pointsmith.jobs.fetched import FETCHED
from pointsmith.jobs.job import Processing
from pointsmith.reading.framing import Framing, read_file

if TYPE_CHECKING:
    from pointsmith.testing.meta import Meta

EXPECTED, META = ".expected.jsonl", ".meta.yaml"
CLOCK = to_micros(datetime(2025, 1, 1, tzinfo=UTC))
"""The time in a case that names none."""

_EXTENSIONS = re.compile(r"(?<=.)(\.[^.]+)??(\.(gz|bz2|xz|zst|lz4|zip))?$", re.IGNORECASE)
_NOT_SAMPLES = re.compile(r"[.#].*|.*(~|\.(md|pyc?|bak|orig|swp))|(readme|licen[cs]e)(\.txt)?|thumbs\.db", re.I | re.S)


@dataclass(frozen=True)
class Case:
    """A sample of a job, with its settings and its expected records."""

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

    @property
    def fetched(self) -> Path:
        return self.sample.with_name(self.name + FETCHED)

    def read_meta(self) -> "Meta":
        from pointsmith.testing.meta import Meta

        return Meta.read(self.meta) if self.meta.is_file() else Meta()

    def batches(self, job: Processing, defaults: Mapping[str, Any] = {}) -> Iterator[Batch]:
        """The sample's messages, as the job's source would bring them. `defaults` are fields of a `Batch`."""
        meta = self.read_meta() if self.meta.is_file() else None  # Building its model would slow every `try`.
        framing = Framing(format=meta.format) if meta and meta.format else job.framing
        topic = (meta and meta.topic) or defaults.get("topic", job.topic)
        reads_json, reads_bytes = job.reads_json, job.reads_bytes(topic)
        is_text = "json" not in "".join(self.sample.suffixes)
        if is_text and not (meta and meta.messages) and job.sample_source.whole_messages:
            # A broker's message comes whole, so text for a block that takes text is not cut as JSON.
            reads_json = next((block.reads_json for block in job.blocks if block.takes(topic)), reads_json)
        read = read_file(
            self.sample, framing, limits=job.context.limits, reads_json=reads_json, reads_bytes=reads_bytes
        )
        if meta and meta.base64:
            read = map(_from_base64, read)
        batches = (replace(batch, **{"topic": job.topic, **defaults}) for batch in read)
        return meta.apply_all(batches) if meta else batches


def _from_base64(batch: Batch) -> Batch:
    try:
        return replace(batch, payloads=[b64decode(line.strip(), validate=True) for line in batch.payloads])
    except ValueError as error:
        raise JobError(f"{batch.origin} has `base64: true`, and a message that is not Base64 ({error}).") from None


def list_cases(folder: Path) -> list[Case]:
    """The cases in a job's `samples` folder and below, in name order. There are none if it does not exist."""
    return [Case(file) for file in _files(folder) if is_sample(file)]


def is_sample(file: Path) -> bool:
    """Whether a file of this name in a job's samples would be one."""
    return not file.name.endswith((EXPECTED, META, FETCHED)) and not _NOT_SAMPLES.fullmatch(file.name)


def strays(folder: Path) -> list[Path]:
    """The expectations and settings whose sample is gone, or spelt differently."""
    owned = {file for case in list_cases(folder) for file in (case.sample, case.expected, case.meta, case.fetched)}
    return [file for file in _files(folder) if file not in owned]


def _files(folder: Path) -> list[Path]:
    found = (file for file in sorted(folder.rglob("*")) if file.is_file())
    return [file for file in found if not any(map(_NOT_SAMPLES.fullmatch, file.relative_to(folder).parts))]

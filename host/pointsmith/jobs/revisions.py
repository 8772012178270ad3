"""A revision: the settings and files that decide what a job makes of a message. History keeps it, with no secret."""

import hashlib
import io
import os
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import Any

from pointsmith.base.secrets import is_secret_name, redact
from pointsmith.reading.settings_file import Document, Location

_LEFT_OUT = ("source", "sinks", "schedule", "journal", "history", "retention", "samples")
_SETTINGS = "<settings>"


@dataclass(frozen=True)
class Revision:
    document: Document
    files: Mapping[Path, bytes]

    @cached_property
    def id(self) -> str:
        return hashlib.sha256(ascii(self._contents).encode()).hexdigest()[:16]

    def pack(self) -> bytes:
        """As a ZIP file."""
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in self._contents.items():
                archive.writestr(name, data)
        return packed.getvalue()

    @classmethod
    def unpack(cls, packed: bytes, job_file: Path) -> "Revision":
        """Its files are found from where the job is now."""
        with zipfile.ZipFile(io.BytesIO(packed)) as archive:
            contents = {name: archive.read(name) for name in archive.namelist()}
        document = Document.read(job_file, contents.pop(_SETTINGS).decode())
        return cls(document, {job_file.absolute().parent.resolve() / name: data for name, data in contents.items()})

    @cached_property
    def _contents(self) -> dict[str, bytes]:
        from pointsmith.base.yaml_text import to_yaml

        values = {name: value for name, value in self.document.values.items() if name not in _LEFT_OUT}
        folder = self.document.path.absolute().parent
        named = {_name(path, folder): data for path, data in self.files.items()}
        return {_SETTINGS: to_yaml(self._kept(values, ())).encode(errors="replace"), **named}

    def _kept(self, value: Any, at: Location) -> Any:
        """A reference is filled in, so that a later change of its value shows, unless that is a secret."""
        if isinstance(value, Mapping):
            return {key: self._kept(item, (*at, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [self._kept(item, (*at, index)) for index, item in enumerate(value)]
        if value is None or isinstance(value, int | float | Decimal):
            return value
        text = str(value)
        if (filled := self.document.filled(text, at)) != text:
            return filled if redact(filled) == filled and "${" not in filled else text
        return redact(text) if "://" in text or is_secret_name(str(at[-1])) else text


def _name(path: Path, folder: Path) -> str:
    return os.fsencode(os.path.relpath(path.resolve(), folder.resolve())).decode(errors="replace")

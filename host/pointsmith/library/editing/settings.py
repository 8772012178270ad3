"""Reads and checks settings as a job file's are."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pointsmith.api.settings import Settings
from pointsmith.reading.settings_file import Document

S = TypeVar("S", bound=Settings)


def read_settings(job_file: Path, text: str) -> dict[str, Any]:
    """The unchecked settings in a job file's text. Text that is not YAML raises `JobError`."""
    return Document.read(job_file, text).values


def check_settings(model: type[S], values: Mapping[str, Any], origin: str) -> S:
    """`values` as a `model`, with `${ENV.NAME}` filled in. A wrong one raises a `JobError` that names `origin`."""
    return Document(Path(origin), {}).validate(model, values, ())

"""A sample's NAME.fetched.json: what its decoder fetched, so that it runs with no server at hand."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path

from pointsmith.base.errors import JobError

FETCHED = ".fetched.json"


def read_fetched(files: Iterable[Path]) -> dict[str, str]:
    """Of those that exist."""
    found: dict[str, str] = {}
    for file in filter(Path.is_file, files):
        try:
            texts = json.loads(file.read_bytes())
            "".join(texts.values())
        except (OSError, ValueError, TypeError, AttributeError) as error:
            advice = "Delete it, and `pointsmith test --update` fetches it again."
            raise JobError(f"{file} cannot be read ({error}). {advice}") from None
        found |= texts
    return found


def fetched_text(texts: Mapping[str, str]) -> bytes:
    return json.dumps(texts, indent=1, sort_keys=True).encode() + b"\n"

"""Lets an editor's texts stand in for files while a job is built, so that trying an edit writes nothing."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

_texts: ContextVar[Mapping[str, str] | None] = ContextVar("unsaved", default=None)


@contextmanager
def unsaved(texts: Mapping[Path, str]) -> Iterator[None]:
    """Within the block, and on this thread alone, `read_bytes` gives these texts. The files need not exist."""
    token = _texts.set({os.path.realpath(path): text for path, text in texts.items()})
    try:
        yield
    finally:
        _texts.reset(token)


def read_bytes(path: Path) -> bytes:
    texts = _texts.get()
    text = texts.get(os.path.realpath(path)) if texts else None
    return path.read_bytes() if text is None else text.encode(errors="replace")

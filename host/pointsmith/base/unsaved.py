"""Lets texts in memory stand in for files while a job is built: an editor's, or the files as they were at a load."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from pathlib import Path

_reader: ContextVar[Callable[[Path], bytes]] = ContextVar("reader", default=Path.read_bytes)
_unsaved: ContextVar[tuple[Path, ...]] = ContextVar("unsaved", default=())


def read_bytes(path: Path) -> bytes:
    """Reads one of a job's files, or the unsaved text that an editor has for it. Use it while a component is built."""
    return _reader.get()(path)


def python_files(folder: Path) -> list[Path]:
    """With those that only `unsaved` has."""
    real = folder.resolve()
    return [*folder.glob("*.py"), *(folder / path.name for path in _unsaved.get() if path.parent == real)]


@contextmanager
def unsaved(texts: Mapping[Path, str | bytes]) -> Iterator[None]:
    """Within the block, and on this thread alone, `read_bytes` gives these texts. The files need not exist."""
    by_path = {os.path.realpath(path): text for path, text in texts.items()}

    def read(path: Path) -> bytes:
        if (text := by_path.get(os.path.realpath(path))) is None:
            return path.read_bytes()
        return text.encode(errors="replace") if isinstance(text, str) else text

    token = _unsaved.set(tuple(Path(path) for path in by_path if path.endswith(".py")))
    try:
        with _reading_with(read):
            yield
    finally:
        _unsaved.reset(token)


def snapshot(contents: dict[Path, bytes]) -> AbstractContextManager[None]:
    """Within the block, `read_bytes` gives what is in `contents`, and adds to it each file that is not."""

    def read(path: Path) -> bytes:
        if path not in contents:
            contents[path] = path.read_bytes()
        return contents[path]

    return _reading_with(read)


@contextmanager
def _reading_with(read: Callable[[Path], bytes]) -> Iterator[None]:
    token = _reader.set(read)
    try:
        yield
    finally:
        _reader.reset(token)

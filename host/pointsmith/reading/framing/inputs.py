"""Reads what a command line names: a local file, a pipe, or standard input."""

import io
import queue
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from pointsmith.api.message import Batch
from pointsmith.api.settings import Limits
from pointsmith.base.errors import PointsmithError
from pointsmith.reading.framing.batches import STANDARD_INPUT, read_batches
from pointsmith.reading.framing.settings import Framing

_QUIET_SECONDS = 0.1


def read_file(
    path: Path | str, framing: Framing, *, limits: Limits, reads_json: bool = True, reads_bytes: bool = False
) -> Iterator[Batch]:
    """The messages of a local file, or of standard input for "-"."""
    name = str(path)
    origin = "standard input" if name == STANDARD_INPUT else name
    try:
        with _open(name) as stream:
            if Path(name).is_fifo() and not Path(name).suffix:
                name = STANDARD_INPUT  # Such as /dev/fd/63, which says no more about its format.
            yield from read_batches(
                stream, framing, origin=origin, name=name, limits=limits, reads_json=reads_json, reads_bytes=reads_bytes
            )
    except OSError as error:
        raise PointsmithError(f"Cannot read {origin}: {error.strerror or error}.") from error


def _open(name: str) -> BinaryIO:
    # Unbuffered, because a thread that waits inside a buffer would stop Python from exiting.
    if name != STANDARD_INPUT:
        return open(name, "rb", buffering=0)
    try:
        return open(sys.stdin.fileno(), "rb", buffering=0, closefd=False)
    except io.UnsupportedOperation:
        return io.BytesIO(sys.stdin.buffer.read())


def read_pipe(
    path: str, framing: Framing, *, limits: Limits, reads_json: bool, reads_bytes: bool = False
) -> Iterator[Batch | None]:
    """As `read_file`, for a source's `read`: it yields None while the pipe is quiet."""
    arrived: queue.Queue[Batch | Exception | None] = queue.Queue(maxsize=2)

    def pump() -> None:
        try:
            for batch in read_file(path, framing, limits=limits, reads_json=reads_json, reads_bytes=reads_bytes):
                arrived.put(batch)
            arrived.put(None)
        except Exception as error:
            arrived.put(error)

    threading.Thread(target=pump, name="pipe", daemon=True).start()
    while True:
        try:
            item = arrived.get(timeout=_QUIET_SECONDS)
        except queue.Empty:
            yield None
            continue
        if item is None:
            return
        if isinstance(item, Exception):
            raise item
        yield item

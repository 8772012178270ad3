"""Reads what a command line names: a local file, or standard input."""

import io
import queue
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from pointsmith.errors import PointsmithError
from pointsmith.plugins.message import Batch
from pointsmith.plugins.settings import Limits
from pointsmith.toolkit.framing.batches import STANDARD_INPUT, read_batches
from pointsmith.toolkit.framing.settings import Framing

_QUIET_SECONDS = 0.1


def read_file(path: Path | str, framing: Framing, *, limits: Limits, reads_json: bool = True) -> Iterator[Batch]:
    """The messages of a local file, or of standard input for "-"."""
    name = str(path)
    origin = "standard input" if name == STANDARD_INPUT else name
    try:
        with _standard_input() if name == STANDARD_INPUT else open(path, "rb") as stream:
            yield from read_batches(stream, framing, origin=origin, name=name, limits=limits, reads_json=reads_json)
    except OSError as error:
        raise PointsmithError(f"Cannot read {origin}: {error.strerror or error}.") from error


def _standard_input() -> BinaryIO:
    try:
        # Unbuffered, because a thread that waits in sys.stdin's buffer would stop Python from exiting.
        return open(sys.stdin.fileno(), "rb", buffering=0, closefd=False)
    except io.UnsupportedOperation:
        return io.BytesIO(sys.stdin.buffer.read())


def read_standard_input(framing: Framing, *, limits: Limits, reads_json: bool) -> Iterator[Batch | None]:
    """As `read_file("-")`, but yields None while the pipe is quiet."""
    arrived: queue.Queue[Batch | Exception | None] = queue.Queue(maxsize=2)

    def pump() -> None:
        try:
            for batch in read_file(STANDARD_INPUT, framing, limits=limits, reads_json=reads_json):
                arrived.put(batch)
            arrived.put(None)
        except Exception as error:
            arrived.put(error)

    threading.Thread(target=pump, name="standard input", daemon=True).start()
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

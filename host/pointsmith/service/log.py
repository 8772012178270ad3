"""The log: a JSON object a line, on standard error."""

import json
import logging
import sys
import threading
from contextlib import suppress
from traceback import format_exception
from typing import Literal

from pointsmith.base.errors import PointsmithError
from pointsmith.base.secrets import redact
from pointsmith.base.times import clock, iso, to_datetime

Level = Literal["info", "warning", "error"]

_lock = threading.Lock()


def log(level: Level, event: str, message: str, **fields: object) -> None:
    entry = {"time": iso(to_datetime(clock())), "level": level, "event": event, "message": message, **fields}
    line = json.dumps({name: redact(value) if isinstance(value, str) else value for name, value in entry.items()})
    # The jobs are to outlive whatever reads the log.
    with _lock, suppress(OSError):
        sys.stderr.write(line + "\n")
        sys.stderr.flush()


def wording(error: BaseException) -> str:
    return str(error) if isinstance(error, PointsmithError) else f"{type(error).__name__}: {error}"


def log_error(event: str, error: BaseException, opening: str = "", **fields: object) -> str:
    """An error that was not written for users is a fault in the code, and comes with its traceback."""
    if not isinstance(error, PointsmithError):
        fields["traceback"] = "".join(format_exception(error))
    log("error", event, opening + wording(error), **fields)
    return wording(error)


def log_libraries() -> None:
    """From now on the warnings of libraries are JSON lines too."""
    logging.captureWarnings(True)
    logging.getLogger().addHandler(_Libraries(logging.WARNING))


class _Libraries(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        log(
            "warning" if record.levelno < logging.ERROR else "error", "library", self.format(record), logger=record.name
        )

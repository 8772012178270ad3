"""The log: a JSON object a line, on standard error."""

import json
import logging
import sys
import threading
from collections import defaultdict, deque
from contextlib import suppress
from traceback import format_exception
from typing import Literal

from pointsmith.base.errors import PointsmithError, shorten
from pointsmith.base.secrets import redact
from pointsmith.base.times import clock, iso, to_datetime

Level = Literal["info", "warning", "error"]

_RECENT_ENTRIES, _RECENT_CHARACTERS = 200, 4000

_lock = threading.Lock()
_recent: defaultdict[object, deque[dict[str, object]]] = defaultdict(lambda: deque(maxlen=_RECENT_ENTRIES))
"""By job."""


def log(level: Level, event: str, message: str, **fields: object) -> None:
    entry = {"time": iso(to_datetime(clock())), "level": level, "event": event, "message": message, **fields}
    entry = {name: redact(value) if isinstance(value, str) else value for name, value in entry.items()}
    line = json.dumps(entry)
    # The jobs are to outlive whatever reads the log.
    with _lock, suppress(OSError):
        _recent[fields.get("job")].append(entry | {"message": shorten(str(entry["message"]), _RECENT_CHARACTERS)})
        sys.stderr.write(line + "\n")
        sys.stderr.flush()


def recent(job: str) -> list[dict[str, object]]:
    """The job's latest entries, oldest first."""
    with _lock:
        return list(_recent.get(job, ()))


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

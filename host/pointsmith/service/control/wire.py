"""The protocol: a JSON array a line, on a connection that carries one request.

The client sends `[job, operation, arguments]`. The server sends `[event, ...]` for each of a reporter's events, and
ends with `["result", value]` or `["failure", kind, text]`. A client cancels by closing its side. An operation
that is a generator sends `["part", value]` for each thing that it yields.
"""

import base64
import json
import os
import socket
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from pointsmith.base.errors import JobError, PointsmithError, Unavailable
from pointsmith.base.exact_json import parse_values, to_json
from pointsmith.base.secrets import redact
from pointsmith.engine.report import Reporter, Summary
from pointsmith.store.locks import Locks

if TYPE_CHECKING:
    from pointsmith.engine.taps import Tapped
    from pointsmith.engine.tasks import Outcome
    from pointsmith.journal.rejects import Rejected

LIST_JOBS = "jobs"
"""The one operation that names no job."""
ERRORS = {kind.__name__: kind for kind in (JobError, Unavailable, PointsmithError)}

_LONGEST_ADDRESS = 103
"""In bytes, on macOS. Linux takes 107."""


def socket_folder(store: Path) -> Path:
    return Locks(store).folder / "control"


@contextmanager
def address_of(path: Path) -> Iterator[str]:
    """A path that is too long for a socket's address is reached through a link to its folder."""
    if len(os.fsencode(path)) <= _LONGEST_ADDRESS:
        yield str(path)
        return
    with TemporaryDirectory(dir="/tmp") as private:
        os.symlink(path.parent, link := os.path.join(private, "link"))
        yield os.path.join(link, path.name)


def connect(path: Path, seconds: float) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(seconds)
    try:
        with address_of(path) as address:
            connection.connect(address)
    except OSError:
        connection.close()
        raise
    return connection


def encode(*parts: Any) -> bytes:
    return json.dumps(parts, default=str).encode() + b"\n"


def summary_from(fields: dict[str, Any]) -> Summary:
    """The reverse of `Summary.as_json`."""
    counters = {name for name, value in vars(Summary()).items() if isinstance(value, Counter)}
    values: dict[str, Any] = {name: Counter(value) if name in counters else value for name, value in fields.items()}
    return Summary(**values)


def tapped_as_json(message: "Tapped") -> dict[str, Any]:
    """Latin-1 gives every byte a character. The records and params go as text, which keeps every digit."""
    raw = {name: value.decode("latin-1") for name, value in vars(message).items() if isinstance(value, bytes)}
    return vars(message) | raw | {"records": to_json(message.records), "params": to_json(message.params)}


def tapped_from(fields: dict[str, Any]) -> "Tapped":
    from pointsmith.engine.taps import Tapped

    raw = {name: fields[name].encode("latin-1") for name in ("payload", "key", "envelope") if fields[name] is not None}
    return Tapped(**fields | raw | {name: parse_values(fields[name]) for name in ("records", "params")})


class SendingReporter(Reporter):
    def __init__(self, send: Callable[..., object]) -> None:
        self._send = send

    def processed(self, outcome: "Outcome") -> None:
        """The records stay in this process. Only what the script printed is sent."""
        for message, text in outcome.logs:
            self.notice(redact(f"{outcome.task.origin(message)}: {text.rstrip()}"))

    def rejected(self, reject: "Rejected") -> None:
        self._send("rejected", vars(reject) | {"raw": base64.b64encode(reject.raw).decode()})

    def committed(self, summary: Summary) -> None:
        self._send("committed", summary.as_json())

    def notice(self, text: str) -> None:
        self._send("notice", text)

    def warning(self, text: str) -> None:
        self._send("warning", text)

    def error(self, text: str) -> None:
        self._send("error", text)

    def progress(self, done: int, total: int | None) -> None:
        self._send("progress", done, total)


def report(reporter: Reporter, event: str, values: list[Any]) -> None:
    """Gives the client's reporter an event that a `SendingReporter` sent."""
    if event == "rejected":
        from pointsmith.journal.rejects import Rejected

        reporter.rejected(Rejected(**values[0] | {"raw": base64.b64decode(values[0]["raw"])}))
    elif event == "committed":
        reporter.committed(summary_from(values[0]))
    elif event in ("notice", "warning", "error", "progress"):
        getattr(reporter, event)(*values)

"""A plugin for testing the engine: a scripted source, a transactional sink, and a processor that misbehaves."""

import json
import os
import signal
import socket
import sqlite3
import subprocess
import time
from pathlib import Path

import pytest

from pointsmith import (
    Batch,
    JobPath,
    PointsmithError,
    Processor,
    Refusal,
    Settings,
    Sink,
    Source,
    Unavailable,
    hookimpl,
)
from pointsmith.registry.loading import registry
from tests.support.project import ROOT


@pytest.fixture
def fakes(tmp_path_factory, monkeypatch):
    """Installs this module as a plugin, for this process and those that it starts."""
    site = tmp_path_factory.mktemp("site")
    info = site / "fakes-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: fakes\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(f"[pointsmith]\nfakes = {__name__}\n")
    monkeypatch.syspath_prepend(site)
    monkeypatch.setenv("PYTHONPATH", f"{site}{os.pathsep}{ROOT}")
    registry.cache_clear()
    yield
    registry.cache_clear()


def take_flag(path):
    """Whether the file was there. Tests create one to make something happen once."""
    found = path.exists()
    path.unlink(missing_ok=True)
    return found


class QueueSettings(Settings):
    messages: list
    size: int = 1
    topics: list[str] = []  # noqa: RUF012
    listen: bool = False


class QueueSource(Source[QueueSettings]):
    """Yields its messages from its position, and logs each acknowledgement in the file `acknowledged`."""

    @property
    def listens(self):
        return self.settings.listen

    def read(self, run):
        messages, size = self.settings.messages, self.settings.size
        for start in range(run.positions.get("next", 0), len(messages), size):
            payloads = [json.dumps(message).encode() for message in messages[start : start + size]]
            topic = self.settings.topics[start] if self.settings.topics else ""
            sequences = range(start, start + len(payloads))
            yield Batch(payloads=payloads, origin="queue", stream="queue", sequences=sequences, topic=topic)
        while self.listens:
            time.sleep(0.02)
            yield None

    def advance(self, run, done):
        for progress in done:
            run.positions["next"] = progress.batch.sequences[progress.stop - 1] + 1

    def acknowledge(self, run, done):
        with open(self.job.folder / "acknowledged", "a") as log:
            for progress in done:
                log.writelines(f"{number}\n" for number in progress.batch.sequences[progress.start : progress.stop])


class PushSource(Source[Settings]):
    """Like a broker with no position: each file in `pushed/` is a message, and goes when it is acknowledged."""

    listens = uses_inbox = True
    default_history = 3600

    def read(self, run):
        run.notice("Listening to pushed/.")
        yielded = set()
        while True:
            for file in sorted(set((self.job.folder / "pushed").glob("*.json")) - yielded):
                yielded.add(file)
                yield Batch(payloads=[file.read_bytes()], origin="push", receipt=file)
            time.sleep(0.02)
            yield None

    def acknowledge(self, run, done):
        for progress in done:
            progress.batch.receipt.unlink()


def push(job, *messages):
    (job / "pushed").mkdir(exist_ok=True)
    for message in messages:
        draft = job / "pushed" / f"{time.time_ns()}.draft"
        draft.write_text(json.dumps(message))
        draft.rename(draft.with_suffix(".json"))


def unacknowledged(job):
    return len(list((job / "pushed").glob("*.json")))


class SqliteSettings(Settings):
    path: JobPath
    largest: float = float("inf")
    down_from: int | None = None


class SqliteSink(Sink[SqliteSettings]):
    """Refuses values over `largest`, and is down from the sequence `down_from` on, or while the file `down` exists."""

    transactional = can_delete = True

    def begin(self):
        self.db = sqlite3.connect(self.settings.path)
        self.db.executescript(
            "CREATE TABLE IF NOT EXISTS points (name, value, stream);"
            "CREATE TABLE IF NOT EXISTS marks (stream PRIMARY KEY, sequence)"
        )

    def write(self, records):
        points = list(records.after(dict(self.db.execute("SELECT * FROM marks"))))
        if self.settings.down_from is not None and any(each.sequence >= self.settings.down_from for each in points):
            raise Unavailable("401 Unauthorized")
        if (self.job.folder / "down").exists():
            raise Unavailable("connection refused")
        if (self.job.folder / "broken").exists():
            raise PointsmithError("permission denied")
        taken = [(each.name, each.value, each.stream) for each in points if each.value <= self.settings.largest]
        self.db.executemany("INSERT INTO points VALUES (?, ?, ?)", taken)
        self.db.executemany(
            "INSERT INTO marks VALUES (?, ?) ON CONFLICT DO UPDATE SET sequence = max(sequence, excluded.sequence)",
            records.marks().items(),
        )
        return [Refusal(each, "too large") for each in points if each.value > self.settings.largest]

    def flush(self):
        if take_flag(self.job.folder / "fail-flush"):
            self.db.rollback()
            raise Unavailable("connection reset")
        if take_flag(self.job.folder / "slow-flush"):
            time.sleep(7)
        if take_flag(self.job.folder / "die-before-flush"):
            os.kill(os.getpid(), signal.SIGKILL)
        self.db.commit()
        if take_flag(self.job.folder / "die-after-flush"):
            os.kill(os.getpid(), signal.SIGKILL)

    def holds(self, records):
        return not len(records.after(dict(self.db.execute("SELECT * FROM marks"))))

    def delete(self, streams):
        if take_flag(self.job.folder / "die-before-delete"):
            os.kill(os.getpid(), signal.SIGKILL)
        for table in "points", "marks":
            self.db.executemany(f"DELETE FROM {table} WHERE stream = ?", [(stream,) for stream in streams])
        self.db.commit()

    def reset(self):
        self.db.executescript("DELETE FROM points; DELETE FROM marks")

    def close(self):
        self.db.close()


def sqlite_points(path):
    with sqlite3.connect(path) as db:
        return db.execute("SELECT name, value FROM points ORDER BY rowid").fetchall()


class PythonProcessor(Processor[Settings]):
    """Plain Python in a worker, as if a script had got past the language layer. The message says what to do."""

    def process(self, message, output):
        action, argument = message.data
        result = {
            "value": lambda: argument,
            "crash": os.abort,
            "exit": lambda: os._exit(7),
            "read": lambda: Path(argument).read_text(),
            "write": lambda: Path(argument).write_text("changed"),
            "socket": lambda: socket.socket().fileno(),
            "program": lambda: subprocess.call(["/bin/true"]),
            "signal": lambda: os.kill(os.getppid(), 0) or "sent",
            "environment": lambda: os.environ.get(argument, "unset"),
            "descriptor": lambda: os.fstat(argument).st_ino,
        }[action]()
        output.points("test", message.time, [action], [result])


@hookimpl
def pointsmith_sources():
    return {"queue": QueueSource, "push": PushSource}


@hookimpl
def pointsmith_sinks():
    return {"sqlite": SqliteSink}


@hookimpl
def pointsmith_processors():
    return {"python": PythonProcessor}


@hookimpl
def pointsmith_decoders():
    return {"reversed": lambda payload: json.loads(payload[::-1])}

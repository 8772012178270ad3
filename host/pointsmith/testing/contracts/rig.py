"""Runs a source under the real engine, and makes the run fail at a chosen step of its second commit."""

import json
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any, Literal

from pointsmith.api.settings import Settings
from pointsmith.api.sink import Sink
from pointsmith.api.source import Progress, Run, Source
from pointsmith.base.errors import PointsmithError
from pointsmith.engine.report import Reporter, Summary
from pointsmith.engine.run import RunOptions, run_job
from pointsmith.engine.tasks import Outcome
from pointsmith.jobs.job import Job
from pointsmith.jobs.loader import load_processing
from pointsmith.journal.rejects import Rejected
from pointsmith.records.batch import Records
from pointsmith.records.kinds import Point, Record
from pointsmith.store.database import Store

Fault = Literal["the commit fails", "killed before the commit", "killed before the acknowledgement"]

COMMIT_SIZE = 2
"""Small, so that commits end inside the source's batches."""

_FAILED = "The contract's commit fails on purpose."
_JOB = {"name": "contract", "process": {"script": "parser.py"}, "on_duplicate": "keep", "commit_interval": 0.05}
_CHILD = "import pickle, sys; sys.path[:] = sys.argv[1:]; run, *rest = pickle.load(sys.stdin.buffer); run(*rest)"


@dataclass(frozen=True)
class Rig:
    source_class: type[Source[Any]]
    settings: Mapping[str, Any]
    folder: Path
    seconds: float

    def __post_init__(self) -> None:
        (self.folder / "job.yaml").write_text(json.dumps(_JOB))
        (self.folder / "parser.py").write_text("app.ProcessJson()\n")

    def job(self) -> Job:
        processing = load_processing(self.folder)
        settings = self.source_class.settings_model.model_validate(self.settings, context={"folder": self.folder})
        return Job(**vars(processing), source=self.source_class(settings, processing.context), sinks={})

    def in_store(self) -> list[float]:
        return [value for (value,) in self._store.query("SELECT value FROM points WHERE name = 'number'")[1]]

    def in_sink(self) -> list[float]:
        return [number for commit in _Witness.commits(self.folder) for number in commit["numbers"]]

    def run(self, until: int | None, fault: Fault | None = None, dry: bool = False) -> list[float]:
        """Returns the numbers that it read. A listener is stopped at the number `until`, or at once with none."""
        from pointsmith.store.sink import StoreSettings, StoreSink

        job = self.job()
        job.source.batch_size = COMMIT_SIZE
        if fault:
            _inject(fault, job.source)
        witness = _Witness(Settings(), job.context)
        job = replace(job, sinks={"store": StoreSink(StoreSettings(), job.context), "witness": witness})
        watcher = _Watcher(until, job.source.listens)
        errors = self._within_time(job, RunOptions(workers=1, dry_run=dry), watcher).errors
        if watcher.rejects:
            raise AssertionError(f"The source must yield the payloads as they were sent: {watcher.rejects[0]}")
        if unplanned := [error for error in errors if error != _FAILED]:
            raise AssertionError(f"The run failed: {unplanned[0]}")
        if fault and not errors:
            raise AssertionError(f"The run ended before its second commit, having read only {watcher.numbers}.")
        return watcher.numbers

    def run_until_killed(self, until: int, fault: Fault) -> None:
        """In a process of its own, so that nothing gets to tidy up."""
        child = subprocess.run(
            [sys.executable, "-c", _CHILD, *map(os.path.abspath, sys.path)],
            input=pickle.dumps((self.run, until, fault)),
            capture_output=True,
        )
        if child.returncode != -signal.SIGKILL:
            raise AssertionError(f"The run was to be {fault}, and ended so:\n{child.stderr.decode(errors='replace')}")

    @property
    def _store(self) -> Store:
        return Store(self.folder / "contract.duckdb")

    def _within_time(self, job: Job, options: RunOptions, watcher: "_Watcher") -> Summary:
        """On a daemon thread, so that a source which never yields fails the test and does not hang it."""
        result: Future[Summary] = Future()

        def run() -> None:
            try:
                result.set_result(run_job(job, self._store, options, watcher, watcher.stop))
            except BaseException as error:
                result.set_exception(error)

        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        deadline = time.monotonic() + self.seconds
        while thread.is_alive() and not watcher.stop.is_set() and time.monotonic() < deadline:
            thread.join(0.02)
        watcher.stop.set()
        thread.join(self.seconds)
        if thread.is_alive():
            raise AssertionError("The run cannot be stopped. While `read` waits, it must yield None now and then.")
        return result.result()


class _Watcher(Reporter):
    def __init__(self, until: int | None, listens: bool) -> None:
        self._until = until if listens else None
        self.numbers: list[float] = []
        self.rejects: list[str] = []
        self.stop = threading.Event()
        if listens and until is None:
            self.stop.set()

    def processed(self, outcome: Outcome) -> None:
        self.numbers += _numbers(outcome.records)
        if self._until in self.numbers:
            self.stop.set()

    def rejected(self, reject: Rejected) -> None:
        self.rejects.append(f"{reject.origin}: {reject.reason}")


class _Witness(Sink[Settings]):
    """A transactional sink: what it holds shows whether the source's streams and sequences can be relied on."""

    transactional = True

    @staticmethod
    def commits(folder: Path) -> list[dict[str, Any]]:
        file = folder / "witness.jsonl"
        return list(map(json.loads, file.read_text().splitlines())) if file.exists() else []

    def write(self, records: Records) -> None:
        """Record by record, as any two may come in different commits."""
        marks = {stream: mark for commit in self.commits(self.job.folder) for stream, mark in commit["marks"].items()}
        new = []
        for record in records:
            if record.sequence > marks.get(record.stream, -1):
                marks[record.stream] = record.sequence
                new.append(record)
        self._pending = {"numbers": _numbers(new), "marks": marks}

    def flush(self) -> None:
        with open(self.job.folder / "witness.jsonl", "a") as file:
            print(json.dumps(self._pending), file=file)


def _inject(fault: Fault, source: Source[Any]) -> None:
    """Into the second commit. An inbox may take all the messages in one write, so there into the first."""
    step = "acknowledge" if fault == "killed before the acknowledgement" else "advance"
    own, calls = getattr(source, step), count(2 if source.uses_inbox else 1)

    def faulty(run: Run, done: Sequence[Progress]) -> None:
        is_due = any(each.stop > each.start for each in done) and next(calls) == 2
        if step == "advance" or not is_due:
            own(run, done)
        if is_due and fault == "the commit fails":
            raise PointsmithError(_FAILED)
        if is_due:
            os.kill(os.getpid(), signal.SIGKILL)

    setattr(source, step, faulty)
    if step == "acknowledge":  # A source that needs none can be killed at that moment too.
        source.needs_acknowledgements = lambda: True  # type: ignore[method-assign]


def _numbers(records: Iterable[Record]) -> list[Any]:
    return [record.value for record in records if isinstance(record, Point) and record.name == "number"]

"""Runs the http source by itself, with a stand-in for the host that commits each batch at once."""

import json
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime

import pytest

from pointsmith import JobContext, Progress
from pointsmith.base.times import to_micros
from pointsmith_plugins.json_job.http.settings import HttpSettings
from pointsmith_plugins.json_job.http.source import HttpSource
from tests.support.http import web_server


@dataclass
class Poll:
    """One run, and what came of it."""

    positions: dict
    from_start: bool = False
    reads_json: bool = True
    revision: str = "1"
    messages: list = field(default_factory=list)
    batches: list = field(default_factory=list)
    rejects: list = field(default_factory=list)
    failures: list = field(default_factory=list)
    notices: list = field(default_factory=list)
    skipped: Counter = field(default_factory=Counter)

    def reads_bytes(self, topic):
        return False

    def skip(self, reason, count=1):
        self.skipped[reason] += count

    def notice(self, text):
        self.notices.append(text)

    def fail(self, text):
        self.failures.append(text)

    def progress(self, done, total):
        pass


class Poller:
    """Its runs share their positions. The job rejects a message that holds "bad"."""

    def __init__(self, folder):
        self.folder = folder
        self.positions = {}

    def source(self, now="2025-03-02T12:00:00Z", **settings):
        job = JobContext(name="job", folder=self.folder, fixed_time=to_micros(datetime.fromisoformat(now)))
        return HttpSource(HttpSettings.model_validate({"retries": 0} | settings, context={"folder": self.folder}), job)

    def __call__(self, *, from_start=False, commit=True, **settings):
        source, poll = self.source(**settings), Poll(json.loads(json.dumps(self.positions)), from_start)
        for batch in source.read(poll):
            if batch is not None:
                self._process(source, poll, batch, commit)
        self.positions = poll.positions
        return poll

    def _process(self, source, poll, batch, commit):
        rejects = {index: "bad" for index, text in enumerate(batch.payloads) if b'"bad"' in text} | batch.faults
        poll.rejects += rejects.values()
        poll.messages += [json.loads(text) for index, text in enumerate(batch.payloads) if index not in rejects]
        poll.batches += [batch] if batch.payloads else []
        if commit:
            source.advance(poll, [Progress(batch, 0, len(batch), len(batch) - len(rejects), len(rejects))])


@pytest.fixture
def poll(tmp_path):
    (tmp_path / "job").mkdir()
    return Poller(tmp_path / "job")


@pytest.fixture
def web():
    with web_server() as server:
        yield server

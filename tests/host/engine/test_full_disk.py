"""A disk that is full for one write, at each moment where that write is tried again."""

from contextlib import contextmanager
from itertools import count

import pytest

from pointsmith.base.errors import Unavailable
from pointsmith.journal.database import NoRoom
from pointsmith.journal.journal import Journal
from pointsmith.journal.sinks import STORE
from pointsmith.store.database import Store
from pointsmith.store.sink import StoreSink

SCRIPT = "app.WritePoint('v', input.Json['v'])\napp.WriteRow('t', {'v': input.Json['v']})"


def fail_transaction(monkeypatch, step, *, commits):
    """The first in which the store's sink takes that step. DuckDB may also fail after it has committed."""
    steps, real_step, real_transaction = [], getattr(StoreSink, step), Store.transaction

    def fail_once():
        if steps == ["taken"]:
            steps.append("failed")
            raise Unavailable("No space left on device")

    def noted_step(sink, *arguments):
        steps[:] = steps or ["taken"]
        return real_step(sink, *arguments)

    @contextmanager
    def transaction(store):
        with real_transaction(store) as connection:
            yield connection
            if not commits:
                fail_once()
        fail_once()

    monkeypatch.setattr(StoreSink, step, noted_step)
    monkeypatch.setattr(Store, "transaction", transaction)
    return steps


@pytest.mark.parametrize(("step", "commits"), [("begin", False), ("write", True), ("finish", False), ("finish", True)])
@pytest.mark.parametrize("load", ["refresh", "replace"])
def test_a_load_is_whole_when_one_of_the_stores_transactions_is_repeated(project, monkeypatch, load, step, commits):
    job = project.job(SCRIPT, batch_size=1, targets={"t": {"mode": "replace"}} if load == "replace" else {})
    project.write_lines("inbox/a.jsonl", [{"v": 1}, {"v": 2}])
    steps = fail_transaction(monkeypatch, step, commits=commits)
    project.cli("run", job, *["--full-refresh"] * (load == "refresh"))
    assert "failed" in steps
    assert project.query("SELECT v FROM t") == project.query("SELECT value FROM points") == [(1,), (2,)]


def test_a_sink_gets_no_repeat_because_the_journal_has_no_room_to_note_its_delivery(project, monkeypatch):
    notes, delivered = count(), Journal.delivered

    def no_room_at_first(journal, sink, *arguments):
        if sink != STORE and not next(notes):
            raise NoRoom("Cannot write to the journal")
        delivered(journal, sink, *arguments)

    monkeypatch.setattr(Journal, "delivered", no_room_at_first)
    project.write_lines("inbox/a.jsonl", [{"v": 1}])
    job = project.job(sinks=[{"type": "file", "path": "out.jsonl"}])
    said = project.cli("run", job).stderr
    assert "Cannot write to the journal. The sink 'file' waits until then." in said and "not available" not in said
    assert next(notes) == 2 and len((job / "out.jsonl").read_text().splitlines()) == 1

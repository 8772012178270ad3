"""The journal reads its latest commits from memory, and the rest from its file."""

import random
import weakref
from contextlib import closing
from datetime import UTC, datetime

import pytest

from pointsmith import Batch, Point, PointsmithError, Records, Row
from pointsmith.journal.commits import Commit, Session
from pointsmith.journal.journal import Journal
from pointsmith.journal.messages import pack_messages
from pointsmith.journal.sinks import STORE

TIME = datetime(2026, 1, 1, tzinfo=UTC)


@pytest.fixture
def journal(tmp_path):
    with closing(Journal(tmp_path / "journal.sqlite")) as journal:
        journal.start("job", {}, 0, {})
        yield journal


def some_records(chance):
    points = [Point(entity="e", name="n", time=TIME, value=chance.random()) for _ in range(chance.randrange(3))]
    return Records.of(points + [Row(table="t", values={"a": chance.random()})] * chance.randrange(2))


def test_a_commit_from_memory_is_the_same_as_from_the_file(journal):
    chance, session = random.Random(1), Session()
    sink = journal.sinks.register({"out": "12345"})["out"]
    with closing(Journal(journal.path, read_only=True)) as file:
        for _ in range(60):
            commit = Commit(
                session=session,
                staged=chance.random() < 0.2,
                memory={"state": {"key": str(chance.random())}},
                messages=pack_messages([Batch(payloads=[chance.randbytes(4)], origin="a")]),
                records=some_records(chance),
                for_store=chance.random() < 0.7,
            )
            journal.commit(commit, chance.choice([{}, {sink: len(commit.records)}]))
            commit.memory["state"].clear()
            for each in STORE, sink:
                waiting = journal.next_for(each)
                assert waiting == file.next_for(each)
                if waiting and chance.random() < 0.6:
                    journal.delivered(each, waiting[-1].number)
            if chance.random() < 0.1:
                journal.drop_staged()


def test_a_commit_that_failed_is_not_read_in_place_of_the_next(journal):
    records = Records.of([Row(table="t", values={})])
    with pytest.raises(PointsmithError):
        journal.commit(Commit(records=records, for_store=True), {None: 1})
    journal.commit(Commit(author="next"))
    assert journal.next_for(STORE) == [Commit(number=1, author="next")]


def test_records_are_let_go_once_delivered_or_when_a_sink_falls_behind(journal):
    held = []
    for _ in range(5):
        commit = Commit(records=Records.of([Row(table="t", values={})]), for_store=True)
        journal.commit(commit)
        held.append(weakref.ref(commit.records))
    del commit
    assert [bool(each()) for each in held] == [False, False, False, True, True]
    journal.delivered(STORE, 5)
    assert not any(each() for each in held)

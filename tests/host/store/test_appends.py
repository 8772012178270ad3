"""Commits that share a transaction leave the store as their own transactions would."""

import random
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from pointsmith import Point, Records, Unavailable
from pointsmith.store import appends, locks, memory, records
from pointsmith.store.appends import Append
from pointsmith.store.database import Store
from pointsmith.store.pairing import Pairing
from tests.support.servers import wait_for

START = datetime(2025, 1, 1, tzinfo=UTC)
JOBS = [f"job {number}" for number in range(5)]
CONTENTS = "FROM points ORDER BY job, sequence", "FROM _pointsmith.memory ORDER BY ALL"


def paired(path):
    store = Store(path)
    with store.transaction() as connection:
        memory.save_all(connection, {job: Pairing(job, 0, False).as_changes() for job in JOBS})
    return store


def commit(job, number, chance, after=None, least=0):
    points = Records.of(
        Point(
            entity=chance.choice("ab"),
            name=chance.choice("xy"),
            time=START + timedelta(seconds=number),
            value=chance.choice([1, 2.5, True, "text", 2**70]),
            tags=chance.choice([{}, {"unit": "m"}]),
            stream=job,
            sequence=100 * number + index,
        )
        for index in range(chance.randint(least, 6))
    )
    changes = {"state": {chance.choice("pq"): chance.choice([None, str(number)])}}
    after = number - 1 if after is None else after
    return points, Append(
        job=job, points=points.points, changes=changes, after=after, pairing=Pairing(job, number, False)
    )


def together(store, group):
    """All wait behind an open transaction, and so are written as one group."""
    with ThreadPoolExecutor(len(group)) as threads:
        with store.transaction():
            results = [threads.submit(store.append, each) for each in group]
            wait_for(lambda: len(store._writer._appends) == len(group), "all to wait")
        return [result.result() for result in results]


def test_shared_transactions_equal_single_ones(tmp_path, monkeypatch):
    sizes, write = [], appends.write
    monkeypatch.setattr(
        appends, "write", lambda connection, group: sizes.append(len(group)) or write(connection, group)
    )
    chance, shared, plain = random.Random(1), paired(tmp_path / "shared.duckdb"), paired(tmp_path / "plain.duckdb")
    for number in range(1, 7):
        commits = [commit(job, number, chance) for job in JOBS]
        assert all(together(shared, [append for _, append in commits]))
        with plain.transaction() as connection:
            for points, append in commits:
                records.insert(connection, append.job, points, replace=False)
                memory.save(connection, append.job, append.changes | append.pairing.as_changes())
    assert sizes == [len(JOBS)] * 6
    assert [shared.query(sql) for sql in CONTENTS] == [plain.query(sql) for sql in CONTENTS]


def test_a_commit_that_does_not_follow_the_stores_last_is_left_out(tmp_path):
    chance, store = random.Random(1), paired(tmp_path / "store.duckdb")
    group = [commit(job, 2, chance, after, least=1)[1] for job, after in [(JOBS[0], 0), (JOBS[1], 1), ("unknown", 0)]]
    assert together(store, group) == [True, False, False]
    assert not store.append(group[0])
    assert store.query("SELECT job, count(*) FROM points GROUP BY job")[1] == [(JOBS[0], len(group[0].points))]


def test_a_failure_writes_nothing_for_any_job(tmp_path, monkeypatch):
    chance, store = random.Random(1), paired(tmp_path / "store.duckdb")
    before, group = [store.query(sql) for sql in CONTENTS], [commit(job, 1, chance)[1] for job in JOBS]
    with monkeypatch.context() as patch:
        patch.setattr(memory, "save_all", lambda connection, _: connection.execute("SELECT error('broken')"))
        assert not any(together(store, group))
    assert [store.query(sql) for sql in CONTENTS] == before
    assert all(together(store, group))


def test_a_held_store_is_unavailable(tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "READER_SECONDS", 0.05)
    store, (_, append) = paired(tmp_path / "store.duckdb"), commit(JOBS[0], 1, random.Random(1))
    with store.reading(), pytest.raises(Unavailable):
        store.append(append)
    assert store.append(append)

"""One store, shared by threads, processes and other programs."""

import resource
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import duckdb
import pytest

from pointsmith import PointsmithError, Unavailable
from pointsmith.store import files, locks, writer
from pointsmith.store.database import Store
from tests.support.servers import wait_for

NOTEBOOK = "import duckdb; held = duckdb.connect(sys.argv[1], read_only={})"
OURS = "from pointsmith.store.database import Store; held = Store(Path(sys.argv[1])).{}(); held.__enter__()"


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path / "s.duckdb")
    with store.transaction() as connection:
        connection.execute("CREATE TABLE numbers (n BIGINT)")
    return store


@pytest.fixture
def impatient(monkeypatch):
    for module in locks, writer:
        monkeypatch.setattr(module, "READER_SECONDS", 0.2)


def add(store, number=1):
    with Store(store.path).transaction() as connection:
        connection.execute("INSERT INTO numbers VALUES (?)", [number])


def numbers(path):
    with duckdb.connect(path, read_only=True) as connection:
        return [number for (number,) in connection.execute("FROM numbers ORDER BY n").fetchall()]


@contextmanager
def held_by(code, store):
    code = f"import sys; from pathlib import Path; {code}; print(flush=True); sys.stdin.read()"
    command = [sys.executable, "-c", code, store.path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline()
        yield


@pytest.mark.parametrize(
    ("holder", "cause"),
    [
        (lambda store: held_by(NOTEBOOK.format(True), store), "Another program has the store"),
        (lambda store: held_by(OURS.format("reading"), store), "A query is reading"),
        (lambda store: store.reading(), "A query is reading"),
        (lambda store: duckdb.connect(store.path), "Another program has the store"),
    ],
    ids=["a notebook", "a query in another process", "a reader in this process", "a connection in this process"],
)
def test_every_writer_is_told_who_holds_the_store(store, impatient, holder, cause):
    with holder(store), ThreadPoolExecutor(8) as pool:
        for attempt in [pool.submit(add, store) for _ in range(8)]:
            with pytest.raises(Unavailable, match=cause):
                attempt.result()
    add(store, 2)
    assert numbers(store.path) == [2]


@pytest.mark.parametrize(
    ("code", "cause"), [(NOTEBOOK.format(False), "Another program"), (OURS.format("transaction"), "a long write")]
)
def test_a_reader_gives_up_too(store, code, cause):
    with held_by(code, store), pytest.raises(Unavailable, match=cause), store.reading(patience=0.1):
        pass


def test_a_writer_that_never_ends_is_not_waited_for_endlessly(store, monkeypatch):
    for module in locks, writer:
        monkeypatch.setattr(module, "WRITER_SECONDS", 0.2)
    for holder in store.transaction(), held_by(OURS.format("transaction"), store):
        with holder, pytest.raises(Unavailable, match="a long write"):
            add(store)
    add(store, 2)
    assert numbers(store.path) == [2]


def test_a_commit_waits_for_a_timed_read_and_lets_other_readers_in_meanwhile(store, impatient, monkeypatch):
    looks, look = [], locks.Locks._has_timed_reader
    monkeypatch.setattr(locks.Locks, "_has_timed_reader", lambda self: looks.append(self) or look(self))
    with ThreadPoolExecutor(1) as pool:
        with store.reading(is_timed=True):
            attempt = pool.submit(add, store)
            wait_for(lambda: len(looks) > 1 or attempt.done(), "the end of its usual patience")
            assert store.query("FROM numbers") == (["n"], [])
        attempt.result()
    assert numbers(store.path) == [1]
    monkeypatch.setattr(locks, "WRITER_SECONDS", 0.3)
    with store.reading(is_timed=True), pytest.raises(Unavailable, match="A query is reading"):
        add(store)


def test_waiting_in_line_is_not_being_held(store, impatient):
    def slowly(number):
        with Store(store.path).transaction() as connection:
            connection.execute("INSERT INTO numbers VALUES (?)", [number])
            time.sleep(0.03)
            if number % 10 == 0:
                raise KeyError(number)

    with ThreadPoolExecutor(30) as pool:
        attempts = [pool.submit(slowly, number) for number in range(30)]
    assert [repr(each.exception()) for each in attempts if each.exception()] == [f"KeyError({n})" for n in (0, 10, 20)]
    assert numbers(store.path) == [number for number in range(30) if number % 10]


def test_readers_and_copies_get_in_between_busy_writers(store, tmp_path):
    stop = threading.Event()

    def write_pairs():
        while not stop.is_set():
            with Store(store.path).transaction() as connection:
                connection.execute("INSERT INTO numbers VALUES (1); INSERT INTO numbers VALUES (-1)")

    store.path.chmod(0o640)
    add(store, 0)
    with ThreadPoolExecutor(4) as pool:
        writers = [pool.submit(write_pairs) for _ in range(4)]
        try:
            assert store.query("SELECT sum(n)::INT FROM numbers")[1] == [(0,)]
            store.copy_to(copy := tmp_path / "backup" / "s.duckdb")
        finally:
            stop.set()
    assert not any(each.exception() for each in writers)
    assert list(copy.parent.iterdir()) == [copy] and copy.stat().st_mode & 0o777 == 0o640
    assert 0 in numbers(copy) and sum(numbers(copy)) == 0
    with pytest.raises(PointsmithError, match="which exists"):
        store.copy_to(copy)


def test_small_commits_go_to_a_private_log_until_a_checkpoint(store, monkeypatch):
    monkeypatch.setattr(writer, "_LOG_COMMITS", 3)
    store.checkpoint()
    store.path.chmod(0o600)
    log, before = files.log_of(store.path), store.path.read_bytes()
    add(store, 1)
    add(store, 2)
    assert store.path.read_bytes() == before and log.stat().st_mode & 0o777 == 0o600
    assert numbers(store.path) == [1, 2]
    add(store, 3)
    assert not log.exists()
    add(store, 4)
    store.checkpoint()
    assert not log.exists() and numbers(store.path) == [1, 2, 3, 4]


def test_jobs_that_stop_together_share_one_checkpoint(store, monkeypatch):
    made, checkpoint = [], writer.Writer._checkpoint
    monkeypatch.setattr(writer.Writer, "_checkpoint", lambda *arguments: made.append(checkpoint(*arguments)))
    add(store, 1)
    with ThreadPoolExecutor(6) as pool, store.transaction():
        calls = [pool.submit(store.checkpoint) for _ in range(5)]
        wait_for(lambda: len(store._writer._line) == 6, "all to wait")
        calls.append(pool.submit(add, store, 2))
        wait_for(lambda: len(store._writer._line) == 7, "a commit behind them")
    assert not any(call.exception() for call in calls)
    assert len(made) == 1 and not files.log_of(store.path).exists() and numbers(store.path) == [1, 2]


def test_a_full_disk_is_an_outage(store):
    """A limit on the size of files stands in for the disk."""
    add(store)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        with pytest.raises(Unavailable, match="Free some disk space"), store.transaction() as connection:
            connection.execute("INSERT INTO numbers FROM range(10000)")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    add(store, 2)
    assert numbers(store.path) == [1, 2]

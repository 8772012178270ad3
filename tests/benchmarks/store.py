"""The store by itself: bulk inserts, and `replace`."""

import random
import statistics
import time
from dataclasses import replace
from datetime import UTC, datetime

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from pointsmith import Point, Records
from pointsmith.store import memory, records
from pointsmith.store.database import Store
from tests.benchmarks.bench import Figure

START = datetime(2025, 1, 1, tzinfo=UTC)
BULK = 300_000


def points(count, first=0):
    """Fifty series, each with a noisy value every second from second `first` on."""
    chance = random.Random(first)
    fifty = Records.of(Point(entity=f"pump {n // 10}", name=f"v{n % 10}", time=START, value=0.5) for n in range(50))
    table = fifty.points.take(pa.array(n % 50 for n in range(count)))
    seconds = pa.array(first + n // 50 for n in range(count))
    for name, column in {
        "time": pc.add(table["time"], seconds.cast(pa.duration("s"))),
        "value": pa.array(round(chance.gauss(50, 5), 2) for _ in range(count)),
        "sequence": seconds,
    }.items():
        table = table.set_column(table.column_names.index(name), name, column)
    return replace(fifty, points=table)


def commit(store, batch, job="job", replace=False):
    """As a job commits: records and a position. Returns the processor time."""
    start = time.process_time()
    with store.transaction() as connection:
        records.insert(connection, job, batch, replace=replace)
        memory.save(connection, job, {"position": {"inbox": str(start)}})
    return time.process_time() - start


def new_store(bench, name, count=0):
    store = Store(bench.folder / name / "store.duckdb")
    commit(store, points(50))
    for first in range(0, count // 50, BULK // 50):
        commit(store, points(BULK, -first - BULK // 50))
    store.checkpoint()
    return store


def bulk_inserts(bench):
    store, batch = new_store(bench, "bulk"), points(BULK)
    wide = batch.points.drop_columns(["message", "group", "command", "stream", "tags"])
    with duckdb.connect(bench.folder / "bulk" / "wide.duckdb", config={"threads": 1}) as plain:
        columns = ", ".join(f"{name} {kind}" for name, kind, *_ in store.query("DESCRIBE points")[1])
        plain.execute(f"CREATE TABLE points ({columns})")
        ours, theirs = [], []
        for _ in range(10):
            ours.append(commit(store, batch))
            start = time.process_time()
            plain.register("added", wide)
            plain.execute("INSERT INTO points BY NAME SELECT 'job' AS job, '{}' AS tags, 1 AS stream, * FROM added")
            plain.execute("CHECKPOINT")
            theirs.append(time.process_time() - start)
    ratio = sum(theirs) / sum(ours)
    measured = f"{ratio:.1f} times as fast: {sum(ours) / 10 / BULK * 1e6:.2f} µs a point"
    yield Figure("Bulk inserts, against one wide table", measured, "at least 2 times", ratio >= 2)


def replacing(bench):
    costs = []
    for count in BULK, 10 * bench.count:
        store = new_store(bench, f"replace {count}", count)
        costs.append(statistics.median(commit(store, points(50, n // 2), replace=True) for n in range(30)))
    ratio = costs[1] / costs[0]
    what = f"A small commit with `replace`: {10 * bench.count:,} points stored, against {BULK:,}"
    yield Figure(what, f"{ratio:.1f} times the cost", "at most 2 times", ratio <= 2)

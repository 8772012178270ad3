"""The store by itself: what small commits write, many writers, bulk inserts, `replace` and retention. Linux only."""

import random
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from pointsmith import Point, Records
from pointsmith.store import files, memory, records
from pointsmith.store.database import Store
from tests.benchmarks.bench import Figure

START = datetime(2025, 1, 1, tzinfo=UTC)
BULK = 300_000
CLIENT = """
import duckdb, sys, time
longest, end = 0, time.monotonic() + float(sys.argv[2])
while (start := time.monotonic()) < end:
    while True:
        try:
            with duckdb.connect(sys.argv[1], read_only=True) as store:
                store.execute("SELECT max(time) FROM points").fetchall()
            break
        except duckdb.IOException:
            time.sleep(0.05)
    longest = max(longest, time.monotonic() - start)
    time.sleep(2)
print(longest)
"""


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


def own(file, field):
    lines = Path("/proc/self", file).read_text().splitlines()
    return int(next(line for line in lines if line.startswith(f"{field}:")).split()[1])


def small_commits(bench):
    store, count = new_store(bench, "small", bench.count), 600
    before = own("io", "write_bytes")
    costs = [commit(store, points(50, second)) for second in range(count)]
    each = (own("io", "write_bytes") - before) / count / 1024
    measured = f"{each:.1f} KiB, in {statistics.mean(costs) * 1000:.0f} ms of processor time"
    yield Figure("The store's writes for a commit of 50 points", measured, "at most 20 KiB", each <= 20)


def fifty_writers(bench):
    store, seconds = new_store(bench, "fifty"), 20
    batches = [points(50, second) for second in range(seconds)]

    def listen(number):
        """A writer that is behind commits all that is due at once, as delivery does."""
        own_store, first, done, delays = Store(store.path), start + number / 50, 0, []
        while done < seconds:
            time.sleep(max(0, first + done - time.monotonic()))
            due = max(done + 1, int(time.monotonic() - first) + 1)
            commit(own_store, Records.concat(batches[done:due]), f"job {number}")
            delays.append(time.monotonic() - first - done)
            done = due
        return delays

    with subprocess.Popen([sys.executable, "-c", CLIENT, store.path, str(seconds)], stdout=subprocess.PIPE) as client:
        start, processor, resident = time.monotonic(), time.process_time(), own("status", "VmRSS")
        with ThreadPoolExecutor(50) as pool:
            delay = max(map(max, pool.map(listen, range(50))))
        load = (time.process_time() - processor) / seconds
        grown, waited = (own("status", "VmRSS") - resident) / 1000, float(client.stdout.read())
    assert store.query("SELECT count(*) FROM points")[1] == [(50 + 50 * 50 * seconds,)]
    measured = f"{delay:.2f} s, using {load:.0%} of a core and {grown:.0f} MB more"
    yield Figure("Fifty writers, each once a second: the longest delay", measured, "at most 2 s", delay <= 2)
    yield Figure("Another DuckDB client's longest wait beside them", f"{waited:.2f} s", "at most 2 s", waited <= 2)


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


def retention(bench):
    store, step, kept, sizes = new_store(bench, "retention"), 400, 20, []
    for number in range(10 * kept):
        commit(store, points(50 * step, number * step))
        with store.transaction() as connection:
            records.expire(connection, "job", (int(START.timestamp()) + (number - kept) * step) * 10**6)
        sizes.append(sum(file.stat().st_size for file in (store.path, files.log_of(store.path)) if file.exists()) / 1e6)
    early, late = max(sizes[2 * kept : 4 * kept]), max(sizes[-2 * kept :])
    what = "The size on disk after ten retention periods, against four"
    yield Figure(what, f"{late:.1f} MB against {early:.1f} MB", "at most 1.2 times", late <= 1.2 * early)

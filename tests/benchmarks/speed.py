"""Throughput, against plain scripts and dlt."""

import os
from functools import partial
from pathlib import Path

import duckdb

from tests.benchmarks.bench import SCRIPTS, fingerprint, script

MAPPING = {
    "type": "mapping",
    "schema": str(SCRIPTS / "schema.json"),
    "mappings": [
        {
            "entity_field": "device",
            "time_field": "ts",
            "time_format": "milliseconds",
            "annotation_fields": ["status", "running"],
        }
    ],
}
TABLES = {"type": "tables", "tables": [{"table": "pumps"}]}
# A mapping names an array's items a.0, and can store a boolean only as text.
AS_BASELINE = r"""(
    SELECT entity, regexp_replace(name, '\.(\d+)$', '[\1]') AS name, time,
        if(name = 'running', (text = 'true')::DOUBLE, value) AS value, if(name = 'running', NULL, text) AS text
    FROM points
)"""


def _against_plain(bench, what, target, process, file=None, plain="baseline", table="points"):
    file = file or bench.workload()
    ours, theirs = partial(bench.pointsmith, file, process), partial(bench.plain, plain, file)
    return bench.race(what, target, ours, theirs, lambda: fingerprint(bench.ours, table) == fingerprint(bench.theirs))


def walk(bench):
    yield _against_plain(bench, "`walk.py` against `baseline.py`", 2.9, script("walk.py"))


def callback(bench):
    yield _against_plain(bench, "`callback.py` against `baseline.py`", 1.8, script("callback.py"))


def mapping(bench):
    yield _against_plain(bench, "A mapping against `baseline.py`", 2, MAPPING, table=AS_BASELINE)


def lorawan(bench):
    uplinks = Path(os.environ.get("POINTSMITH_SHARED", ""), "data", "lorawan_chirpstack_uplinks.jsonl")
    if not uplinks.exists():
        print("lorawan: skipped, as POINTSMITH_SHARED does not name the folder of outside data")
        return
    file = bench.folder / "lorawan.jsonl"
    file.write_bytes(uplinks.read_bytes() * max(1, round(200 * bench.count / uplinks.stat().st_size)))
    what = f"{file.stat().st_size / 1e6:.0f} MB of LoRaWAN uplinks against a plain script"
    yield _against_plain(bench, what, 2, script("lorawan.py", schema=None), file, "lorawan_baseline")


def workers(bench):
    two, one = (
        partial(bench.pointsmith, bench.workload(), script("walk.py"), "--workers", n, sinks=[]) for n in (2, 1)
    )
    yield bench.race(
        "Two workers against one, records discarded", 1.8, two, one, lambda: not fingerprint(bench.ours)[0]
    )


def dlt_points(bench):
    file = bench.workload()
    ours, theirs = partial(bench.pointsmith, file, script("walk.py")), partial(bench.plain, "with_dlt", file, "points")

    def same():
        return fingerprint(bench.ours) == fingerprint(bench.theirs, "loaded.points")

    yield bench.race("`walk.py` against dlt, the same points", 25, ours, theirs, same, rounds=1)


def dlt_rows(bench):
    def rows(store, table):
        with duckdb.connect(store, read_only=True) as database:
            row = "ts, device, running, motor__rpm, motor__amps::DOUBLE[], flow__pressure"
            return database.execute(f"SELECT count(*), sum(hash({row})) FROM {table}").fetchone()

    def same():
        return rows(bench.ours, "pumps") == rows(bench.theirs, "loaded.pumps")

    file = bench.workload()
    ours, theirs = partial(bench.pointsmith, file, TABLES), partial(bench.plain, "with_dlt", file, "rows")
    yield bench.race("`tables` against dlt, the same rows", 7, ours, theirs, same, rounds=1)

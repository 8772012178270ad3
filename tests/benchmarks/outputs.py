"""The same points into files against the store, and into PostgreSQL against a bare COPY."""

import shutil
import sys
from functools import partial

import duckdb

from tests.benchmarks.bench import fingerprint, script
from tests.benchmarks.measure import measure
from tests.support.postgres import running_postgres

WALK = script("walk.py")
COPY = """
import psycopg, sys
with psycopg.connect(sys.argv[1]) as connection, open(sys.argv[2], sys.argv[3]) as file:
    with connection.cursor().copy(sys.argv[4]) as copy:
        if file.writable():
            file.writelines(copy)
        while file.readable() and (block := file.read(2**20)):
            copy.write(block)
"""


def file_outputs(bench):
    into_store = partial(bench.pointsmith, bench.workload(), WALK)
    for name, extension, files in ("JSON Lines", "jsonl", ""), ("CSV", "csv", ""), ("Parquet", "parquet", "/*.parquet"):
        path = bench.folder / "output" / f"points.{extension}"

        def into_file(path=path):
            shutil.rmtree(path.parent, ignore_errors=True)
            return into_store(sinks=[{"type": "file", "path": str(path)}])

        def same(source=f"{path}{files}"):
            return duckdb.sql(f"SELECT count(*) FROM '{source}'").fetchall() == [fingerprint(bench.ours)[:1]]

        yield bench.race(f"`walk.py` into {name}, against the store", 0.8, into_file, into_store, same)
    shutil.rmtree(path.parent)


def postgres(bench):
    rows = bench.folder / "points.copy"
    with running_postgres() as server:

        def copy(mode, statement):
            return measure([sys.executable, "-c", COPY, server.dsn, rows, mode, statement])

        def ours():
            server.clear()
            return bench.pointsmith(bench.workload(), WALK, sinks=[{"type": "postgres", "dsn": server.dsn}])

        def bare():
            if not rows.exists():
                copy("wb", "COPY points TO STDOUT")
            server.query("CREATE TABLE bare (LIKE points INCLUDING ALL)")
            return copy("rb", "COPY bare FROM STDIN")

        def same():
            counts = server.query("SELECT (SELECT count(*) FROM points), (SELECT count(*) FROM bare)")
            return counts == [(10 * bench.count, 10 * bench.count)]

        yield bench.race("`walk.py` into PostgreSQL, against a bare COPY of its rows", 0.7, ours, bare, same, rounds=1)
    rows.unlink()

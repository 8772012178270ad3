"""The same points into files and line protocol against the store, and into PostgreSQL against a bare COPY."""

import shutil
import sys
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer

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


class _CountsLines(BaseHTTPRequestHandler):
    """Stands in for InfluxDB, which would take most of the processor time."""

    protocol_version = "HTTP/1.1"

    def do_POST(self):
        self.server.lines += self.rfile.read(int(self.headers["Content-Length"])).count(b"\n")
        self.send_response_only(204)
        self.end_headers()


def line_protocol(bench):
    into_store = partial(bench.pointsmith, bench.workload(), WALK)
    with HTTPServer(("127.0.0.1", 0), _CountsLines) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()

        def posted():
            server.lines, url = 0, f"http://127.0.0.1:{server.server_port}"
            return into_store(sinks=[{"type": "influxdb", "url": url, "database": "plant"}])

        def same():
            return server.lines == fingerprint(bench.ours)[0]

        yield bench.race("`walk.py` as line protocol, against the store", 0.8, posted, into_store, same)
        server.shutdown()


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

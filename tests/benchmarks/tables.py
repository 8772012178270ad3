"""Rows a second against dlt, and peak memory at ten times the size: python -m tests.benchmarks.tables --help.

Both load the same JSON Lines file into a new DuckDB file, with inferred columns, one row a message, and the array of
each message as one JSON column. Times include start-up.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import duckdb

WORKLOAD = Path(__file__).with_name("workload.py")
LEAST_RATIO = 5
MOST_MEMORY_GROWTH = 1.5

DLT = """
import sys
import dlt
from dlt.common import json

@dlt.resource(name="pumps", columns={"motor__amps": {"data_type": "json"}})
def pumps():
    with open(sys.argv[1], "rb") as file:
        while lines := file.readlines(2**20):
            yield [json.loadb(line) for line in lines]

store = dlt.destinations.duckdb(sys.argv[2])
pipeline = dlt.pipeline("bench", pipelines_dir=sys.argv[2] + ".state", destination=store, dataset_name="loaded")
pipeline.run(pumps(), loader_file_format=sys.argv[3])
"""


@dataclass
class Cost:
    seconds: float
    cpu_seconds: float
    peak_mib: float
    """Of the largest process."""


def measure(command, store, table, count):
    environment = os.environ | {"RUNTIME__DLTHUB_TELEMETRY": "false", "DLT_DATA_DIR": str(store.parent / "dlt")}
    start = time.perf_counter()
    process = subprocess.Popen(command, cwd=store.parent, env=environment)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode == 0, f"{command[0]} ended with status {process.returncode}"
    with duckdb.connect(store, read_only=True) as database:
        (loaded,) = database.sql(f"SELECT count(motor__rpm), count(motor__amps) FROM {table}").fetchall()
    assert loaded == (count, count), f"{loaded} of {count} rows were loaded"
    return Cost(
        seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 1024)
    )


def write_workload(folder, count):
    file = folder / f"{count}.jsonl"
    subprocess.run([sys.executable, WORKLOAD, str(count), file], check=True)
    return file


def load_with_pointsmith(file, count):
    job, store = file.with_suffix(".yaml"), file.with_suffix(".duckdb")
    process = {"type": "tables", "tables": [{"table": "pumps"}]}
    job.write_text(json.dumps({"name": "bench", "source": {"type": "file", "path": file.name}, "process": process}))
    return measure([sys.executable, "-m", "pointsmith", "run", job, "--store", store], store, "pumps", count)


def load_with_dlt(python, file, count, file_format):
    store = file.with_name(f"dlt_{file_format}.duckdb")
    return measure([python, "-c", DLT, file, store, file_format], store, "loaded.pumps", count)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=300_000, help="messages in the file that both load")
    parser.add_argument("--dlt-python", default=sys.executable, help="an interpreter that has dlt[duckdb] and pyarrow")
    options = parser.parse_args()
    count = options.count

    with tempfile.TemporaryDirectory() as folder:
        file = write_workload(Path(folder), count)
        ours = load_with_pointsmith(file, count)
        theirs = {name: load_with_dlt(options.dlt_python, file, count, name) for name in ("jsonl", "parquet")}
        large = load_with_pointsmith(write_workload(Path(folder), count * 10), count * 10)

    lines = [("pointsmith", ours, count), *((f"dlt, by {name}", cost, count) for name, cost in theirs.items())]
    for name, cost, messages in [*lines, ("pointsmith, ten times", large, count * 10)]:
        each = f"{cost.seconds / messages * 1e6:6.1f} µs a message ({cost.cpu_seconds / messages * 1e6:.1f} of CPU)"
        print(f"{name:22} {messages:>9,} rows {each}, peak {cost.peak_mib:.0f} MiB")
    ratio = min(cost.seconds for cost in theirs.values()) / ours.seconds
    growth = large.peak_mib / ours.peak_mib
    print(f"{ratio:.1f} times as fast as dlt's quicker way (target: at least {LEAST_RATIO})")
    print(f"{growth:.2f} times the memory at ten times the size (target: at most {MOST_MEMORY_GROWTH})")
    return ratio < LEAST_RATIO or growth > MOST_MEMORY_GROWTH


if __name__ == "__main__":
    sys.exit(main())

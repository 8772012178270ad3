"""Peak memory of one large array streamed through a mapping: python -m tests.benchmarks.mapping_memory --help."""

import argparse
import json
import random
import sys
import tempfile
from pathlib import Path

import duckdb

from tests.benchmarks.measure import POINTSMITH, measure
from tests.benchmarks.workload import message

MOST_MB = 500
POINTS_A_MESSAGE = 10
MAPPING = {
    "entity_field": "device",
    "time_field": "ts",
    "time_format": "milliseconds",
    "annotation_fields": ["status", "running"],
}


def write_array(file, size):
    rng, count, written = random.Random(1), 0, 0
    with file.open("w") as out:
        out.write('{"readings": [')
        while written < size:
            written += out.write(("," if count else "") + json.dumps(message(count, rng)))
            count += 1
        out.write("]}")
    return count


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    megabytes = parser.parse_args().megabytes
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        count = write_array(folder / "array.json", megabytes * 10**6)
        source = {"type": "file", "path": "array.json", "each": "/readings"}
        job = {"source": source, "process": {"type": "mapping", "mappings": [MAPPING]}}
        (folder / "job.yaml").write_text(json.dumps(job))
        cost = measure([*POINTSMITH, "run", folder, "--store", folder / "store.duckdb"])
        with duckdb.connect(folder / "store.duckdb", read_only=True) as store:
            (points,) = store.execute("select count(*) from points").fetchone()
    assert points == count * POINTS_A_MESSAGE, f"{count:,} messages gave {points:,} points"
    print(f"{megabytes} MB, {points:,} points: {cost.seconds:.0f} s, peak {cost.peak_mb:.0f} MB for all processes")
    return 0 if cost.peak_mb < MOST_MB else f"That is over {MOST_MB} MB."


if __name__ == "__main__":
    sys.exit(main())

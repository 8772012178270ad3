"""Jobs with state: the time must grow with the messages, and not with what the state holds."""

import random

import duckdb

from tests.benchmarks.bench import Figure, script

DEVICES, WINDOW = 1000, 3600


def windows(bench):
    """With the default count, the larger run fills every window and then slides it."""
    small, large = (_run(bench, count) for count in (bench.count // 2, bench.count * 5))
    ratio = large.seconds / small.seconds
    what = f"A counter and a {WINDOW:,}-item window for each of {DEVICES:,} devices, on ten times the messages"
    measured = (
        f"{ratio:.1f} times the time ({large.seconds:.1f} s against {small.seconds:.1f} s); {large.peak_mb:.0f} MB"
    )
    yield Figure(what, measured, "11 times", ratio <= 11)


def _run(bench, count):
    file, chance = bench.folder / "devices.jsonl", random.Random(1)
    with file.open("w") as out:
        out.writelines(f'{{"device":"d{n % DEVICES}","value":{chance.uniform(0, 99):.2f}}}\n' for n in range(count))
    cost = bench.pointsmith(file, script("window.py", schema=None), memory=True)
    file.unlink()
    with duckdb.connect(bench.ours, read_only=True) as store:
        counted = "SELECT sum(most) FROM (SELECT max(value) AS most FROM points WHERE name = 'count' GROUP BY entity)"
        assert store.execute(counted).fetchone() == (count,)
    return cost

"""Large inputs, many files, and start-up."""

import json
import random

from tests.benchmarks.bench import Figure, fingerprint, script
from tests.benchmarks.measure import POINTSMITH, measure, seconds
from tests.benchmarks.speed import MAPPING, TABLES
from tests.benchmarks.workload import message

POINTS_A_MESSAGE = 10
FILES = 20_000


def ten_times(bench):
    tenfold = bench.folder / "tenfold.jsonl"
    with tenfold.open("wb") as out:
        out.writelines([bench.workload().read_bytes()] * 10)
    for name, process in {"`walk.py`": script("walk.py"), "`tables`": TABLES}.items():
        small, large = (bench.pointsmith(file, process, memory=True) for file in (bench.workload(), tenfold))
        time, memory = large.seconds / small.seconds, large.peak_mb / small.peak_mb
        measured = f"{time:.1f} times the time, {memory:.2f} times the memory; {large.peak_mb:.0f} MB"
        met = time <= 11 and memory <= 1.2 and large.peak_mb < 350
        yield Figure(f"{name} on ten times the input", measured, "11 and 1.2 times; 350 MB", met)
    tenfold.unlink()


def one_array(bench):
    file, chance, count = bench.folder / "array.json", random.Random(1), 0
    with file.open("w") as out:
        size = out.write('{"readings": [')
        while size < 1000 * bench.count:
            size += out.write(("," if count else "") + json.dumps(message(count, chance)))
            count += 1
        out.write("]}")
    cost = bench.pointsmith(file, MAPPING, source={"type": "file", "path": str(file), "each": "/readings"}, memory=True)
    file.unlink()
    assert fingerprint(bench.ours)[0] == count * POINTS_A_MESSAGE
    what = f"One array of {size / 1e6:,.0f} MB through a mapping"
    yield Figure(what, f"{cost.peak_mb:.0f} MB, in {cost.seconds:.0f} s", "500 MB", cost.peak_mb < 500)


def many_files(bench):
    folder, chance = bench.folder / "files", random.Random(1)
    folder.mkdir()
    for number in range(FILES):
        (folder / f"{number:05}.json").write_text(json.dumps(message(number, chance)))
    runs = [
        [bench.pointsmith(folder, script("walk.py"), fresh=fresh) for fresh in (True, False)]
        for _ in range(bench.rounds)
    ]
    assert fingerprint(bench.ours)[0] == FILES * POINTS_A_MESSAGE
    first, second = map(seconds, zip(*runs, strict=True))
    measured = f"{first:.1f} s, and {second:.1f} s"
    yield Figure(
        f"{FILES:,} one-message files, and a second run", measured, "10 s, and 2 s", first <= 10 and second <= 2
    )


def start_up(bench):
    file = bench.workload(1)
    commands = {"--help": (0.3, []), "try": (0.5, [bench.job(file, script("walk.py")), file])}
    for name, (target, arguments) in commands.items():
        took = seconds([measure([*POINTSMITH, name, *arguments]) for _ in range(11)])
        yield Figure(f"`pointsmith {name}`", f"{took:.2f} s", f"{target} s", took <= target)

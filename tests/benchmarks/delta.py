"""A listener on Delta Lake: the cost of a commit and the size of the table must not grow with the commits."""

import statistics
import time
from datetime import UTC, datetime, timedelta

from pointsmith import Point, Records
from tests.benchmarks.bench import Figure
from tests.support.targets import DeltaPlace

PERIODS = 3
COMMITS = 300
"""In a period, which stands for the hour that a busy table keeps its log and its replaced files."""
RETENTIONS = "delta.deletedFileRetentionDuration", "delta.logRetentionDuration"


def delta_listener(bench):
    """There are no pauses between commits, so the retention is kept at the age of one period's commits."""
    place = DeltaPlace(bench.folder)
    moments, costs, spare = [], [], []
    with place.sink() as sink:
        for number in range(PERIODS * COMMITS):
            records, start = _points(number), time.process_time()
            sink.write(records)
            sink.flush()
            costs.append(time.process_time() - start)
            moments.append(time.time())
            if number >= COMMITS and number % 100 == 0:
                age = f"interval {round(moments[-1] - moments[-COMMITS])} seconds"
                place.table("points").alter.set_table_properties(dict.fromkeys(RETENTIONS, age))
                spare.append(_spare_megabytes(place))
    table = place.table("points")
    assert table.to_pyarrow_dataset().count_rows() == PERIODS * COMMITS * 10
    first, second, third = (1000 * statistics.mean(costs[n * COMMITS : (n + 1) * COMMITS]) for n in range(PERIODS))
    measured = f"{first:.0f}, {second:.0f} and {third:.0f} ms of processor time; {len(table.file_uris())} data files"
    what = f"A 10-point commit to Delta Lake, in three periods of {COMMITS} commits"
    yield Figure(what, measured, "third period within 1.2 times the second", third <= 1.2 * second)
    second, third = max(spare[: len(spare) // 2]), max(spare[len(spare) // 2 :])
    what, measured = "Its log and replaced files, in the second and third period", f"{second:.1f} and {third:.1f} MB"
    yield Figure(what, measured, "within 1.2 times", third <= 1.2 * second)


def _points(number):
    time = datetime(2025, 1, 1, tzinfo=UTC) + timedelta(seconds=number)
    origin = {"entity": "pump", "time": time, "stream": "inbox", "sequence": number}
    return Records.of(Point(name=f"m{n}", value=number / 7 + n, **origin) for n in range(10))


def _spare_megabytes(place):
    live = set(place.table("points").file_uris())
    files = (path for path in (place.folder / "lake").rglob("*") if path.is_file() and str(path) not in live)
    return sum(path.stat().st_size for path in files) / 1e6

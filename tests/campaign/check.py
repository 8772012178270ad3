"""What a round has to leave behind, worked out from what was sent and with none of Pointsmith's code."""

import json
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from tests.campaign.jobs import BAD_EVERY, MODULUS


class Row(NamedTuple):
    n: int
    id: int
    chain: int
    clock: int
    version: int


@dataclass
class Contents:
    """What one sink holds of one job."""

    rows: list[Row]
    points: list[tuple[int, int, int]]
    """Each one's count, value and time."""


def read_contents(job, query):
    """`query(job, table, sql)` asks the sink."""
    rows = query(job, f"{job}_rows", f"SELECT {', '.join(Row._fields)} FROM {job}_rows")
    points = query(job, "points", f"SELECT tags::text, value, time FROM points WHERE job = '{job}'")
    return Contents(
        sorted(Row(*row) for row in rows),
        sorted((int(json.loads(tags)["count"]), int(value), time) for tags, value, time in points),
    )


def find_faults(sent, sinks, rejected, may_repeat):
    """For one job, whose messages had the ids from 1 to `sent`. `sinks` has the contents by name, the store's first."""
    (_, store), *others = sinks.items()
    faults = []
    for name, contents in others:
        for kind in "rows", "points":
            ours, theirs = Counter(getattr(store, kind)), Counter(getattr(contents, kind))
            faults += _some(f"{kind} that {name} lacks", (ours - theirs).elements())
            faults += _some(f"{kind} that only {name} has, or has twice", (theirs - ours).elements())
    seen = Counter([*(row.id for row in store.rows), *rejected])
    faults += _some("messages lost", (each for each in range(1, sent + 1) if not seen[each]))
    faults += _some("messages doubled", (each for each, count in seen.items() if count > 1 + may_repeat[each]))
    faults += _some("good messages rejected", (each for each in rejected if each % BAD_EVERY))
    faults += _some("bad messages stored", (row.id for row in store.rows if not row.id % BAD_EVERY))
    faults += _some(
        "rows whose state does not follow from the row before",
        (
            row
            for before, row in zip([Row(0, 0, 0, 0, 0), *store.rows], store.rows, strict=False)
            if (row.n, row.chain) != (before.n + 1, (before.chain * 31 + row.id) % MODULUS)
        ),
    )
    if [(row.n, row.clock) for row in store.rows] != [point[:2] for point in store.points]:
        faults.append("the points and the rows are not from the same run of the script")
    return faults


def _some(what, found):
    found = sorted(found)
    return [f"{len(found):,} {what}, such as {found[:5]}"] if found else []

"""Puts one commit's records for one table into its version: here, or with `run --cluster` on the workers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pointsmith import PointsmithError, Records, Refusal
from pointsmith.api.cluster import Cluster, StagedFile, StagedRecords
from pointsmith.tables import (
    SERIES,
    TableSpec,
    by_replacing,
)
from pointsmith_plugins.delta.version import DataFile, NextVersion

_FEWEST_IN_A_FILE = 10_000
"""Records. More workers would only make smaller files."""


@dataclass
class Landed:
    fresh: int = 0
    """How many records the table did not have."""
    marks: dict[str, int] = field(default_factory=dict)
    refusals: list[Refusal] = field(default_factory=list)


@dataclass(frozen=True)
class Landing:
    job: str
    table: str
    spec: TableSpec | None
    """None for points, properties or events."""
    marks: dict[str, int]
    """What the table has already."""
    replaces_duplicates: bool = False

    def here(self, version: NextVersion, records: Records) -> Landed:
        part = self._part(records)
        own = replace(Records.concat([]), rows=part)  # Marks need only the streams and sequences.
        if not len(fresh := own.after(self.marks).rows):
            return Landed()
        for alike, replaces in () if self.spec else by_replacing(fresh, self.replaces_duplicates):
            series = SERIES[self.table].prepare(version, alike, self.job, deduplicate=replaces)
            if replaces and len(series):
                version.remove_duplicates(series.select(SERIES[self.table].identity))
            version.add(series)
        return Landed(len(fresh), own.marks(), self.spec.land(version, fresh) if self.spec else [])

    def on(self, cluster: Cluster, version: NextVersion, records: Records) -> Landed:
        """Runs of the records land side by side, each taking the columns to be as they are now.

        If one changes the columns, those after it are done again. So the result is that of landing them in order.
        """
        merges = self.spec.target.mode == "merge" if self.spec else self.replaces_duplicates
        runs, total = self._runs(records, 1 if merges else cluster.size), Landed()
        while runs:
            given = version.share(version.files if merges else ())
            # The first records of a new table are sure to change it.
            works = (partial(_settled, self.here, given, run) for run in (runs if given.fields else runs[:1]))
            for call in list(map(cluster.submit, works)):
                done, landed = call.result()
                if version.fields != given.fields:
                    version.written += done.written
                    continue
                _take_over(version, given.files, done)
                total.fresh += landed.fresh
                total.marks |= landed.marks
                total.refusals += landed.refusals
                del runs[0]
        return total

    def _part(self, records: Records) -> pa.Table:
        if self.spec is None:
            return getattr(records, self.table)
        ours = pc.equal(records.rows["table"], self.table)
        return records.rows if pc.all(ours).as_py() else records.rows.filter(ours)

    def _runs(self, records: Records, most: int) -> list[Records]:
        """The table's records, in order, in up to that many pieces of about one size."""
        if not isinstance(records, StagedRecords):
            part, empty = self._part(records), Records.concat([])
            count = _pieces(len(part), most)
            bounds = [len(part) * at // count for at in range(count + 1)]
            # `take` copies, where a slice would pickle with all of its table.
            pieces = (part.take(pa.arange(start, stop)) for start, stop in pairwise(bounds))
            return [replace(empty, **{"rows" if self.spec else self.table: piece}) for piece in pieces]
        counts = [
            file.rows.get(self.table, 0) if self.spec else file.counts[list(SERIES).index(self.table)]
            for file in records.files
        ]
        total, before = sum(counts), 0
        runs: list[list[StagedFile]] = [[] for _ in range(_pieces(total, most))]
        for file, count in zip(records.files, counts, strict=True):
            if count:
                runs[(before + count // 2) * len(runs) // total].append(file)
            before += count
        return [records.only(run) for run in runs if run]


def _pieces(records: int, most: int) -> int:
    return max(min(most, records // _FEWEST_IN_A_FILE), 1)


def rewrite_on(cluster: Cluster, version: NextVersion, files: Sequence[DataFile]) -> None:
    """As `version.rewrite`, with a call for each file."""
    calls = [cluster.submit(partial(_settled, _rewrite_all, version.share([file]))) for file in files]
    for file, call in zip(files, calls, strict=True):
        _take_over(version, [file], call.result()[0])


def _rewrite_all(version: NextVersion) -> None:
    version.rewrite(version.files)


def _settled(change: Callable[..., Any], version: NextVersion, *arguments: Any) -> tuple[NextVersion, Any]:
    """Runs on the cluster. The version that comes back holds no row."""
    with version.folder.explained():
        result = change(version, *arguments)
        version.settle()
    return version, result


def _take_over(version: NextVersion, given: Sequence[DataFile], done: NextVersion) -> None:
    if not all(map(version.folder.exists, done.written[:1])):
        raise PointsmithError(
            f"A worker of the cluster wrote to a {version.folder.uri} that this machine does not see. Put the Delta "
            "tables in object storage, or on a disk that every machine has at the same path."
        )
    version.take_over(given, done)

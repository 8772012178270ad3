"""Puts one commit's records for one table into its draft: here, or with `run --cluster` where the records are."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pointsmith import PointsmithError, Records, Refusal
from pointsmith.api.cluster import Cluster, HeldPart, HeldRecords
from pointsmith.tables.landing import TableSpec, land
from pointsmith.tables.series import IDENTITY, SERIES, last_of_each, series_columns
from pointsmith_plugins.delta.draft import DataFile, Draft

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
    plan: TableSpec | None
    """None for points, properties or events."""
    marks: dict[str, int]
    """What the table has already."""
    replaces_duplicates: bool = False

    def here(self, draft: Draft, records: Records) -> Landed:
        part = self._part(records)
        own = replace(Records.concat([]), rows=part)  # Marks need only the streams and sequences.
        if not len(fresh := own.after(self.marks).rows):
            return Landed()
        if self.plan is None:
            series = series_columns(draft, self.table, fresh, self.job)
            if self.replaces_duplicates:
                series = last_of_each(self.table, series)
                draft.remove_duplicates(series.select(IDENTITY[self.table]))
            draft.add(series)
        return Landed(len(fresh), own.marks(), land(draft, self.plan, fresh) if self.plan else [])

    def on(self, cluster: Cluster, draft: Draft, records: HeldRecords) -> Landed:
        """Runs of the records land side by side, each taking the columns to be as they are now.

        If one changes the columns, those after it are done again. So the result is that of landing them in order.
        """
        merges = self.plan.target.mode == "merge" if self.plan else self.replaces_duplicates
        runs, total = self._runs(records.parts, 1 if merges else cluster.size), Landed()
        while runs:
            given = draft.share(draft.files if merges else ())
            work = partial(_settled, self.here, given)
            # The first records of a new table are sure to change it.
            for call in [run.submit(cluster, work) for run in (runs if given.fields else runs[:1])]:
                done, landed = call.get()
                if draft.fields != given.fields:
                    draft.written += done.written
                    continue
                _take_over(draft, given.files, done)
                total.fresh += landed.fresh
                total.marks |= landed.marks
                total.refusals += landed.refusals
                del runs[0]
        return total

    def _part(self, records: Records) -> pa.Table:
        if self.plan is None:
            return getattr(records, self.table)
        ours = pc.equal(records.rows["table"], self.table)
        return records.rows if pc.all(ours).as_py() else records.rows.filter(ours)

    def _runs(self, parts: Sequence[HeldPart], most: int) -> list[HeldRecords]:
        counts = [
            part.rows.get(self.table, 0) if self.plan else part.counts[list(SERIES).index(self.table)] for part in parts
        ]
        total, before = sum(counts), 0
        runs: list[list[HeldPart]] = [[] for _ in range(max(min(most, total // _FEWEST_IN_A_FILE), 1))]
        for part, count in zip(parts, counts, strict=True):
            if count:
                runs[(before + count // 2) * len(runs) // total].append(part)
            before += count
        return [HeldRecords(run) for run in runs if run]


def rewrite_on(cluster: Cluster, draft: Draft, files: Sequence[DataFile]) -> None:
    """As `draft.rewrite`, with a call for each file."""
    calls = [cluster.submit(partial(_settled, _rewrite_all, draft.share([file]))) for file in files]
    for file, call in zip(files, calls, strict=True):
        _take_over(draft, [file], call.get()[0])


def _rewrite_all(draft: Draft) -> None:
    draft.rewrite(draft.files)


def _settled(change: Callable[..., Any], draft: Draft, *arguments: Any) -> tuple[Draft, Any]:
    """Runs on the cluster. The draft that comes back holds no row."""
    with draft.folder.explained():
        result = change(draft, *arguments)
        draft.settle()
    return draft, result


def _take_over(draft: Draft, given: Sequence[DataFile], done: Draft) -> None:
    if not all(map(draft.folder.exists, done.written[:1])):
        raise PointsmithError(
            f"A worker of the cluster wrote to a {draft.folder.uri} that this machine does not see. Put the Delta "
            "tables in object storage, or on a disk that every machine has at the same path."
        )
    draft.take_over(given, done)

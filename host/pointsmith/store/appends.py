"""The usual commit of a listener only adds points. Those of many jobs share one transaction, and its statements.

A small commit's cost is nearly all in planning its statements and syncing the log, so fifty together cost little more
than a few.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyarrow as pa

from pointsmith.journal.memory import Changes
from pointsmith.store import memory, records
from pointsmith.store.pairing import Pairing

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


@dataclass(frozen=True, kw_only=True, eq=False)
class Append:
    job: str
    points: pa.Table
    changes: Changes
    after: int
    """The number of the last commit that the store must have. With any other, nothing is written."""
    pairing: Pairing
    """As it is afterwards."""


def write(connection: "DuckDBPyConnection", appends: Sequence[Append]) -> list[Append]:
    """Of different jobs. Returns those that were written."""
    found = {job: (pairing.journal, pairing.commit) for job, pairing in Pairing.load_all(connection).items()}
    fitting = [each for each in appends if found.get(each.job) == (each.pairing.journal, each.after)]
    records.append_points(connection, {each.job: each.points for each in fitting if len(each.points)})
    memory.save_all(connection, {each.job: each.changes | each.pairing.as_changes() for each in fitting})
    return fitting

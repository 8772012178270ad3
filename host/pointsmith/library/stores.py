"""Finds the store that a call means, and reads it."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pointsmith.library.errors import own_errors
from pointsmith.store.database import Store

if TYPE_CHECKING:
    import pyarrow as pa

DEFAULT_STORE = Path("pointsmith.duckdb")
"""The file name of a store that nobody has named."""
StorePath = str | os.PathLike[str] | None


def find_store(named: StorePath) -> Store:
    return Store(Path(named or os.environ.get("POINTSMITH_STORE") or DEFAULT_STORE))


@own_errors
def query(sql: str, parameters: Sequence[Any] = (), *, store: StorePath = None) -> "pa.Table":
    """Reads the store with DuckDB's SQL, also beside a running job. `parameters` fill the `?` marks."""
    return find_store(store).query_table(sql, parameters)


@own_errors
def last_runs(*, store: StorePath = None) -> dict[str, dict[str, Any]]:
    """Each job's last finished run, by the job's name: `ended`, `status` and the fields of its summary."""
    sql = "SELECT job, value FROM _pointsmith.memory WHERE kind = 'job' AND key = 'last_run'"
    return {job: json.loads(run) for job, run in find_store(store).query(sql)[1]}

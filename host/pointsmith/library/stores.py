"""Finds the store that a call means, reads it and copies it."""

import json
import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pointsmith.engine.backup import Backup, back_up
from pointsmith.journal.database import journal_path
from pointsmith.library.errors import own_errors
from pointsmith.store.database import Store

if TYPE_CHECKING:
    import pyarrow as pa

    from pointsmith.jobs.loader import JobReference

DEFAULT_STORE = Path("pointsmith.duckdb")
"""The file name of a store that nobody has named."""
StorePath = str | os.PathLike[str] | None


def find_store(named: StorePath, jobs: Collection[str] | None = None, near: "JobReference" = ".") -> Store:
    """The named store, or the current folder's, or the nearest at or above `near` that knows one of the `jobs`.

    With no `jobs`, any store will do. If none is found, it is a new one in the current folder.
    """
    named = named or os.environ.get("POINTSMITH_STORE")
    store = Store(Path(named or DEFAULT_STORE))
    if named or store.exists:
        return store
    start = Path(os.path.abspath("." if isinstance(near, Mapping) else near))
    found = (Store(folder / DEFAULT_STORE) for folder in (start, *start.parents))
    return next((each for each in found if each.exists and (jobs is None or _knows(each, jobs))), store)


def _knows(store: Store, jobs: Collection[str]) -> bool:
    """Another program may hold the store, so it is opened only if no journal tells."""
    if any(journal_path(store.path, job).exists() for job in jobs):
        return True
    sql = "SELECT 1 FROM _pointsmith.memory WHERE list_contains(?::VARCHAR[], job) LIMIT 1"
    return bool(store.query(sql, [list(jobs)])[1])


@own_errors
def query(sql: str, parameters: Sequence[Any] = (), *, store: StorePath = None) -> "pa.Table":
    """Reads the store with DuckDB's SQL, also beside a running job. `parameters` fill the `?` marks."""
    return find_store(store).query_table(sql, parameters)


@own_errors
def backup(folder: str | os.PathLike[str], *, store: StorePath = None) -> Backup:
    """Copies the store and its journals to a new folder, also beside running jobs. The copy is a store to run on."""
    return back_up(find_store(store), Path(folder))


@own_errors
def last_runs(*, store: StorePath = None) -> dict[str, dict[str, Any]]:
    """Each job's last finished run, by the job's name: `ended`, `status` and the fields of its summary."""
    sql = "SELECT job, value FROM _pointsmith.memory WHERE kind = 'job' AND key = 'last_run'"
    return {job: json.loads(run) for job, run in find_store(store).query(sql)[1]}

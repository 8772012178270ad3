"""The table of series: it gives each job, entity, name, tags and type a number, which is all that a reading stores.

Two rows may name the same series. That lets a look-up stop at the newest rows, however many unique tags came before.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import pyarrow as pa

from pointsmith.records import series
from pointsmith.store.arrow import register

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_KEY = ("entity", "name", "tags", "type")
_SEARCHED = 250_000
"""How many of the newest series a look-up reads, or ten for each one that it seeks if that is more."""
_FEW, _MOST_HINTS = 200, 50_000

_Key = tuple[str, ...]
_hints: dict[_Key, int] = {}
"""The id that each series last had, for small commits, where a search would take most of the time.

A hint is checked against the table each time, so a deletion, a rollback or another store makes it a miss and no more.
"""


def ids(connection: "DuckDBPyConnection", table: str, by_job: Mapping[str, pa.Table]) -> list[pa.Array]:
    """For each job, the series of each of its points. Those that are new are added to `table`."""
    distinct = {job: _distinct(points) for job, points in by_job.items()}
    keys = {job: _keys(job, wanted) for job, (wanted, _) in distinct.items() if len(wanted) <= _FEW}
    stored = _stored(connection, table, {_hints.get(key, 0) for own in keys.values() for key in own} - {0})
    found = []
    for job, (wanted, places) in distinct.items():
        if job in keys and all(key in stored for key in keys[job]):
            numbers = [stored[key] for key in keys[job]]
        else:
            numbers = _find_or_add(connection, table, job, wanted)
            if len(_hints) > _MOST_HINTS:
                _hints.clear()
            _hints.update(zip(keys.get(job, ()), numbers, strict=False))
        found.append(pa.array(numbers, pa.int64()).take(places))
    return found


def _keys(job: str, wanted: pa.Table) -> list[_Key]:
    return [(job, *key) for key in zip(*(column.to_pylist() for column in wanted.columns), strict=True)]


def _stored(connection: "DuckDBPyConnection", table: str, numbers: set[int]) -> dict[_Key, int]:
    """The series that have these ids now."""
    if not numbers:
        return {}
    low, high = min(numbers), max(numbers)
    # A long list takes longer to plan than a few spare rows take to read.
    is_dense = high - low < 3 * len(numbers)
    among = f"BETWEEN {low} AND {high}" if is_dense else f"IN ({', '.join(map(str, numbers))})"
    found = connection.execute(f"SELECT id, job, {', '.join(_KEY)} FROM {table} WHERE id {among}")
    return {row[1:]: row[0] for row in found.fetchall()}


def _find_or_add(connection: "DuckDBPyConnection", table: str, job: str, wanted: pa.Table) -> list[int]:
    register(connection, "wanted", wanted.append_column("place", pa.array(range(len(wanted)), pa.int64())))
    last = last_id(connection, table)
    found = connection.execute(
        f"SELECT w.place, s.id FROM {table} s JOIN wanted w "
        "ON s.entity = w.entity AND s.name = w.name AND s.tags::VARCHAR = w.tags AND s.type::VARCHAR = w.type "
        f"WHERE s.job = ? AND s.id > {last - max(_SEARCHED, 10 * len(wanted))}",
        [job],
    )
    known = dict(found.fetchall())
    if new := [place for place in range(len(wanted)) if place not in known]:
        numbers = range(last + 1, last + 1 + len(new))
        known.update(zip(new, numbers, strict=True))
        register(connection, "new_series", wanted.take(new).append_column("id", pa.array(numbers, pa.int64())))
        connection.execute(f"INSERT INTO {table} BY NAME SELECT ? AS job, * FROM new_series", [job])
    return list(map(known.__getitem__, range(len(wanted))))


def last_id(connection: "DuckDBPyConnection", table: str) -> int:
    [(last,)] = connection.execute(f"SELECT max(id) FROM {table}").fetchall()
    return int(last or 0)


def _distinct(points: pa.Table) -> tuple[pa.Table, pa.Array]:
    """The series that the points have, and each point's place among them."""
    columns = [points[name].combine_chunks() for name in _KEY]
    places, firsts = series.distinct(columns)
    return pa.table([column.take(firsts).dictionary_decode() for column in columns], names=_KEY), places

"""A job's rejects, grouped by reason and a page at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pointsmith.journal.rejects import Rejected
from pointsmith.library.browsing.reader import StoreReader
from pointsmith.store import rejects

_PARTICULARS = (
    (r"""( breaks the rule '\w+')(: "[^"]*" is a required property)?.*""", r"\1\2"),
    (r"(KeyError: .*?\.) It has .*", r"\1"),
    (r"the byte 0x\w+", "a byte"),
    (r"^line \d+, column \d+: ", ""),
    (r""" near ['"].*""", ""),
    (r"""(ValueError: [^'"]*)['"].*['"]""", r"\1…"),
    (r"(\.py, line |UTF-|latin-)(\d)", r"\1_\2"),  # The next pattern spares a script's line, and an encoding.
    (r"\b\d+(\.\d+)?\b", "#"),
    (r"(\.py, line |UTF-|latin-)_", r"\1"),
)
"""What differs between two messages that fail for one reason, and what takes its place."""
_OUTLINE = "split_part(reason, chr(10), 1) || chr(10) || origin"
_ALL = "reason || chr(10) || origin || chr(10) || coalesce(try(decode(raw)), raw::VARCHAR)"


@dataclass(frozen=True)
class RejectFilter:
    """Which of a job's rejects to read."""

    job: str
    group: str = ""
    """A `RejectGroup`'s key."""
    search: str = ""
    """Text in the origin or in the reason's first line, in any case."""
    searches_all: bool = False
    """Whether the rest of the reason, which may quote a script, and the message itself are searched too."""


@dataclass(frozen=True)
class RejectGroup:
    """The rejects whose reasons differ only in their messages' values."""

    key: str
    stage: str
    reason: str
    count: int
    latest: int
    """In microseconds since 1970."""


def count_rejects(reader: StoreReader) -> dict[str, int]:
    """For every job that the store knows, by its name."""
    sql = """
        SELECT job, count(id) FROM (SELECT DISTINCT job FROM _pointsmith.memory) FULL JOIN rejects USING (job)
        GROUP BY job HAVING NOT contains(job, chr(10))
    """  # A refresh that is under way keeps its own under a name with a line break.
    return dict(reader.rows(sql))


def reject_groups(reader: StoreReader, chosen: RejectFilter, *, most: int) -> list[RejectGroup]:
    """The largest groups."""
    source, parameters = _matching(chosen, with_groups=True)
    sql = f"SELECT key, stage, kind, count(*) AS n, epoch_us(max(time)) FROM {source} GROUP BY ALL ORDER BY n DESC, key"
    return [RejectGroup(*row) for row in reader.rows(f"{sql} LIMIT {most}", parameters)]


def reject_page(
    reader: StoreReader, chosen: RejectFilter, *, most: int, skip: int = 0
) -> tuple[list[dict[str, Any]], int]:
    """The `id`, `time` in microseconds, `origin`, `stage` and `reason` of each, newest first, and how many match."""
    source, parameters = _matching(chosen)
    sql = f"SELECT id, epoch_us(time) AS time, origin, stage, reason FROM {source} ORDER BY id DESC"
    [(total,)] = reader.rows(f"SELECT count(*) FROM {source}", parameters)
    return reader.table(f"{sql} LIMIT {most} OFFSET {skip}", parameters).to_pylist(), total


def reject_ids(reader: StoreReader, chosen: RejectFilter) -> list[int]:
    """Of all that match, the oldest first."""
    source, parameters = _matching(chosen)
    return [number for (number,) in reader.rows(f"SELECT id FROM {source} ORDER BY id", parameters)]


def fetch_rejects(reader: StoreReader, job: str, ids: Sequence[int], *, most_bytes: int) -> list[Rejected]:
    """In full: the first of them, and as many more as fit in `most_bytes`. Those that are gone are left out."""
    fitting = reader.rows(
        "SELECT id FROM rejects WHERE job = $job AND id IN (SELECT unnest($ids::BIGINT[])) "
        "QUALIFY sum(octet_length(raw)) OVER (ORDER BY id) <= $most_bytes OR id = min(id) OVER ()",
        {"job": job, "ids": list(ids), "most_bytes": most_bytes},
    )
    return rejects.fetch(reader.connection, job, [number for (number,) in fitting])


def _matching(chosen: RejectFilter, *, with_groups: bool = False) -> tuple[str, dict[str, Any]]:
    """A table of the rejects that match, and its parameters. With groups, it has each one's `key` and `kind`."""
    where, parameters = "job = $job", {"job": chosen.job}
    if chosen.search:
        where += f" AND contains(lower({_ALL if chosen.searches_all else _OUTLINE}), lower($search))"
        parameters["search"] = chosen.search
    found = f"(SELECT id, time, origin, stage, reason FROM rejects WHERE {where})"
    if not (with_groups or chosen.group):
        return found, parameters
    kind = "split_part(reason, chr(10), 1)"
    for number, (pattern, replacement) in enumerate(_PARTICULARS):
        kind = f"regexp_replace({kind}, $pattern{number}, $with{number}, 'g')"
        parameters |= {f"pattern{number}": pattern, f"with{number}": replacement}
    source = f"""(
        WITH found AS {found}, kinds AS MATERIALIZED (
            SELECT *, {kind} AS kind FROM (SELECT DISTINCT stage, reason FROM found)
        )
        SELECT *, left(md5(stage || kind), 10) AS key FROM found JOIN kinds USING (stage, reason)
        WHERE $key IN ('', key)
    )"""
    return source, parameters | {"key": chosen.group}

"""What a job has processed, so that `diff` and `--reprocess` can run it again.

History is a row of periods, which leave it whole, oldest first. A period has the state that it began with, extents
that list its messages, and perhaps blocks that hold them.
"""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass, field, replace
from operator import attrgetter
from typing import Any

from pointsmith.api.message import Batch
from pointsmith.journal import frames
from pointsmith.journal.blocks import merge_blocks, unpack_block
from pointsmith.journal.database import Database
from pointsmith.journal.memory import Memory

UNKNOWN_PAST = 2**63 - 1
"""The `start` of an empty history, of a job that has had messages."""

_BLOCK_BYTES, _BLOCK_ENTRIES = 2**18, 1000
_MANY = 10


@dataclass(kw_only=True)
class Period:
    id: int | None = None
    started: int
    until: int
    """No commit joins it after this time."""
    revision: str
    """The one that it began with."""
    keeps_messages: bool
    next_sequence: int
    """Where the journal's own stream stood at its start."""
    staged: bool = False
    """Whether it is of a full load or refresh, and so counts only once that is swapped in."""
    changes_state: bool = False
    snapshot_size: int | None = None
    """None if the state that it began with was not saved."""


@dataclass(kw_only=True)
class Extent:
    """Messages that follow each other in one stream, and that one revision of the job processed."""

    id: int | None = None
    period: int | None = None
    stream: str
    first: int
    last: int
    count: int
    earliest: int
    latest: int
    """Of their arrival times."""
    clocked: bool
    """Whether those times are a microsecond apart, and known only from here, since their source gives none."""
    revision: str

    def takes(self, later: "Extent") -> bool:
        """Grows by the later messages of its stream, if one extent can stand for both."""
        is_alike = (self.period, self.revision) == (later.period, later.revision) and self.last < later.first
        if not is_alike or self.clocked or later.clocked:
            return False
        self.last, self.count = later.last, self.count + later.count
        self.earliest, self.latest = min(self.earliest, later.earliest), max(self.latest, later.latest)
        return True


@dataclass(kw_only=True)
class Addition:
    """What one commit adds."""

    period: Period
    """One with no id is new."""
    snapshot: bytes | None = None
    files: bytes | None = None
    """Of the period's revision."""
    extents: list[Extent] = field(default_factory=list)
    block: tuple[bytes, int] | None = None
    """From `pack_block`."""
    changes_state: bool = False


@dataclass(kw_only=True)
class Rewrite:
    """What `--reprocess` changes."""

    revision: str
    files: bytes
    removed: list[int] = field(default_factory=list)
    """The ids of extents."""
    added: list[Extent] = field(default_factory=list)
    snapshots: dict[int, bytes | None] = field(default_factory=dict)
    """By period."""
    changed_state: list[int] = field(default_factory=list)
    """The periods that it ran with state."""


_PERIOD = "id, started, until, revision, keeps_messages, next_sequence, staged, changes_state"
_SNAPSHOT_SIZE = "(SELECT length(state) FROM snapshots WHERE period = periods.id)"


def pack_state(state: Memory) -> bytes:
    return frames.join([frames.compress(json.dumps(state).encode(), "zstd")])


class History:
    def __init__(self, database: Database) -> None:
        self._database = database

    @property
    def start(self) -> int:
        """It has every message that arrived from this time on."""
        return self._database.value("SELECT value FROM facts WHERE name = 'history_start'") or 0

    def periods(self, *, staged: bool = False, newest: int = -1) -> list[Period]:
        """Oldest first."""
        select = f"SELECT {_PERIOD}, {_SNAPSHOT_SIZE} FROM periods WHERE staged = ? ORDER BY id DESC LIMIT ?"
        rows = reversed(self._database.query(select, staged, newest))
        return [Period(**dict(zip(Period.__annotations__, row, strict=True))) for row in rows]

    def extents(self) -> list[Extent]:
        """By period, and within a stream by sequence."""
        select = (
            "SELECT * FROM extents WHERE period IN (SELECT id FROM periods WHERE NOT staged) ORDER BY period, first"
        )
        return list(map(_extent, self._database.query(select)))

    def state(self, period: Period) -> Memory | None:
        blob = self._database.value("SELECT state FROM snapshots WHERE period = ?", period.id)
        with self._database.explained():
            state: Memory | None = blob and json.loads(frames.decompress(frames.split(blob)[0], "zstd"))
        return state

    def files(self, revision: str) -> bytes | None:
        files: bytes | None = self._database.value("SELECT files FROM revisions WHERE id = ?", revision)
        return files

    def messages(self, period: Period) -> Iterator[tuple[Batch, int | None]]:
        """As `unpack_block` gives them. A block's id is its last entry's, so a merge meanwhile does no harm."""
        select = "SELECT id, entries, body FROM blocks WHERE period = ? AND id > ? ORDER BY id LIMIT 1"
        done = 0
        while found := self._database.query(select, period.id, done):
            [(last, entries, body)] = found
            with self._database.explained():
                yield from unpack_block(body, skip=done - (last - entries))
            done = last

    def newest(self) -> Iterator[Batch]:
        """The messages that it keeps, newest batch first. Blocks that are merged meanwhile may be missed."""
        select = "SELECT id, body FROM blocks WHERE id < ? ORDER BY id DESC LIMIT 1"
        before = 2**63 - 1
        while found := self._database.query(select, before):
            [(before, body)] = found
            with self._database.explained():
                yield from reversed([batch for batch, _ in unpack_block(body, skip=0)])

    def sizes(self) -> dict[int, int]:
        """About how many bytes each period takes."""
        select = """SELECT period, sum(size) FROM (
            SELECT period, length(state) AS size FROM snapshots UNION ALL SELECT period, length(body) FROM blocks
            UNION ALL SELECT period, 2 * length(stream) + 100 FROM extents
        ) GROUP BY period"""
        return defaultdict(int, self._database.query(select))

    def latest(self, stream: str, *, staged: bool) -> Extent | None:
        select = "SELECT extents.* FROM extents JOIN periods ON periods.id = period WHERE stream = ? AND staged = ?"
        return next(map(_extent, self._database.query(f"{select} ORDER BY first DESC LIMIT 1", stream, staged)), None)

    def add(self, connection: sqlite3.Connection, addition: Addition) -> int:
        """Returns the period's id."""
        period = addition.period.id
        if not self._database.value("SELECT 1 FROM periods WHERE id = ?", period):  # It may have been dropped for room.
            period = self._begin(connection, addition)
        assert period
        if addition.changes_state:
            connection.execute("UPDATE periods SET changes_state = 1 WHERE id = ? AND NOT changes_state", [period])
        for extent in addition.extents:
            extent.period = period
        self._add_extents(connection, addition.extents, staged=addition.period.staged)
        if addition.block:
            body, size = addition.block
            connection.execute("INSERT INTO blocks VALUES (NULL, ?, 1, ?, ?)", [period, size, body])
            self._merge(connection, period, anyway=False)
        return period

    def rewrite(self, connection: sqlite3.Connection, rewrite: Rewrite) -> None:
        connection.execute("INSERT OR IGNORE INTO revisions VALUES (?, ?)", [rewrite.revision, rewrite.files])
        connection.executemany("DELETE FROM extents WHERE id = ?", zip(rewrite.removed))
        present = {period for (period,) in connection.execute("SELECT id FROM periods")}
        for extent in rewrite.added:
            if extent.period in present:
                _insert(connection, extent)
        connection.executemany("DELETE FROM snapshots WHERE period = ?", zip(rewrite.snapshots))
        saved = [(period, state) for period, state in rewrite.snapshots.items() if state and period in present]
        connection.executemany("INSERT INTO snapshots VALUES (?, ?)", saved)
        connection.executemany("UPDATE periods SET changes_state = 1 WHERE id = ?", zip(rewrite.changed_state))
        # The next commit begins a period, with the new state.
        connection.execute("UPDATE periods SET revision = '' WHERE id = (SELECT max(id) FROM periods)")

    def swap(self, connection: sqlite3.Connection, *, is_refresh: bool) -> None:
        """After a refresh or a full load, its staged periods are all that the job has processed."""
        if is_refresh or self.periods(staged=True, newest=1):
            _delete(connection, "NOT staged")
            connection.execute("UPDATE periods SET staged = 0")
            _set_start(connection, 0)

    def drop_staged(self) -> None:
        if self.periods(staged=True, newest=1):
            with self._database.writing() as connection:
                _delete(connection, "staged")

    def drop_through(self, period: int) -> None:
        with self._database.writing() as connection:
            is_dropped = f"id <= {period:d} AND NOT staged"
            latest = f"SELECT max(latest) FROM extents WHERE period IN (SELECT id FROM periods WHERE {is_dropped})"
            _set_start(connection, max(self.start, (self._database.value(latest) or -1) + 1))
            _delete(connection, f"id <= {period:d}")

    def drop_oldest(self) -> bool:
        """False if it is empty."""
        if period := self._database.value("SELECT min(id) FROM periods"):
            self.drop_through(period)
        return bool(period)

    def drop_snapshots(self, periods: Iterable[int | None]) -> None:
        if rows := list(zip(periods)):
            with self._database.writing() as connection:
                connection.executemany("DELETE FROM snapshots WHERE period = ?", rows)

    def clear(self, connection: sqlite3.Connection, *, had_messages: bool) -> None:
        _delete(connection, "true")
        _set_start(connection, UNKNOWN_PAST if had_messages else 0)

    def _add_extents(self, connection: sqlite3.Connection, extents: list[Extent], *, staged: bool) -> None:
        streams = [extent.stream for extent in extents]
        known = "SELECT 1 FROM extents WHERE stream IN (SELECT value FROM json_each(?)) LIMIT 1"
        if len(set(streams)) == len(streams) > _MANY and not self._database.value(known, json.dumps(streams)):
            _insert(connection, *extents)  # Each is a new file.
        else:
            for extent in extents:
                self._extend(connection, extent, staged=staged)

    def _extend(self, connection: sqlite3.Connection, extent: Extent, *, staged: bool) -> None:
        # A message comes a second time if it could not be read before, as from a file that was repaired.
        while (latest := self.latest(extent.stream, staged=staged)) and latest.last >= extent.first:
            connection.execute("DELETE FROM extents WHERE id = ?", [latest.id])
            if latest.first < extent.first:
                count = max(latest.count - (latest.last + 1 - extent.first), 0)
                _insert(connection, replace(latest, last=extent.first - 1, count=count))
        if latest and latest.takes(extent):
            update = "UPDATE extents SET last = :last, count = :count, earliest = :earliest, latest = :latest"
            connection.execute(f"{update} WHERE id = :id", vars(latest))
        else:
            _insert(connection, extent)

    def _begin(self, connection: sqlite3.Connection, addition: Addition) -> int | None:
        period = addition.period
        if earlier := self._database.value("SELECT max(id) FROM periods"):
            self._merge(connection, earlier, anyway=True)
        if self.start == UNKNOWN_PAST and not period.staged:
            _set_start(connection, min((extent.earliest for extent in addition.extents), default=period.started))
        connection.execute("INSERT OR IGNORE INTO revisions VALUES (?, ?)", [period.revision, addition.files])
        insert = f"INSERT INTO periods ({_PERIOD}) VALUES (NULL, ?, ?, ?, ?, ?, ?, 0)"
        added = connection.execute(insert, astuple(period)[1:7]).lastrowid
        if addition.snapshot:
            connection.execute("INSERT INTO snapshots VALUES (?, ?)", [added, addition.snapshot])
        return added

    def _merge(self, connection: sqlite3.Connection, period: int, *, anyway: bool) -> None:
        is_whole = f"(entries > 1 OR size >= {_BLOCK_BYTES})"
        whole = f"SELECT id FROM blocks WHERE period = ?1 AND {is_whole} ORDER BY id DESC LIMIT 1"
        loose = f"FROM blocks WHERE period = ?1 AND id > coalesce(({whole}), 0)"
        [(count, size, last)] = self._database.query(f"SELECT count(*), sum(size), max(id) {loose}", period)
        if count > 1 and (anyway or count >= _BLOCK_ENTRIES or size >= _BLOCK_BYTES):
            body = merge_blocks(body for (body,) in self._database.query(f"SELECT body {loose} ORDER BY id", period))
            connection.execute(f"DELETE {loose}", [period])
            connection.execute("INSERT INTO blocks VALUES (?, ?, ?, ?, ?)", [last, period, count, size, body])


def _extent(row: Sequence[Any]) -> Extent:
    return Extent(**dict(zip(Extent.__annotations__, row, strict=True)))


def _insert(connection: sqlite3.Connection, *extents: Extent) -> None:
    _, *names = Extent.__annotations__
    insert = f"INSERT INTO extents VALUES (NULL, {', '.join('?' * len(names))})"
    connection.executemany(insert, map(attrgetter(*names), extents))


def _set_start(connection: sqlite3.Connection, time: int) -> None:
    connection.execute("INSERT OR REPLACE INTO facts VALUES ('history_start', ?)", [time])


def _delete(connection: sqlite3.Connection, condition: str) -> None:
    for table in "snapshots", "extents", "blocks":
        connection.execute(f"DELETE FROM {table} WHERE period IN (SELECT id FROM periods WHERE {condition})")
    connection.execute(f"DELETE FROM periods WHERE {condition}")
    connection.execute(
        "DELETE FROM revisions WHERE id NOT IN (SELECT revision FROM periods UNION SELECT revision FROM extents)"
    )

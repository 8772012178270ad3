"""A commit is written here once, which decides it. It is read from here for each sink, and goes when all have it."""

import json
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pointsmith.api.message import Batch
from pointsmith.base.times import clock
from pointsmith.journal import memory
from pointsmith.journal.bodies import Bodies
from pointsmith.journal.commits import Commit, PackedCommit, new_id, unpack_commit
from pointsmith.journal.database import Database
from pointsmith.journal.history import History
from pointsmith.journal.inbox import Inbox
from pointsmith.journal.memory import Changes, Memory
from pointsmith.journal.parts import Parts
from pointsmith.journal.sinks import STORE, Sinks
from pointsmith.records.batch import Records

_MOST_RUNS = 200
_GROUP_COMMITS, _GROUP_RECORDS, _GROUP_BYTES = 1000, 370_000, 2**23
"""A sink that is behind takes several commits at once."""
_KEPT_IN_MEMORY = 2
"""Of the latest commits, until they are delivered. A sink that keeps up does not read them back from the file."""


@dataclass(frozen=True)
class Backlog:
    """What waits for one sink."""

    name: str
    """Empty for the store."""
    commits: int
    records: int
    since: int | None
    """When the oldest was committed, in microseconds since 1970."""
    error: str | None


class Journal:
    """Safe to use from several threads."""

    def __init__(self, path: Path, *, read_only: bool = False) -> None:
        self.path = path
        self.database = Database(path, read_only=read_only)
        self.inbox = Inbox(self.database)
        self.sinks = Sinks(self.database)
        self.history = History(self.database)
        self.parts = Parts(self.database)
        self.bodies = Bodies(self.database)
        self.version = 0
        """Changes whenever a sink has taken something."""
        self._latest: dict[int, tuple[PackedCommit, int]] = {}
        """By number, each with its size in the file. The database's lock guards it."""

    def start(self, job: str, saved: Memory, number: int, checkpoints: Mapping[str, str]) -> None:
        """Begins the journal anew, from what the store remembers after the commit with that number."""
        with self.database.writing() as connection:
            for table in "facts", "memory", "commits", "pending", "sinks", "inbox", "parts", "replacements":
                connection.execute(f"DELETE FROM {table}")
            self._latest.clear()
            self.history.clear(connection, had_messages=any(saved.values()))
            _set_facts(connection, id=new_id(), job=job, last=number, stored=number)
            connection.execute("INSERT INTO sinks (id, name) VALUES (?, '')", [STORE])
            connection.executemany("INSERT INTO sinks (name, checkpoint) VALUES (?, ?)", checkpoints.items())
            _save_memory(connection, {kind: {**texts} for kind, texts in saved.items()})

    def fact(self, name: str) -> Any:
        """`id`, `job`, `paired` with its store, the `last` commit's number, and that of the last one `stored`."""
        return self.database.value("SELECT value FROM facts WHERE name = ?", name)

    @property
    def stream(self) -> str:
        """The one in which messages are numbered that have none of their own, so that sinks can drop their repeats."""
        return f"journal {self.fact('id')}"

    def set_fact(self, name: str, value: Any) -> None:
        with self.database.writing() as connection:
            _set_facts(connection, **{name: value})

    def memory(self, kinds: Iterable[str] = memory.KINDS) -> Memory:
        select = "SELECT key, value FROM memory WHERE kind = ? ORDER BY key"
        with self.database.changed:
            found = {kind: self.database.query(select, kind) for kind in kinds}
        return {kind: {key.decode(errors="surrogatepass"): text for key, text in found[kind]} for kind in found}

    def note(self, key: str) -> Any:
        """The text of one of the host's notes on the job, or None."""
        return self.database.value("SELECT value FROM memory WHERE kind = ? AND key = ?", memory.JOB, key.encode())

    def commit(self, commit: Commit, sinks: Mapping[int, int] | None = None) -> None:
        """Sets its number. It then waits for the store, and for those sinks, each for that many of its records."""
        is_taken = commit.for_store or sinks
        packed = PackedCommit(commit if is_taken else replace(commit, records=Records.concat([]), messages=b""))
        body = packed.pieces()
        with self.database.changed:
            with self.bodies.undone_on_failure(), self.database.writing() as connection:
                number = self._insert(connection, commit, body, sinks or {})
                if commit.rewrite:
                    self.history.rewrite(connection, commit.rewrite)
                period = self.history.add(connection, commit.history) if commit.history else None
                if commit.ending in ("swapped", "finished"):
                    self.history.swap(connection, is_refresh=commit.ending == "swapped")
            self._latest = dict([*self._latest.items(), (number, (packed, sum(map(len, body))))][-_KEPT_IN_MEMORY:])
        commit.number = number
        if commit.history:
            commit.history.period.id = period

    def receive(self, batches: Sequence[Batch], positions: dict[str, str | None]) -> None:
        """Adds messages to the inbox, and saves the changes of their source's positions, in one transaction."""
        commit = Commit(memory={memory.POSITION: positions})
        if not batches:
            self.commit(commit)
        elif not positions:
            self.inbox.add(batches)
        else:
            body = PackedCommit(commit).pieces()
            self.inbox.add(batches, lambda connection: self._insert(connection, commit, body, {}))

    def next_for(self, sink: int, through: int | None = None) -> list[Commit]:
        """The oldest commits that the sink lacks, as many as it can take in one piece, or just those `through` one."""
        commits: list[Commit] = []
        records = size = 0
        select = "SELECT number, records FROM pending WHERE sink = ? AND number <= coalesce(?, number) ORDER BY 1"
        for number, count in self.database.query(f"{select} LIMIT {_GROUP_COMMITS}", sink, through):
            if commits and not through and (records + count > _GROUP_RECORDS or size > _GROUP_BYTES):
                break
            commit, own_size = self._read(number, by_store=sink == STORE)
            if commits and not _go_together(commits[-1], commit, in_store=sink == STORE):
                break
            commits.append(commit)
            records, size = records + count, size + own_size
        return commits

    def delivered(self, sink: int, through: int, checkpoint: str | None = None, refused: Commit | None = None) -> None:
        """The sink has the commits up to that number, but for the rejects in `refused`, which go to the store."""
        with self.database.writing() as connection:
            taken = connection.execute("SELECT number FROM pending WHERE sink = ? AND number <= ?", [sink, through])
            numbers = taken.fetchall()
            connection.execute("DELETE FROM pending WHERE sink = ? AND number <= ?", [sink, through])
            connection.executemany(
                "DELETE FROM commits WHERE number = ?1 "
                "AND NOT EXISTS (SELECT 1 FROM pending WHERE sink IN (SELECT id FROM sinks) AND number = ?1)",
                numbers,
            )
            self._forget_deleted()
            self.parts.drop_delivered(connection)
            if sink == STORE:
                _set_facts(connection, stored=through)
            else:
                self.sinks.settle(connection, sink, checkpoint)
            if refused:
                self._insert(connection, refused, PackedCommit(refused).pieces(), {})
            self.version += 1
        self.bodies.remove(number for (number,) in numbers)

    def oldest_pending(self, sinks: Iterable[int]) -> int | None:
        """The number of the first commit that one of these sinks lacks."""
        firsts = (self.database.value("SELECT min(number) FROM pending WHERE sink = ?", sink) for sink in sinks)
        return min((number for number in firsts if number is not None), default=None)

    def drop_staged(self) -> None:
        """A full refresh or a `--reprocess` that did not finish leaves nothing behind."""
        self.history.drop_staged()
        self.parts.drop_unnamed()
        if self.database.value("SELECT 1 FROM commits WHERE staged"):
            with self.database.writing() as connection:
                connection.execute("DELETE FROM pending WHERE number IN (SELECT number FROM commits WHERE staged)")
                connection.execute("DELETE FROM commits WHERE staged")
                self._forget_deleted()
                connection.execute(
                    "UPDATE sinks SET sending = NULL, refused = NULL WHERE sending NOT IN (SELECT number FROM commits)"
                )
        self.bodies.remove_unnamed()

    def backlogs(self) -> dict[int, Backlog]:
        """By each sink's id."""
        found = self.database.query(
            "SELECT id, name, count(number), coalesce(sum(records), 0), min(time), error "
            "FROM sinks LEFT JOIN pending ON sink = id GROUP BY id"
        )
        return {sink: Backlog(*rest) for sink, *rest in found}

    def size(self) -> int:
        """The bytes that it uses on the disk."""
        return self.database.used_bytes() + self.bodies.size()

    def has_room(self, size: float) -> bool:
        """Whether it holds less than that. History goes first, unless it is too small to help.

        The records of a `--reprocess` do not count: they must not push out the history that they are made from.
        """
        while (used := self.size()) >= size and used - self.parts.size() >= size:
            if sum(self.history.sizes().values()) < size / 100 or not self.history.drop_oldest():
                return False
        return True

    def holds_data(self) -> bool:
        """Whether something here has not been processed, or has not reached every sink."""
        return bool(self.inbox.count() or self.database.value("SELECT 1 FROM pending"))

    def add_run(self, summary: Mapping[str, Any]) -> None:
        with self.database.writing() as connection:
            added = connection.execute("INSERT INTO runs (summary) VALUES (?)", [json.dumps(summary)]).lastrowid
            connection.execute("DELETE FROM runs WHERE id <= ? - ?", [added, _MOST_RUNS])

    def runs(self, most: int = _MOST_RUNS) -> list[dict[str, Any]]:
        """The summaries of the latest runs, newest first."""
        found = self.database.query("SELECT summary FROM runs ORDER BY id DESC LIMIT ?", most)
        return [json.loads(text) for (text,) in found]

    def close(self) -> None:
        self.database.close()

    def _read(self, number: int, *, by_store: bool) -> tuple[Commit, int]:
        """A commit, and its size in the file."""
        with self.database.changed:
            packed, size = self._latest.get(number, (None, 0))
        if packed:
            return packed.unpack(number, by_store=by_store), size
        body = self.bodies.read(number)
        with self.database.explained():
            return unpack_commit(body, number, by_store=by_store), len(body)

    def _forget_deleted(self) -> None:
        is_there = "SELECT 1 FROM commits WHERE number = ?"
        self._latest = {number: kept for number, kept in self._latest.items() if self.database.value(is_there, number)}

    def _insert(self, connection: sqlite3.Connection, commit: Commit, body: list[Any], sinks: Mapping[int, int]) -> int:
        number: int = self.fact("last") + 1
        _set_facts(connection, last=number)
        connection.execute(
            "INSERT INTO commits VALUES (?, ?, ?)", [number, commit.staged, self.bodies.save(number, body)]
        )
        counts = {STORE: commit.record_count if commit.for_store else 0, **sinks}
        rows = [(sink, number, count, clock()) for sink, count in counts.items()]
        connection.executemany("INSERT INTO pending VALUES (?, ?, ?, ?)", rows)
        if commit.replaced:
            self.parts.name(connection, number, commit.author)
            _set_facts(connection, reprocess=None)
        if commit.ending == "swapped":
            connection.executemany("DELETE FROM memory WHERE kind = ?", [(kind,) for kind in commit.memory])
        _save_memory(connection, commit.memory)
        if position := commit.memory.get(memory.JOB, {}).get(memory.INBOX):
            self.inbox.trim(connection, position)
        return number


def _go_together(earlier: Commit, later: Commit, *, in_store: bool) -> bool:
    """The store takes any commits in one transaction, but the end of a session stands alone so that it can fail."""
    if earlier.ending or earlier.expiry or earlier.replaced or later.ending or later.replaced:
        return False
    is_alike = (earlier.author, earlier.session, not earlier.files) == (later.author, later.session, not later.files)
    return in_store or is_alike


def _set_facts(connection: sqlite3.Connection, **facts: Any) -> None:
    connection.executemany("INSERT OR REPLACE INTO facts VALUES (?, ?)", facts.items())


def _save_memory(connection: sqlite3.Connection, changes: Changes) -> None:
    # A key may be a file name that is not UTF-8.
    rows = [
        (kind, key.encode(errors="surrogatepass"), text)
        for kind, texts in changes.items()
        for key, text in texts.items()
    ]
    connection.executemany("DELETE FROM memory WHERE kind = ? AND key = ?", [row[:2] for row in rows if row[2] is None])
    connection.executemany(
        "INSERT INTO memory VALUES (?, ?, ?) ON CONFLICT (kind, key) DO UPDATE SET value = excluded.value",
        [row for row in rows if row[2] is not None],
    )
